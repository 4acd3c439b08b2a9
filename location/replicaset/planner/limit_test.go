package planner_test

import (
	"testing"

	"github.com/atoll-platform/atoll/location/replicaset/planner"
)

func TestAPodThatIsRemovedGetsNoDataOrder(t *testing.T) {
	// The heir holds its slot, and is withdrawn in the pass that first sees the new version.
	s := snapshot(withData("2", 2, 1), "b1 crashing, b0 ready sees=1, a0 claiming ordered=1 from=b0")
	if got, want := describe(planner.Plan(s)), "stop a0, create a1 beside b1"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestALimitDoesNotPartAClaimFromThePodThatTakesIt(t *testing.T) {
	// Claims are passed on in order of id, and pods are stopped in order of slot.
	s := snapshot(set("c", 2, 2, 0), "a0 stopping, a1 stopping, b1 claiming from=a1, b0 claiming from=a0")
	for most, want := range map[int]string{
		1: "stop b1, create c1 after a1",
		2: "stop b0, stop b1, create c1 after a1, create c0 after a0",
	} {
		if got := describe(planner.Plan(s).Limit(most)); got != want {
			t.Errorf("with at most %d: got %q, want %q", most, got, want)
		}
	}
}
