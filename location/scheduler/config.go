package scheduler

import (
	"fmt"
	"slices"
)

// A Policy scores how well a pod packs on a host.
type Policy int

// The policies.
const (
	// Hybrid avoids stranding one resource by using up another.
	Hybrid Policy = iota
	// BestFit takes the host that is left fullest.
	BestFit
	// WorstFit takes the host that is left emptiest.
	WorstFit
)

var policyWords = []string{"hybrid", "best-fit", "worst-fit"}

// ParsePolicy reads a policy as String spells it.
func ParsePolicy(word string) (Policy, error) {
	i := slices.Index(policyWords, word)
	if i < 0 {
		return 0, fmt.Errorf("%q is not a policy; use hybrid, best-fit or worst-fit", word)
	}
	return Policy(i), nil
}

func (p Policy) String() string { return policyWords[p] }

// A Config says how a cell decides. No setting changes where a pod fits.
type Config struct {
	Policy Policy
	// Spread keeps a group's pods on different hosts and racks.
	Spread bool
	// Turns serves higher bands first, and the projects of a band in turn. Otherwise pods are served as they came.
	Turns bool

	// Classes lets pods that are alike share a search, and wait as one.
	Classes bool
	// Cache keeps a host's scores until it changes.
	Cache bool
	// Sample ends a search once enough hosts fit.
	Sample bool

	// Seed fixes the order in which hosts are examined.
	Seed uint64
}

// Default returns the settings of a live location.
func Default() Config {
	return Config{Policy: Hybrid, Spread: true, Turns: true, Classes: true, Cache: true, Sample: true}
}
