package planner_test

import (
	"testing"
	"time"

	"github.com/atoll-platform/atoll/global/rollout/planner"
)

func TestAStepWithNoSoakDoesNotPassOnALateReport(t *testing.T) {
	const lag = time.Minute
	w := running(t)
	w.apply(build{policy: policy(step(0, "east"), step(0, "west", "north"))})
	w.run(startTime)
	// advance is a pass for which all that east has said is a minute old.
	advance := func(after time.Duration) uint32 {
		w.evidence.Now = w.evidence.Now.Add(after)
		w.listen()
		east := w.evidence.Contacts["east"]
		east.LastSeen = w.evidence.Now.Add(-lag)
		w.evidence.Contacts["east"] = east
		w.rollout = planner.Advance(w.rollout, w.evidence).Rollout
		return w.rollout.GetStep()
	}
	if advance(second) != 0 || advance(lag-second) != 0 {
		t.Fatalf("the step passed on a report that was a minute old: %s", w.rollout.GetReason())
	}
	w.because("its reports are late")
	if advance(second) != 1 {
		t.Errorf("the step still waits, although east has since confirmed: %s", w.rollout.GetReason())
	}
}
