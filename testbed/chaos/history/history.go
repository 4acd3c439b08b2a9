//go:build linux

// Package history is the record of a chaos run, and the checker of Atoll's promises against it.
// It is internal to Atoll, and pure. All times are from one machine's clock.
package history

import (
	"slices"
	"time"

	"github.com/atoll-platform/atoll/testbed/app"
)

// Global stands where a location's name would.
const Global = "global"

// A History is all that was done and seen in one run.
type History struct {
	Seed uint64 `json:"seed"`
	// Locations are in the order of every rollout.
	Locations []string    `json:"locations"`
	Writes    []Write     `json:"writes"`
	Faults    []Fault     `json:"faults"`
	Sightings []Sighting  `json:"sightings"`
	Notices   []Notice    `json:"notices"`
	Journal   []app.Entry `json:"journal"`
	// Answered counts the requests that pods answered, and Unanswered has the others.
	Answered   int       `json:"answered"`
	Unanswered []Request `json:"unanswered"`
	// Revisions has the release in each revision that global shows at the end, by stage and number.
	Revisions map[string]map[uint64]string `json:"revisions"`
	// Unsettled says what was still wrong long after the last fault.
	Unsettled string `json:"unsettled,omitempty"`
}

// A Span is the time that something took.
type Span struct {
	Began time.Time `json:"began"`
	Ended time.Time `json:"ended"`
}

func (s Span) overlaps(from, to time.Time) bool { return !s.Began.After(to) && !s.Ended.Before(from) }

// An Action is what a write does.
type Action string

// A developer applies and deletes, on-call overrides and drops, and an operator decides about orphans.
const (
	Apply    Action = "apply"
	Delete   Action = "delete"
	Override Action = "override"
	Drop     Action = "drop"
	Decide   Action = "decide"
)

// A Write is one that was acknowledged, or that may have happened. Those that were refused are left out.
type Write struct {
	Span
	Action Action `json:"action"`
	Stage  string `json:"stage"`
	// Layer is Global or a location.
	Layer string `json:"layer"`
	// Release is unique to the write.
	Release string `json:"release,omitempty"`
	Crashes bool   `json:"crashes,omitempty"`
	// Discards holds the ids of the overrides that its author chose to end.
	Discards     []string `json:"discards,omitempty"`
	Acknowledged bool     `json:"acknowledged"`
	// Revision or Override is what the acknowledgement named.
	Revision uint64 `json:"revision,omitempty"`
	Override string `json:"override,omitempty"`
}

// A Harm is what a fault does.
type Harm string

// The last two lose a store.
const (
	Kill    Harm = "kill"
	Freeze  Harm = "freeze"
	Cut     Harm = "cut"
	Wipe    Harm = "wipe"
	Restore Harm = "restore"
)

// A Fault lasts until it is undone. The loss of a store lasts until the other layer has refilled it.
type Fault struct {
	Span
	Harm Harm `json:"harm"`
	// Target is as the testbed names it.
	Target string `json:"target"`
	Layer  string `json:"layer"`
	// Hosts are those that it keeps from their location, and Machines says that it hits their pods as well.
	Hosts    []string `json:"hosts,omitempty"`
	Machines bool     `json:"machines,omitempty"`
	// Loses says that it destroys every copy of the layer's store, not only one member's.
	Loses bool `json:"loses,omitempty"`
}

// A Sighting is what a layer said of a stage at some moment of the span.
type Sighting struct {
	Span
	Layer string `json:"layer"`
	Stage string `json:"stage"`
	// Revision is 0 if the layer did not know the stage.
	Revision uint64 `json:"revision"`
	// Overrides holds ids by location.
	Overrides map[string]string `json:"overrides,omitempty"`
}

// A Notice is an event of global's that allows for something otherwise forbidden.
type Notice struct {
	Time  time.Time `json:"time"`
	Stage string    `json:"stage"`
	// Skipped names a location that a rollout went round. If it is empty, a revision failed or was reverted.
	Skipped string `json:"skipped,omitempty"`
}

// A Request is one that was sent straight to a pod which had been seen ready.
type Request struct {
	Span
	Pod     string `json:"pod"`
	Problem string `json:"problem"`
}

// lost reports whether a layer's store was being lost or refilled at any time in a period.
func (h *History) lost(layer string, from, to time.Time) bool {
	return slices.ContainsFunc(h.Faults, func(f Fault) bool { return f.Loses && f.Layer == layer && f.overlaps(from, to) })
}

// writeOf returns the one that made a release.
func (h *History) writeOf(release string) (Write, bool) {
	at := slices.IndexFunc(h.Writes, func(w Write) bool { return w.Release == release })
	if at < 0 {
		return Write{}, false
	}
	return h.Writes[at], true
}

// firstStart returns when a release first ran in a location.
func (h *History) firstStart(release, location string) (time.Time, bool) {
	for _, entry := range h.Journal {
		if entry.Release == release && entry.Location == location {
			return entry.Time, true
		}
	}
	return time.Time{}, false
}
