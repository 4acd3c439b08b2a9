// Package position compares what a location has said at different times, even across the loss of its store. It is internal to Atoll.
package position

import (
	"cmp"

	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// Before reports whether a is the earlier. An absent position is the earliest.
func Before(a, b *pb.Position) bool {
	return cmp.Or(cmp.Compare(a.GetEpoch(), b.GetEpoch()), cmp.Compare(a.GetVersion(), b.GetVersion())) < 0
}
