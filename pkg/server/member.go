package server

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/atoll-platform/atoll/pkg/datadir"
)

// checkMember refuses to start a store as another member than the one that made it. etcd would
// ignore the new flags, so a lone server that was given peers would lead alone, beside them.
func checkMember(dir string, config Config) error {
	flags := "--name " + config.Name + " and no --peers"
	if len(config.Peers) > 1 {
		var peers []string
		for _, name := range slices.Sorted(maps.Keys(config.Peers)) {
			peers = append(peers, name+"="+config.Peers[name])
		}
		flags = "--name " + config.Name + " --peers " + strings.Join(peers, ",")
	}
	path := filepath.Join(dir, "member")
	saved, err := os.ReadFile(path)
	if _, noStore := os.Stat(filepath.Join(dir, "etcd", "member", "wal")); noStore != nil || errors.Is(err, fs.ErrNotExist) {
		return datadir.WriteFile(path, []byte(flags+"\n"))
	}
	if first := strings.TrimSpace(string(saved)); err == nil && first != flags {
		return cli.Exit(fmt.Sprintf("the store in %s was made with %s, and a member cannot change either; start it so", dir, first), 2)
	}
	return err
}
