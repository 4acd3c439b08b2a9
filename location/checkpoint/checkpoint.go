// Package checkpoint defines the file that holds a location's cell for the simulator: its hosts
// and pods at one moment, and the changes that followed. It is internal to Atoll, and opens no file.
package checkpoint

import (
	"time"

	"github.com/atoll-platform/atoll/location/scheduler"
)

// A Checkpoint is a cell at one moment, and what happened next.
type Checkpoint struct {
	Location string
	Time     time.Time
	Hosts    []scheduler.Host
	// Pods are in order of arrival.
	Pods []Pod
	// Changes are in order of time.
	Changes []Change
}

// A Pod is a pod and where it is.
type Pod struct {
	scheduler.Pod
	Slot int
	// Host is empty while it is pending.
	Host string
	// Reservation is nil if it is the whole request.
	Reservation *scheduler.Resources
}

// A Kind says what a change does.
type Kind string

// The kinds of change.
const (
	// SetHost adds a host or describes it anew. The pods of one that closes stay until they are removed.
	SetHost Kind = "set_host"
	// RemoveHost forgets a host.
	RemoveHost Kind = "remove_host"
	// Submit adds a pending pod.
	Submit Kind = "submit"
	// Place is the location's own decision, which a replay under another policy ignores.
	Place Kind = "place"
	// Evict is the location's decision too. The victim stays until it is removed, and its replacement is submitted.
	Evict Kind = "evict"
	// Reserve changes a pod's reservation.
	Reserve Kind = "reserve"
	// Remove ends a pod.
	Remove Kind = "remove"
)

// A Change is one recorded event.
type Change struct {
	Time time.Time
	Kind Kind
	// Host is whole for SetHost. RemoveHost uses its Name.
	Host scheduler.Host
	// Pod is whole for Submit. The other kinds use its ID, and its Host or Reservation.
	// Place also says how the pod is pinned from then on.
	Pod Pod
}
