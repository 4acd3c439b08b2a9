//go:build linux

package pod

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/atoll-platform/atoll/host/hosttest"
)

func TestAPodKeepsItsVolumesUntilItsContainersAreKnownToBeGone(t *testing.T) {
	k := &keeper{runner: &Runner{}, folder: folder(t.TempDir()), stopTending: func() {}}
	files := []string{
		filepath.Join(k.folder.volumeDir("scratch"), "work"),
		filepath.Join(k.folder.dataDir(), "model"),
		filepath.Join(k.folder.memory(), "secret"),
	}
	t.Cleanup(func() { hosttest.Check(t, os.RemoveAll(k.folder.memory())) })
	// This would say which processes are the container's, and cannot be read.
	obstacle := filepath.Join(k.folder.containerDir("main"), "cgroup.json")
	for _, path := range append(files, obstacle) {
		hosttest.Check(t, os.MkdirAll(path, 0o700))
	}
	ordered := make(chan struct{})
	close(ordered)
	exist := func(want bool) {
		t.Helper()
		for _, path := range files {
			if _, err := os.Stat(path); (err == nil) != want {
				t.Errorf("%s is there: %t", path, err == nil)
			}
		}
	}

	if err := k.rest(t.Context(), ordered); err == nil {
		t.Fatal("its container was taken for gone")
	}
	exist(true)

	hosttest.Check(t, os.Remove(obstacle))
	hosttest.Check(t, k.rest(t.Context(), ordered))
	exist(false)
}
