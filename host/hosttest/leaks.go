//go:build linux

package hosttest

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Mounts returns the lines of the mount table that are beneath a folder.
func Mounts(dir string) (found []string) {
	table, _ := os.ReadFile("/proc/self/mountinfo")
	for line := range strings.Lines(string(table)) {
		if strings.Contains(line, " "+dir+"/") {
			found = append(found, line)
		}
	}
	return found
}

// Cgroups returns the cgroups of the containers with the given folders, in every hierarchy.
func Cgroups(containerDirs ...string) (found []string) {
	names := map[string]bool{}
	for _, dir := range containerDirs {
		names[fmt.Sprintf("atoll-%.10x", sha256.Sum256([]byte(dir)))] = true
	}
	_ = filepath.WalkDir("/sys/fs/cgroup", func(path string, _ fs.DirEntry, _ error) error {
		if names[filepath.Base(path)] {
			found = append(found, path)
		}
		return nil
	})
	return found
}
