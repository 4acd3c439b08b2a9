package tracker

import (
	"strconv"
	"strings"
	"testing"
	"time"

	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

var (
	start = time.Unix(0, 0)
	blob  = []*pb.BlobDigest{{Hex: "b"}}
)

// want checks what a host is told: "claimed", "wait", or the names of holders.
func want(t *testing.T, table *table, caller string, after time.Duration, answer string, avoid ...string) {
	t.Helper()
	response, other := table.locate(caller, &pb.LocateRequest{Digest: blob[0], Avoid: avoid}, start.Add(after))
	var words []string
	for _, holder := range response.GetHolders() {
		words = append(words, holder.GetHost())
	}
	if response.GetClaimed() {
		words = append(words, "claimed")
	}
	if other != nil {
		words = append(words, "wait")
	}
	if got := strings.Join(words, " "); got != answer {
		t.Errorf("%s was told %q, want %q", caller, got, answer)
	}
}

func TestOneHostHasTheClaimUntilItHasTheBlob(t *testing.T) {
	table := newTable()
	want(t, table, "a", 0, "claimed")
	want(t, table, "a", 0, "claimed")
	want(t, table, "b", 0, "wait")
	table.announce(table.connect("a"), &pb.AnnounceRequest{Held: blob}, start)
	want(t, table, "b", 0, "a")
	want(t, table, "b", 0, "claimed", "a")
}

func TestAClaimPassesOnWhenItLapsesOrItsHostGivesUp(t *testing.T) {
	table := newTable()
	want(t, table, "a", 0, "claimed")
	table.announce(table.connect("a"), &pb.AnnounceRequest{Fetching: blob}, start.Add(time.Second))
	want(t, table, "b", claimLifetime, "wait")
	const lapsed = claimLifetime + time.Second
	want(t, table, "b", lapsed, "claimed")
	table.announce(table.connect("a"), &pb.AnnounceRequest{Dropped: blob}, start)
	want(t, table, "c", lapsed, "wait")
	table.announce(table.connect("b"), &pb.AnnounceRequest{Dropped: blob}, start)
	want(t, table, "c", lapsed, "claimed")
}

func TestHoldersTakeTurnsWithTheNewestFirst(t *testing.T) {
	table := newTable()
	for _, name := range []string{"a", "b", "c", "d"} {
		table.announce(table.connect(name), &pb.AnnounceRequest{Held: blob}, start)
	}
	want(t, table, "x", 0, "d c b")
	want(t, table, "x", 0, "c b a")
	want(t, table, "b", 0, "a c", "d")
}

func TestAStreamThatWasReplacedChangesNothing(t *testing.T) {
	table := newTable()
	old := table.connect("a")
	table.announce(table.connect("a"), &pb.AnnounceRequest{Held: blob}, start)
	table.announce(old, &pb.AnnounceRequest{Dropped: blob}, start)
	table.disconnect(old)
	want(t, table, "b", 0, "a")
}

func TestMemoryIsBoundedAndGivenBack(t *testing.T) {
	table := newTable()
	var many []*pb.BlobDigest
	for i := range maxClaims + 1 {
		many = append(many, &pb.BlobDigest{Hex: strconv.Itoa(i)})
	}
	h := table.connect("a")
	table.announce(h, &pb.AnnounceRequest{Held: many, Fetching: many}, start)
	if len(table.holders) != maxHoldingsPerHost || len(table.claims) != maxClaims {
		t.Errorf("%d blobs and %d claims", len(table.holders), len(table.claims))
	}
	table.disconnect(h)
	table.expire(start.Add(claimLifetime))
	if left := len(table.hosts) + len(table.holders) + len(table.claims) + table.holdings; left != 0 {
		t.Errorf("%d things are left", left)
	}
}
