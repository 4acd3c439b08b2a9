package specfile

import (
	"cmp"
	"path/filepath"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/atoll-platform/atoll/pkg/spec"
)

// adopt writes an override for east into a file's first document.
func adopt(t *testing.T, file, override string) (string, error) {
	t.Helper()
	documents, err := Reader{}.Read("shop", []byte(file))
	if err != nil {
		t.Fatal(err)
	}
	adopted, err := spec.Adopt(documents[0].Object, readOne(t, override).Object, "east", []string{"east", "west"})
	if err != nil {
		return "", err
	}
	text, err := documents[0].Rewrite(adopted)
	return string(text), err
}

// Each archive holds a file, an override, and the file or the error that adopting it must give.
func TestAdoption(t *testing.T) {
	paths, _ := filepath.Glob("testdata/adopt/*.txtar")
	if len(paths) == 0 {
		t.Fatal("no cases")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			archive, err := txtar.ParseFile(path)
			if err != nil {
				t.Fatal(err)
			}
			parts := map[string]string{}
			for _, file := range archive.Files {
				parts[file.Name] = string(file.Data)
			}
			got, err := adopt(t, parts["file"], parts["override"])
			if err != nil {
				got = err.Error() + "\n"
			}
			if diff := gocmp.Diff(cmp.Or(parts["want"], parts["error"]), got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestAdoptionKeepsEncodingAndLineEnds(t *testing.T) {
	windows := func(text string) string { return inUTF16("\ufeff"+strings.ReplaceAll(text, "\n", "\r\n"), false) }
	got, err := adopt(t, windows(clean), with("replicas: 3", "replicas: 4"))
	if want := windows(clean + "    per_location:\n      east:\n        replicas: 4\n"); got != want {
		t.Errorf("got %q, %v", got, err)
	}
}
