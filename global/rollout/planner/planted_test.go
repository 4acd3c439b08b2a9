package planner_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// TestThePropertyTestCatchesPlantedBugs compiles the planner with one line changed, and expects the judge to notice.
func TestThePropertyTestCatchesPlantedBugs(t *testing.T) {
	for _, bug := range []struct{ name, file, right, wrong, verdict string }{
		{
			"losing readiness does not restart the soak", "step.go",
			"l.Soak, l.ReadySince = nil, l.health().GetReadySince()", "l.ReadySince = l.health().GetReadySince()",
			"has gone past step",
		},
		{
			"time out of contact counts towards the soak", "advance.go",
			"progress.Soak = inContact(progress.GetSoak(), contact, evidence.Term)", "",
			"has gone past step",
		},
		{
			"a skipped step is not handed on", "step.go",
			"witnesses = []string{standIn}", "",
			"could have stood in",
		},
		{
			"a stand-in needs no approval", "skip.go",
			"if !p.approved(index) {", "if false {",
			"approvals",
		},
		{
			"a returning location gets a revision that failed", "failure.go",
			"\twithdraw(r)\n", "",
			"which failed",
		},
		{
			"a rollback crosses a tombstone", "start.go",
			"if !isTombstone(r) {", "if true {",
			"the last that completed",
		},
		{
			"a rollback returns to the revision before, whatever became of it", "start.go",
			"r.LastCompleted = previous.GetLastCompleted()", "r.LastCompleted = number(previous)",
			"the last that completed",
		},
		{
			"a fix by hand does not hold the release back", "start.go",
			"fixes = append(fixes, reports[name])", "",
			"fixed by hand",
		},
		{
			"the steps do not wait for the before job", "advance.go",
			"ready := p.runBefore();", "ready := p.runBefore() || inFlight(p.r);",
			"has not succeeded",
		},
		{
			"a before job needs no approval", "before.go",
			"if !p.approved(0) {", "if false {",
			"approvals",
		},
		{
			"a release ends whichever override it finds", "evidence.go",
			" && end.GetOverrideId() == report.GetSummary().GetOverride().GetInfo().GetId()", "",
			"never shown",
		},
	} {
		t.Run(bug.name, func(t *testing.T) {
			source, err := os.ReadFile(bug.file)
			if err != nil || strings.Count(string(source), bug.right) != 1 {
				t.Fatalf("%s must hold %q exactly once (%v)", bug.file, bug.right, err)
			}
			dir := t.TempDir()
			planted, overlay := filepath.Join(dir, bug.file), filepath.Join(dir, "overlay.json")
			replacements, _ := json.Marshal(map[string]map[string]string{"Replace": {bug.file: planted}})
			for path, data := range map[string]string{planted: strings.Replace(string(source), bug.right, bug.wrong, 1), overlay: string(replacements)} {
				if err := os.WriteFile(path, []byte(data), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			output, err := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-vet=off", "-run", "TestNoHistoryBreaksAPromise", ".").CombinedOutput()
			if err == nil || !strings.Contains(string(output), "judge_test.go") || !strings.Contains(string(output), bug.verdict) {
				t.Errorf("the judge did not say %q:\n%s", bug.verdict, output)
			}
		})
	}
}
