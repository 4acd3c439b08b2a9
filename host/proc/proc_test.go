//go:build linux

package proc

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/atoll-platform/atoll/host/hosttest"
)

var check = hosttest.Check

// start runs a script, and returns once it has printed a line. It is not reaped until the test ends.
func start(t *testing.T, owner, script string) (ID, string) {
	cmd := exec.Command("sh", "-c", script)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	id, err := Start(cmd, owner)
	check(t, err)
	t.Cleanup(func() {
		check(t, Family{Leaders: []ID{id}}.Kill(context.Background()))
		_ = cmd.Wait()
	})
	line, err := bufio.NewReader(stdout).ReadString('\n')
	check(t, err)
	return id, strings.TrimSpace(line)
}

const idle = "echo; exec sleep 600"

func TestAnotherProcessWithTheSamePIDIsLeftAlone(t *testing.T) {
	present, _ := start(t, t.TempDir(), idle)
	for _, past := range []ID{
		{Boot: present.Boot, PID: present.PID, Start: present.Start - 1},
		{Boot: "an earlier boot", PID: present.PID, Start: present.Start},
		{},
	} {
		check(t, Kill(t.Context(), past))
		check(t, Family{Leaders: []ID{past}}.Kill(t.Context()))
		if past.Alive() || !present.Alive() {
			t.Errorf("%v was taken for %v", present, past)
		}
	}
}

func TestZombieIsDead(t *testing.T) {
	id, _ := start(t, t.TempDir(), "echo")
	check(t, id.Wait(t.Context()))
	if s, ok := id.stat(); !ok || s.state != 'Z' || id.Alive() {
		t.Errorf("state %c, alive %t", s.state, id.Alive())
	}
}

func TestFamilyFindsProcessesByMarkOrBySession(t *testing.T) {
	dir := t.TempDir()
	owner := filepath.Join(dir, "pod")
	marked, child := start(t, filepath.Join(owner, "container"), `env -i sleep 600 & echo $!; wait`)
	unmarked, _ := start(t, owner, `exec env -i /bin/sh -c 'echo; exec sleep 600'`)
	neighbour, _ := start(t, owner+"-2", idle)

	family := Family{Owner: owner, Leaders: []ID{unmarked}}
	members, err := family.Members()
	check(t, err)
	hasChild := slices.ContainsFunc(members, func(id ID) bool { return strconv.Itoa(id.PID) == child })
	if len(members) != 3 || !slices.Contains(members, marked) || !slices.Contains(members, unmarked) || !hasChild {
		t.Fatalf("the members are %v", members)
	}

	check(t, family.Freeze(t.Context()))
	hosttest.Eventually(t, "they are frozen", func() bool { return marked.Frozen() && unmarked.Frozen() })
	check(t, marked.Signal(syscall.SIGCONT))
	check(t, family.Kill(t.Context()))
	if slices.ContainsFunc(members, ID.Alive) || !neighbour.Alive() || neighbour.Frozen() {
		t.Error("the family's fate was not its members' alone")
	}
}

func TestAFamilyNeverTakesInTheProcessThatStartsItsMembers(t *testing.T) {
	family := Family{Owner: t.TempDir()}
	self, err := Identify(os.Getpid())
	check(t, err)
	member, _ := start(t, family.Owner, idle)
	// This is how a member is listed if it has been forked, and has yet to make its session and take its mark.
	forked, _ := member.stat()
	starter, _ := self.stat()
	forked.session = starter.session
	if members := family.among([]stat{starter, forked}); !slices.Equal(members, []ID{member}) {
		t.Errorf("the members are %v, and this process is %v", members, self)
	}
}

func TestAProcessThatIsBeingReapedIsInNoOtherSession(t *testing.T) {
	for range 300 {
		cmd := exec.Command("true")
		id, err := Start(cmd, "/")
		check(t, err)
		go func() { _ = cmd.Wait() }()
		for s, ok := id.stat(); ok; s, ok = id.stat() {
			if s.session != id.PID {
				t.Fatalf("process %d, in state %c, is taken to be in session %d", id.PID, s.state, s.session)
			}
		}
	}
}

func TestMemoryThatForkedWorkersShareCountsOnce(t *testing.T) {
	if _, err := os.Stat("/proc/self/smaps_rollup"); err != nil {
		t.Skip("this kernel does not tell proportional set sizes")
	}
	const held = 16 << 20
	id, _ := start(t, t.TempDir(), `held=$(head -c `+strconv.Itoa(held)+` /dev/zero | tr '\0' x)
		for worker in 1 2 3 4 5 6 7 8; do (sleep 600; true) & done; echo; wait`)
	sessions, err := ListSessions()
	check(t, err)
	// A shell may keep a few copies of a value, but not one for each worker.
	if usage := sessions.Usage(id.PID); usage.Threads < 9 || usage.MemoryBytes < held || usage.MemoryBytes > 6*held {
		t.Errorf("nine processes that share %d bytes use %+v", held, usage)
	}
}
