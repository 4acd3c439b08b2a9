package reference_test

import (
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/atoll-platform/atoll/pkg/registry/reference"
)

var digest = "@sha256:" + strings.Repeat("a", 64)

func TestWhatPassesTheCheckCanBeParsed(t *testing.T) {
	for _, image := range []string{
		"app", "app:1.2_x-Y", "team/app", "a__b/c--d.e", "localhost/app", "registry.test:5000/team/app:v1",
		"[::1]:5000/app", "app" + digest, "Registry.test/app:v1" + digest,
	} {
		if err := reference.Check(image); err != nil {
			t.Errorf("%s: %v", image, err)
		}
		if _, err := name.ParseReference(image); err != nil {
			t.Errorf("%s: %v", image, err)
		}
	}
}

func TestABadNameIsToldWhichPartIsWrong(t *testing.T) {
	for image, want := range map[string]string{
		"":                          "repository",
		"App":                       "repository",
		"registry.test/":            "repository",
		"registry.test/a/../b":      "repository",
		"app\n":                     "repository",
		"app:":                      "tag",
		"app:-x":                    "tag",
		"app@sha256:abc":            "digest",
		"app" + digest + digest:     "digest",
		"registry.test:x/app":       "registry",
		"https://registry.test/app": "https://",
		strings.Repeat("a", 256):    "at most 255",
	} {
		if err := reference.Check(image); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", image, err, want)
		}
	}
}
