package planner_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// bugs are changes of one line each. BUG stands for whether the change is switched on, so that one build holds them all.
var bugs = []struct{ name, file, right, wrong, verdict string }{
	{
		"losing readiness does not restart the soak", "step.go",
		"l.Soak, l.ReadySince = nil, l.health().GetReadySince()", "if l.ReadySince = l.health().GetReadySince(); !BUG { l.Soak = nil }",
		"has gone past step",
	},
	{
		"time out of contact counts towards the soak", "advance.go",
		"progress.Soak = inContact(progress.GetSoak(), contact, evidence.Term)", "if !BUG { progress.Soak = inContact(progress.GetSoak(), contact, evidence.Term) }",
		"has gone past step",
	},
	{
		"a skipped step is not handed on", "step.go",
		"witnesses = []string{standIn}", "if !BUG { witnesses = []string{standIn} }",
		"could have stood in",
	},
	{
		"a stand-in needs no approval", "skip.go",
		"if !p.approved(index) {", "if !BUG && !p.approved(index) {",
		"approvals",
	},
	{
		"a returning location gets a revision that failed", "failure.go",
		"\twithdraw(r)\n", "if !BUG { withdraw(r) }\n",
		"which failed",
	},
	{
		"a rollback crosses a tombstone", "start.go",
		"if !isTombstone(r) {", "if BUG || !isTombstone(r) {",
		"the last that completed",
	},
	{
		"a rollback returns to the revision before, whatever became of it", "start.go",
		"r.LastCompleted = previous.GetLastCompleted()", "if r.LastCompleted = previous.GetLastCompleted(); BUG { r.LastCompleted = number(previous) }",
		"the last that completed",
	},
	{
		"a fix by hand does not hold the release back", "start.go",
		"fixes = append(fixes, reports[name])", "if !BUG { fixes = append(fixes, reports[name]) }",
		"fixed by hand",
	},
	{
		"the steps do not wait for the before job", "advance.go",
		"ready := p.runBefore();", "ready := p.runBefore() || BUG && inFlight(p.r);",
		"has not succeeded",
	},
	{
		"a before job needs no approval", "before.go",
		"if !p.approved(0) {", "if !BUG && !p.approved(0) {",
		"approvals",
	},
	{
		"a release ends whichever override it finds", "evidence.go",
		"end.GetOverrideId() == report.GetSummary().GetOverride().GetInfo().GetId()", "(BUG || end.GetOverrideId() == report.GetSummary().GetOverride().GetInfo().GetId())",
		"never shown",
	},
}

func TestThePropertyTestCatchesPlantedBugs(t *testing.T) {
	binary := buildWithBugs(t)
	judge := func(bug string) (string, error) {
		cmd := exec.CommandContext(t.Context(), binary, "-test.run", "TestNoHistoryBreaksAPromise")
		cmd.Env = append(cmd.Environ(), "PLANTED="+bug)
		output, err := cmd.CombinedOutput()
		return string(output), err
	}
	if output, err := judge(""); err != nil {
		t.Fatalf("with no bug switched on: %v\n%s", err, output)
	}
	for _, bug := range bugs {
		if output, err := judge(bug.name); err == nil || !strings.Contains(output, "judge_test.go") || !strings.Contains(output, bug.verdict) {
			t.Errorf("when %s, the judge did not say %q:\n%s", bug.name, bug.verdict, output)
		}
	}
}

// buildWithBugs returns a build of these tests whose planner has the bug that PLANTED names.
func buildWithBugs(t *testing.T) string {
	sources := map[string]string{"planted.go": `package planner; import "os"; var planted = os.Getenv("PLANTED")`}
	for _, bug := range bugs {
		if sources[bug.file] == "" {
			source, _ := os.ReadFile(bug.file) // One that is missing lacks the line too.
			sources[bug.file] = string(source)
		}
		if strings.Count(sources[bug.file], bug.right) != 1 {
			t.Fatalf("%s must hold %q exactly once", bug.file, bug.right)
		}
		wrong := strings.Replace(bug.wrong, "BUG", fmt.Sprintf("(planted == %q)", bug.name), 1)
		sources[bug.file] = strings.Replace(sources[bug.file], bug.right, wrong, 1)
	}
	dir, replacements := t.TempDir(), map[string]string{}
	write := func(name, text string) string {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return filepath.Join(dir, name)
	}
	for name, source := range sources {
		replacements[name] = write(name, source)
	}
	overlay, _ := json.Marshal(map[string]map[string]string{"Replace": replacements})
	binary := filepath.Join(dir, "planner.test")
	build := exec.CommandContext(t.Context(), "go", "test", "-c", "-o", binary, "-overlay", write("overlay.json", string(overlay)), "-vet=off", ".")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return binary
}
