package fleet

import (
	"slices"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/atoll-platform/atoll/pkg/store"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

const (
	// In each --host-lost-after, a location gives up on one host in lossShare, or on leastLosses if that is more.
	// A whole rack goes at once in a large location, and the replacements never come as a flood.
	lossShare   = 20
	leastLosses = 3
)

// A census counts the hosts that have been in contact and are not lost.
type census struct {
	counted map[string]bool
	// absent hosts have no session, and silent ones have had none for half of the timeout.
	absent, silent map[string]bool
}

// note reports whether the counts have changed.
func (c census) note(host store.Row[*pb.Host], connected, silent bool) bool {
	set := func(hosts map[string]bool, member bool) (changed bool) {
		changed = hosts[host.Key] != member
		if delete(hosts, host.Key); member {
			hosts[host.Key] = true
		}
		return changed
	}
	counted := host.Value.GetOffer() != nil && !host.Value.GetLost()
	return slices.Contains([]bool{set(c.counted, counted), set(c.absent, counted && !connected), set(c.silent, counted && !connected && silent)}, true)
}

// many reports whether so many hosts are more likely cut off than dead: all, or over a third and more than two.
func (c census) many(hosts map[string]bool) bool {
	n, all := len(hosts), len(c.counted)
	return n > 0 && (n == all || (n > 2 && 3*n > all))
}

// judgeBrake releases on absence, not on silence, which every new leader's grace would set back.
func (f *Fleet) judgeBrake(condition *pb.Condition, now time.Time) {
	switch {
	case !f.census.many(f.census.absent):
		condition.Brake, condition.BrakeOverruled = nil, false
	case f.census.many(f.census.silent) && condition.GetBrake() == nil && !condition.GetBrakeOverruled():
		condition.Brake = &pb.Brake{Since: timestamppb.New(now), Silent: uint32(len(f.census.silent)), Hosts: uint32(len(f.census.counted))}
	}
}

// restrained reports whether no host may be given up, which includes a brake that has yet to be stored.
func (f *Fleet) restrained() bool {
	condition := f.tables.Condition().Value
	return condition.GetHold() != nil || f.braked || (f.census.many(f.census.silent) && !condition.GetBrakeOverruled())
}

// condemn reports whether it is a host's turn to be given up.
func (f *Fleet) condemn(p *presence, now time.Time) bool {
	if !p.condemned {
		allowance := max(leastLosses, len(f.census.counted)/lossShare)
		if f.losses.TokensAt(now) >= float64(f.losses.Burst()) { // Losses have begun afresh, in a fleet that may be of another size.
			f.losses = rate.NewLimiter(rate.Every(f.timing.lost/time.Duration(allowance)), allowance)
		}
		p.condemned = f.losses.AllowN(now, 1)
	}
	return p.condemned
}
