package directory

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/atoll-platform/atoll/pkg/discovery"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

const (
	// rememberedChanges is how far behind a host may be, and still get only what has changed.
	rememberedChanges = 1 << 16
	// listingsPerPart keeps a message to about a megabyte, so that heartbeats get through between the parts.
	listingsPerPart = 5000
)

// A mark is the XOR of the listings' digests. It depends on the content alone, so every member has the same one.
type mark [16]byte

// A Feed changes a directory, and remembers enough to tell a host what it has missed. It is safe for concurrent use.
type Feed struct {
	listings *discovery.Directory

	mu   sync.RWMutex
	mark mark
	// history holds the latest changes, and forgotten counts those before them.
	history   []change
	forgotten int
	// before has, for each mark in the history, the number of the last change that was made to it.
	before  map[mark]int
	changed chan struct{}
}

type change struct {
	key    string
	before mark
}

// NewFeed returns the feed of an empty directory, which nothing else may change.
func NewFeed(listings *discovery.Directory) *Feed {
	return &Feed{listings: listings, before: map[mark]int{}, changed: make(chan struct{})}
}

// Publish sets listings, and takes over the map.
func (f *Feed) Publish(listings map[string]*pb.Listing) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for key, listing := range listings {
		old := f.listings.Get(key)
		if proto.Equal(old, listing) || (old == nil && listing.GetKind() == nil) {
			delete(listings, key)
			continue
		}
		f.remember(key)
		f.mark.toggle(key, old)
		f.mark.toggle(key, listing)
	}
	if len(listings) > 0 {
		f.listings.Set(listings)
		close(f.changed)
		f.changed = make(chan struct{})
	}
}

func (f *Feed) remember(key string) {
	f.before[f.mark] = f.forgotten + len(f.history)
	if f.history = append(f.history, change{key, f.mark}); len(f.history) > rememberedChanges {
		if oldest := f.history[0].before; f.before[oldest] == f.forgotten {
			delete(f.before, oldest)
		}
		f.history, f.forgotten = f.history[1:], f.forgotten+1
	}
}

func (m *mark) toggle(key string, listing *pb.Listing) {
	if listing.GetKind() != nil {
		encoded, _ := proto.MarshalOptions{Deterministic: true}.MarshalAppend([]byte(key), listing) // It was decoded from the store.
		digest := sha256.Sum256(encoded)
		subtle.XORBytes(m[:], m[:], digest[:len(m)])
	}
}

// Since returns the parts of an update that brings a copy with some mark up to date, and
// a channel that is closed by the next change. A copy that is up to date needs no part.
func (f *Feed) Since(has []byte) (parts []*pb.DirectoryUpdate, changed <-chan struct{}) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	var from mark
	copy(from[:], has)
	if len(has) == len(from) && from == f.mark {
		return nil, f.changed
	}
	listings := map[string]*pb.Listing{}
	number, known := f.before[from]
	if known = known && len(has) == len(from); known {
		for _, c := range f.history[number-f.forgotten:] {
			listings[c.key] = cmp.Or(f.listings.Get(c.key), &pb.Listing{})
		}
	} else {
		listings = f.listings.All()
	}

	parts = []*pb.DirectoryUpdate{{ResetAll: !known, Listings: map[string]*pb.Listing{}}}
	for key, listing := range listings {
		if len(parts[len(parts)-1].GetListings()) == listingsPerPart {
			parts = append(parts, &pb.DirectoryUpdate{Listings: map[string]*pb.Listing{}})
		}
		parts[len(parts)-1].Listings[key] = listing
	}
	parts[len(parts)-1].Mark = slices.Clone(f.mark[:])
	return parts, f.changed
}
