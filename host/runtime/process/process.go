//go:build linux

// Package process is the runtime that runs a container as a plain command, with
// no root and no isolation. It is internal to Atoll.
package process

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/atoll-platform/atoll/host/proc"
)

// A Container is a place to run commands in: an environment and a folder.
type Container struct {
	// Dir is the container's own folder. It marks every process started here.
	Dir string
	// WorkDir is where commands start. It is made if it is missing.
	WorkDir string
	// Env is the whole environment. Commands are looked up in its PATH.
	Env map[string]string
}

// A Process is the first process of a container.
type Process struct {
	ID     proc.ID
	family proc.Family
	child  *exec.Cmd // nil if the process was adopted
}

// Start runs the container's command, once it has killed whatever an earlier run left behind.
// The process does not depend on the caller, and outlives it.
func (c Container) Start(ctx context.Context, command []string, output *os.File) (*Process, error) {
	// The working directory is made before any launch, so without one there is nothing to look for.
	if _, err := os.Lstat(c.WorkDir); err == nil {
		if err := c.Clear(ctx); err != nil {
			return nil, err
		}
	}
	cmd, err := c.command(command)
	if err != nil {
		return nil, err
	}
	cmd.Stdout, cmd.Stderr = output, output
	id, err := proc.Start(cmd, c.Dir)
	if err != nil {
		return nil, err
	}
	return &Process{ID: id, family: proc.Family{Owner: c.Dir, Leaders: []proc.ID{id}}, child: cmd}, nil
}

// Adopt takes over a process that an earlier caller started. It returns nil if that process is gone.
func (c Container) Adopt(id proc.ID) *Process {
	if !id.Alive() {
		return nil
	}
	return &Process{ID: id, family: proc.Family{Owner: c.Dir, Leaders: []proc.ID{id}}}
}

// Clear kills every process that was started in the container.
func (c Container) Clear(ctx context.Context) error { return proc.Family{Owner: c.Dir}.Kill(ctx) }

// Exec runs a short command beside the container's own, and fails unless it exits with 0.
// The command is killed, with its process group, when ctx ends or the caller dies.
func (c Container) Exec(ctx context.Context, command []string, output io.Writer) error {
	cmd, err := c.command(command)
	if err != nil {
		return err
	}
	cmd.Stdout, cmd.Stderr = output, output
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	cmd.WaitDelay = 100 * time.Millisecond // for a descendant that escaped with the output open
	id, err := proc.Start(cmd, c.Dir)
	if err != nil {
		return err
	}
	interrupted := id.Wait(ctx)
	_ = syscall.Kill(-id.PID, syscall.SIGKILL) // The group's id is safe until its leader is reaped.
	_ = cmd.Wait()                             // The outcome is in ProcessState.
	if interrupted != nil || cmd.ProcessState.Success() {
		return interrupted
	}
	return errors.New(describe(cmd.ProcessState))
}

// Terminate sends SIGTERM to the container's processes, and SIGKILL to the first if it outlasts grace.
func (p *Process) Terminate(ctx context.Context, grace time.Duration) error {
	patience, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	err := proc.Family{Leaders: p.family.Leaders}.Signal(syscall.SIGTERM)
	if p.ID.Wait(patience) != nil && ctx.Err() == nil {
		return errors.Join(err, proc.Kill(ctx, p.ID))
	}
	return err
}

// Reap kills what is left of the container, and says how its first process ended.
func (p *Process) Reap(ctx context.Context) (string, error) {
	err := p.family.Kill(ctx)
	if p.child == nil || p.ID.Alive() {
		return "exited", err // Only a parent learns the status.
	}
	_ = p.child.Wait() // The outcome is in ProcessState.
	return describe(p.child.ProcessState), err
}

func describe(state *os.ProcessState) string {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return "was killed by " + unix.SignalName(status.Signal())
	}
	return fmt.Sprintf("exited with code %d", state.ExitCode())
}

func (c Container) command(command []string) (*exec.Cmd, error) {
	if len(command) == 0 {
		return nil, errors.New("there is no command")
	}
	if err := os.MkdirAll(c.WorkDir, 0o700); err != nil {
		return nil, err
	}
	path, err := c.lookPath(command[0])
	if err != nil {
		return nil, err
	}
	cmd := &exec.Cmd{Path: path, Args: command, Dir: c.WorkDir}
	for name, value := range c.Env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd, nil
}

// lookPath is exec.LookPath with the container's PATH and working directory in place of the caller's.
func (c Container) lookPath(name string) (string, error) {
	candidates := []string{name}
	if !strings.Contains(name, "/") {
		candidates = nil
		for _, dir := range filepath.SplitList(c.Env["PATH"]) {
			candidates = append(candidates, filepath.Join(dir, name))
		}
	}
	problem := "command not found"
	for _, path := range candidates {
		if !filepath.IsAbs(path) {
			path = filepath.Join(c.WorkDir, path)
		}
		_, err := exec.LookPath(path)
		if err == nil {
			return path, nil
		}
		if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EISDIR) {
			problem = "not executable"
		}
	}
	return "", fmt.Errorf("%s: %s", name, problem)
}
