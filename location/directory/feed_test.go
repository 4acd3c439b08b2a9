package directory

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/atoll-platform/atoll/pkg/discovery"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

func pod(slot int) *pb.Listing {
	return &pb.Listing{Kind: &pb.Listing_Pod{Pod: &pb.PodListing{Slot: uint32(slot)}}}
}

// A follower is a host's copy.
type follower struct {
	listings *discovery.Directory
	mark     []byte
}

func (h *follower) catchUp(f *Feed) (sent int, reset bool) {
	parts, _ := f.Since(h.mark)
	for _, part := range parts {
		if part.GetResetAll() {
			h.listings, reset = discovery.New(""), true
		}
		h.listings.Set(part.GetListings())
		h.mark, sent = part.GetMark(), sent+len(part.GetListings())
	}
	return sent, reset
}

func (h *follower) agrees(f *Feed) bool {
	return maps.EqualFunc(h.listings.All(), f.listings.All(), func(a, b *pb.Listing) bool { return proto.Equal(a, b) })
}

func TestACopyAgreesHoweverFarBehindItWas(t *testing.T) {
	random, feed := rand.New(rand.NewPCG(1, 0)), NewFeed(discovery.New(""))
	hosts := make([]follower, 10)
	for range 5000 {
		// Few keys and values, so that the directory often comes back to an earlier content.
		feed.Publish(map[string]*pb.Listing{fmt.Sprint(random.IntN(4)): []*pb.Listing{{}, pod(1), pod(2)}[random.IntN(3)]})
		h := &hosts[random.IntN(len(hosts))]
		if h.catchUp(feed); !h.agrees(feed) {
			t.Fatalf("the copy is %v, not %v", h.listings.All(), feed.listings.All())
		}
	}
}

func TestOnlyChangesTravelEvenAfterAnElection(t *testing.T) {
	const pods = 3 * listingsPerPart
	fill := func() *Feed {
		feed, listings := NewFeed(discovery.New("")), map[string]*pb.Listing{}
		for i := range pods {
			listings[fmt.Sprint(i)] = pod(i)
		}
		feed.Publish(listings)
		return feed
	}
	var h follower
	expect := func(feed *Feed, wantSent int, wantReset bool) {
		t.Helper()
		if sent, reset := h.catchUp(feed); sent != wantSent || reset != wantReset || !h.agrees(feed) {
			t.Fatalf("%d listings were sent, reset is %t, and agreement %t", sent, reset, h.agrees(feed))
		}
	}
	expect(fill(), pods, true)
	successor := fill()
	expect(successor, 0, false)
	successor.Publish(map[string]*pb.Listing{"1": {}, "2": pod(2), "3": pod(4)})
	expect(successor, 2, false)

	for i := range rememberedChanges + 1 {
		successor.Publish(map[string]*pb.Listing{"0": pod(i + 1)})
	}
	expect(successor, pods-1, true)
	if len(successor.before) > rememberedChanges {
		t.Errorf("it remembers %d marks", len(successor.before))
	}
}
