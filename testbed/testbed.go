//go:build linux

// Package testbed runs a whole installation on one machine, as real and separate
// processes of one binary, and breaks it on request. It is internal to Atoll.
//
// A testbed lives in a folder and has no daemon in charge. Any process can Open
// it, and it keeps running until Down.
package testbed

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/atoll-platform/atoll/host/proc"
	"github.com/atoll-platform/atoll/pkg/datadir"
)

const layoutFormat = 1

// What a testbed keeps in its folder.
const (
	layoutFile   = "testbed.json"
	configFile   = "config.yaml"
	binFolder    = "bin"
	certsFolder  = "certificates"
	dataFolder   = "data"
	logsFolder   = "logs"
	netnsFolder  = "netns"
	relayFolder  = "relay"
	relayLogName = "relay"
)

// entries ends with the file that makes the folder a testbed, so that an interrupted purge can be repeated.
var entries = []string{configFile, configFile + ".d", binFolder, certsFolder, dataFolder, logsFolder, netnsFolder, relayFolder, registryName, layoutFile}

// A usageError is a request that cannot be met as it stands. Nothing was changed.
type usageError struct{ error }

func usageErrorf(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// ErrNoTestbed means that a folder holds no testbed.
var ErrNoTestbed = errors.New("no testbed")

// A Testbed is a handle on a testbed's folder. It is safe for concurrent use.
type Testbed struct {
	dir    string // absolute, with no symbolic links, because processes are marked with it
	layout layout
}

// Open returns the testbed in a folder, whether it is up or down.
func Open(dir string) (*Testbed, error) {
	t := &Testbed{}
	var err error
	if t.dir, err = canonical(dir); err == nil {
		t.layout, err = t.load()
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, usageErrorf(`%w in %s; start one with "atoll testbed up", or name its folder with --dir`, ErrNoTestbed, dir)
	}
	if err != nil {
		return nil, err
	}
	return t, nil
}

func canonical(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
}

func (t *Testbed) path(elements ...string) string {
	return filepath.Join(t.dir, filepath.Join(elements...))
}

// Dir returns the testbed's folder.
func (t *Testbed) Dir() string { return t.dir }

// Binary returns the testbed's own copy of atoll.
func (t *Testbed) Binary() string { return t.path(binFolder, "atoll") }

// ConfigPath returns the administrator's client file.
func (t *Testbed) ConfigPath() string { return t.path(configFile) }

// LogPath returns the log of a process, such as east/server-1 or east/host-1.
func (t *Testbed) LogPath(name string) string {
	return t.path(logsFolder, strings.TrimSuffix(name, "/agent")+".log")
}

// Scratch makes a new folder beside the logs, which lasts as long as they do.
func (t *Testbed) Scratch(prefix string) (string, error) {
	return os.MkdirTemp(t.path(logsFolder), prefix)
}

// DataDir returns the data folder of a process, such as east/server-1 or east/host-1.
func (t *Testbed) DataDir(name string) string {
	return t.path(dataFolder, strings.TrimSuffix(name, "/agent"))
}

// Registry returns the host:port of the testbed's image registry, which speaks plain HTTP.
func (t *Testbed) Registry() (string, error) {
	if t.layout.Runtime != Containers {
		return "", usageErrorf(`this testbed has no registry; start one with "atoll testbed up --runtime oci"`)
	}
	return t.layout.address(registryName), nil
}

// A State is what a process is doing.
type State string

// The states of a process.
const (
	Running State = "running"
	Frozen  State = "frozen"
	Stopped State = "stopped"
)

// A Process is a server or a host agent.
type Process struct {
	// Name is a target, such as global/server-1 or east/host-1.
	Name string `json:"name" yaml:"name"`
	// PID is 0 if it is stopped.
	PID   int   `json:"pid" yaml:"pid"`
	State State `json:"state" yaml:"state"`
	// Address is a server's host:port, or a host's IP address. With Netns, it is reached only from inside.
	Address string `json:"address" yaml:"address"`
	// DNS and Targets are where it answers DNS and Prometheus's service discovery, as host:port. Global has neither.
	DNS     string `json:"dns" yaml:"dns"`
	Targets string `json:"targets" yaml:"targets"`
	// Metrics is where it serves its metrics and profiles, as host:port.
	Metrics string `json:"metrics" yaml:"metrics"`
}

// Processes returns every server and host agent: global's, then each location's.
func (t *Testbed) Processes() ([]Process, error) {
	c, err := t.census()
	if err != nil {
		return nil, err
	}
	var processes []Process
	for _, n := range t.layout.nodes() {
		p := Process{Name: n.String(), PID: c.nodes[n].PID, State: c.state(n), Address: t.layout.ip(n).String()}
		if p.Metrics = t.layout.bound(n, n.metrics()); n.isServer() {
			p.Address = t.layout.bound(n, n.String())
		}
		if n.discoverable() {
			p.DNS, p.Targets = t.layout.bound(n, n.dns()), t.layout.bound(n, n.targets())
		}
		processes = append(processes, p)
	}
	return processes, nil
}

// A census is what was running at one moment.
type census struct {
	nodes map[node]proc.ID
	relay bool
	// any includes pods.
	any bool
}

func (t *Testbed) census() (census, error) {
	marked, err := proc.Marked(t.dir)
	c := census{nodes: map[node]proc.ID{}, relay: len(marked[t.path(relayFolder)]) > 0}
	for owner := range marked {
		c.any = c.any || c.relay || strings.HasPrefix(owner, t.path(dataFolder)+"/")
	}
	for _, n := range t.layout.nodes() {
		if ids := marked[t.DataDir(n.String())]; len(ids) > 0 {
			c.nodes[n] = ids[0] // Any other is its child, about to exec.
		}
	}
	return c, err
}

func (c census) state(n node) State {
	switch id := c.nodes[n]; {
	case !id.Alive():
		return Stopped
	case id.Frozen():
		return Frozen
	default:
		return Running
	}
}

// quorum reports whether enough of a layer's servers run for it to answer.
func (c census) quorum(servers []node) bool { return c.running(servers) > len(servers)/2 }

func (c census) running(nodes []node) (count int) {
	for _, n := range nodes {
		if c.state(n) == Running {
			count++
		}
	}
	return count
}

func (t *Testbed) load() (layout, error) {
	var l layout
	data, err := os.ReadFile(t.path(layoutFile))
	if err != nil {
		return l, err
	}
	if err := json.Unmarshal(data, &l); err != nil || l.Format == 0 || len(l.Locations) == 0 || l.Members < 1 || l.Hosts+l.SimHosts < 1 {
		return l, fmt.Errorf(`%s does not describe a testbed; run "atoll testbed down", and then delete the folder`, t.path(layoutFile))
	}
	if l.Format > layoutFormat {
		return l, fmt.Errorf("%s has format %d, and this build reads up to %d; run a newer atoll", t.dir, l.Format, layoutFormat)
	}
	return l, nil
}

func (t *Testbed) save(l layout) error {
	data, err := json.MarshalIndent(l, "", "  ")
	if err != nil {
		return err
	}
	return datadir.WriteFile(t.path(layoutFile), append(data, '\n'))
}

// locked runs a change while no other process or goroutine makes one.
func (t *Testbed) locked(ctx context.Context, change func() error) error {
	lock := flock.New(t.dir, flock.SetFlag(os.O_RDONLY))
	if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		return fmt.Errorf("lock %s: %w", t.dir, err)
	}
	defer lock.Close()
	return change()
}
