package draft

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/atoll-platform/atoll/pkg/importer/input"
	"github.com/atoll-platform/atoll/pkg/spec"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// Files are the content of a data set or a secret, by path or key.
type Files map[string][]byte

func (f Files) equal(other Files) bool { return maps.EqualFunc(f, other, bytes.Equal) }

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// A fileSet is a data set or a secret.
type fileSet struct {
	at *input.Node
	// wanted is the name that was asked for, and name the one that it got.
	wanted, name string
	files        Files
}

// fit puts placeholders in place of the largest files until the rest are within a limit, and one in an empty set.
// It returns the text, and the other files in base64.
func (s *fileSet) fit(limit int) (texts, encoded map[string]string) {
	files, size := Files{}, 0
	for name, content := range s.files {
		files[name], size = content, size+len(name)+len(content)
	}
	largestFirst := sortedKeys(files)
	slices.SortStableFunc(largestFirst, func(a, b string) int { return cmp.Compare(len(files[b]), len(files[a])) })
	for _, name := range largestFirst {
		if size > limit {
			s.at.Notef("%s is a placeholder, since %s can hold only %d KiB in a spec", name, s.name, limit>>10)
			size, files[name] = size-len(files[name])+len(Placeholder), []byte(Placeholder)
		}
	}
	if len(files) == 0 {
		files[Placeholder] = []byte(Placeholder)
	}
	texts, encoded = map[string]string{}, map[string]string{}
	for name, content := range files {
		if utf8.Valid(content) && !bytes.ContainsRune(content, 0) {
			texts[name] = string(content)
		} else {
			encoded[name] = base64.StdEncoding.EncodeToString(content)
		}
	}
	return texts, encoded
}

// Data adds a data set, and returns its name. With no files, it holds a placeholder.
func (a *App) Data(at *input.Node, name string, files Files) string {
	set := &fileSet{at: at, wanted: name, name: a.dataNames.claim(name), files: files}
	a.data = append(a.data, set)
	return set.name
}

// MountData puts files in a folder of every container of the pod. Units that mount the same under one name share a data set.
func (u *Unit) MountData(at *input.Node, name, folder string, files Files) {
	app, folder := u.stage.app, path.Clean(folder)
	for _, set := range app.data {
		if set.wanted != name || !set.files.equal(files) {
			continue
		}
		// A unit can mount a data set only once.
		switch mount := spec.ByName(u.Data, set.name); {
		case mount == nil:
			u.Data = append(u.Data, &pb.DataMount{Name: set.name, Path: folder})
			return
		case mount.GetPath() == folder:
			return
		}
	}
	u.Data = append(u.Data, &pb.DataMount{Name: app.Data(at, name, files), Path: folder})
}

// A File is one that is mounted by itself.
type File struct {
	At *input.Node
	// Source names the data set or the secret that will hold it.
	Source  string
	Path    string
	Content []byte
	Secret  bool
}

// MountFile puts a file in the container: at its path if it can, or else as near as it can, with a note.
func (c *Container) MountFile(file File) { c.files = append(c.files, file) }

// ownFolder matches the folders that exist to be filled, and so can be replaced with no harm to the image.
var ownFolder = regexp.MustCompile(`\.d$|/(secrets|config|configs|conf-available|sites-enabled)$|^/?local(/|$)`)

// placeFiles mounts folders for the single files, because Atoll mounts nothing smaller.
func (c *Container) placeFiles() {
	type place struct {
		folder string
		secret bool
	}
	var places []place
	groups := map[place][]File{}
	for _, file := range c.files {
		folder, base := path.Dir(file.Path), path.Base(file.Path)
		if !ownFolder.MatchString(folder) || c.isMounted(folder) || groups[place{folder, !file.Secret}] != nil {
			folder = c.setAside(file, path.Join("/mnt", Label(file.Source)), base)
		} else if !strings.HasSuffix(folder, "secrets") && !strings.Contains(folder, "local") {
			file.At.Notef("Atoll mounts folders, not single files, so this hides what the image has in %s", folder)
		}
		at := place{folder, file.Secret}
		if groups[at] == nil {
			places = append(places, at)
		}
		groups[at] = append(groups[at], file)
	}
	for _, at := range places {
		first, files := groups[at][0], Files{}
		for _, file := range groups[at] {
			files[path.Base(file.Path)] = file.Content
		}
		name := first.Source
		if slices.ContainsFunc(groups[at], func(file File) bool { return file.Source != name }) {
			name = c.unit.Name + "-" + path.Base(at.folder)
		}
		if at.secret {
			c.MountSecret(c.unit.stage.app.SharedSecret(first.At, name, files), at.folder)
		} else {
			c.unit.MountData(first.At, name, at.folder, files)
		}
	}
}

func (c *Container) isMounted(folder string) bool {
	overlaps := func(other string) bool {
		other = path.Clean(other)
		return strings.HasPrefix(folder+"/", other+"/") || strings.HasPrefix(other, folder+"/")
	}
	return slices.ContainsFunc(c.Mounts, func(m *pb.Mount) bool { return overlaps(m.GetPath()) }) ||
		slices.ContainsFunc(c.unit.Data, func(m *pb.DataMount) bool { return overlaps(m.GetPath()) })
}

// setAside points the container at a file in another folder, which it returns.
func (c *Container) setAside(file File, folder, base string) string {
	if file.Secret {
		folder += "-secret"
	}
	moved, cure := path.Join(folder, base), "point the program at it"
	mention := regexp.MustCompile(`(^|[^\w./-]|file://)` + regexp.QuoteMeta(file.Path) + `($|[^\w./-])`)
	c.edit(func(_, _, text string) string {
		if mention.MatchString(text) {
			cure = "the command and variables now say so"
		}
		return mention.ReplaceAllString(text, "${1}"+strings.ReplaceAll(moved, "$", "$$")+"${2}")
	})
	file.At.Notef("Atoll mounts folders, not single files, so %s is at %s instead; %s", file.Path, moved, cure)
	return folder
}
