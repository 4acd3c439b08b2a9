//go:build linux

package process

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/atoll-platform/atoll/host/hosttest"
	"github.com/atoll-platform/atoll/host/proc"
)

func TestCommandsAreFoundByTheContainersOwnPath(t *testing.T) {
	dir := t.TempDir()
	c := Container{Dir: dir, WorkDir: dir, Env: map[string]string{"PATH": "/nowhere:" + dir}}
	hosttest.Check(t, os.Symlink("/bin/sh", filepath.Join(dir, "shell")))
	hosttest.Check(t, os.WriteFile(filepath.Join(dir, "notes"), nil, 0o600))
	for name, want := range map[string]string{
		"shell":   "exited with code 3",
		"./shell": "exited with code 3",
		"sh":      "sh: command not found",
		"notes":   "notes: not executable",
	} {
		if got := fmt.Sprint(c.Exec(t.Context(), []string{name, "-c", "exit 3"}, io.Discard)); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

type cancelOnWrite context.CancelFunc

func (cancel cancelOnWrite) Write(p []byte) (int, error) { cancel(); return len(p), nil }

func TestInterruptedExecTakesItsChildrenWithIt(t *testing.T) {
	dir := t.TempDir()
	c := Container{Dir: dir, WorkDir: dir, Env: map[string]string{"PATH": os.Getenv("PATH")}}
	defer func() { hosttest.Check(t, c.Clear(context.Background())) }()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if err := c.Exec(ctx, []string{"sh", "-c", "sleep 600 & echo started; wait"}, cancelOnWrite(cancel)); err == nil {
		t.Error("an interrupted command succeeded")
	}
	hosttest.Eventually(t, "nothing is left", func() bool {
		left, err := proc.Family{Owner: dir}.Members()
		return err == nil && len(left) == 0
	})
}
