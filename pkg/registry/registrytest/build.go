package registrytest

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"io"
	"runtime"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// An Entry is one member of a layer. A regular file's size is that of its Content.
type Entry struct {
	tar.Header
	Content []byte
}

// File returns a regular file that root owns.
func File(path string, mode int64, content []byte) Entry {
	return Entry{tar.Header{Typeflag: tar.TypeReg, Name: path, Mode: mode}, content}
}

// Dir returns a folder that root owns.
func Dir(path string, mode int64) Entry {
	return Entry{Header: tar.Header{Typeflag: tar.TypeDir, Name: path, Mode: mode}}
}

// Symlink returns a symbolic link.
func Symlink(path, target string) Entry {
	return Entry{Header: tar.Header{Typeflag: tar.TypeSymlink, Name: path, Linkname: target, Mode: 0o777}}
}

// Tar returns an uncompressed layer.
func Tar(entries ...Entry) ([]byte, error) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, entry := range entries {
		entry.Size = int64(len(entry.Content))
		if err := w.WriteHeader(&entry.Header); err != nil {
			return nil, fmt.Errorf("%s: %w", entry.Name, err)
		}
		if _, err := w.Write(entry.Content); err != nil {
			return nil, fmt.Errorf("%s: %w", entry.Name, err)
		}
	}
	err := w.Close()
	return archive.Bytes(), err
}

// Build returns an image for Linux on this machine's architecture, with gzipped layers, the lowest first.
func Build(config v1.Config, layers ...[]Entry) (v1.Image, error) {
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, Config: config, RootFS: v1.RootFS{Type: "layers"},
	})
	if err != nil {
		return nil, err
	}
	for _, entries := range layers {
		archive, err := Tar(entries...)
		if err != nil {
			return nil, err
		}
		open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive)), nil }
		layer, err := tarball.LayerFromOpener(open, tarball.WithCompressedCaching)
		if err != nil {
			return nil, err
		}
		if image, err = mutate.AppendLayers(image, layer); err != nil {
			return nil, err
		}
	}
	return image, nil
}

// An Artifact is a v1.Image or a v1.ImageIndex.
type Artifact interface {
	remote.Taggable
	Digest() (v1.Hash, error)
}

// Push stores an artifact under a tag such as "127.0.0.1:5000/app:v1", and returns the tag followed by its digest.
func Push(ctx context.Context, tag string, artifact Artifact) (string, error) {
	parsed, err := name.NewTag(tag, name.WithDefaultRegistry(""), name.Insecure)
	if err != nil {
		return "", err
	}
	if parsed.RegistryStr() == "" {
		return "", fmt.Errorf("%s names no registry", tag)
	}
	if err := remote.Push(parsed, artifact, remote.WithContext(ctx)); err != nil {
		return "", err
	}
	digest, err := artifact.Digest()
	return tag + "@" + digest.String(), err
}
