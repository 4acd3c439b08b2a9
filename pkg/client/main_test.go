//go:build linux

package client_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/atoll-platform/atoll/testbed"
	"github.com/atoll-platform/atoll/testbed/testbedtest"
)

// TestMain gives the examples an installation.
func TestMain(m *testing.M) {
	var binary string
	testbedtest.Main(runner(func() int {
		dir, err := os.MkdirTemp("", "atoll-examples-")
		if err != nil {
			panic(err)
		}
		defer os.RemoveAll(dir)
		bed, err := testbed.Up(context.Background(), testbed.Options{Dir: filepath.Join(dir, "testbed"), Binary: binary, Locations: []string{"east"}, Hosts: 1})
		if err != nil {
			panic(err)
		}
		defer func() { _ = bed.Down(context.Background(), false) }()
		_ = os.Setenv("ATOLL_CONFIG", bed.ConfigPath())
		return m.Run()
	}), &binary)
}

type runner func() int

func (r runner) Run() int { return r() }
