//go:build linux

package proc

import (
	"os/exec"
	"testing"
)

func TestAChildsSuccessCanBeReadBeforeItIsReaped(t *testing.T) {
	for script, want := range map[string]bool{"exit 0": true, "exit 3": false, "kill -9 $$": false} {
		child := exec.CommandContext(t.Context(), "sh", "-c", script)
		id, err := Start(child, t.TempDir())
		if err != nil {
			t.Fatal(err)
		}
		if err := id.Wait(t.Context()); err != nil {
			t.Fatal(err)
		}
		got := id.Succeeded()
		if err := child.Wait(); got != want || (err == nil) != want {
			t.Errorf("%s: got %t, and then %v", script, got, err)
		}
	}
}
