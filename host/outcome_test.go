//go:build linux

package host

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/atoll-platform/atoll/host/hosttest"
	"github.com/atoll-platform/atoll/pkg/spec"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// startJob starts one that notes each of its runs, and succeeds once the file "done" exists.
func (m *machine) startJob(volumes ...*pb.Volume) {
	m.t.Helper()
	job := m.script(`echo ran >> $SCRATCH/runs; until [ -e $SCRATCH/done ]; do sleep 0.02; done`)
	m.assign("job", &pb.PodTemplate{Batch: true, Containers: []*pb.Container{job}, Volumes: volumes})
	m.AwaitReady("job")
}

func (m *machine) awaitJobSucceededOnce() {
	m.t.Helper()
	status := m.Await("job", "has ended", func(r *pb.PodReport) bool { return spec.Finished(r.GetStatus()) })
	if runs := m.awaitFile("runs"); status.GetState() != pb.PodState_POD_STATE_SUCCEEDED || runs != "ran" {
		m.t.Fatalf("its runs are %q, and its status is %v", runs, status)
	}
}

func TestAJobStaysSucceededThroughARebootInTheMiddleOfItsCleanUp(t *testing.T) {
	m := runningContainerMachine(t)
	m.startJob()
	// The clean-up begins by reading this file, and a pipe in its place holds it there.
	cgroup := filepath.Join(m.podDir("job"), "containers/main/cgroup.json")
	check(t, os.Rename(cgroup, m.file("cgroup")))
	check(t, syscall.Mkfifo(cgroup, 0o600))
	podAgent := m.podAgent("job")
	m.signalAgent(syscall.SIGKILL)

	m.touch("done")
	var pipe *os.File
	hosttest.Eventually(t, "the clean-up has begun", func() bool {
		pipe, _ = os.OpenFile(cgroup, os.O_WRONLY|syscall.O_NONBLOCK, 0)
		return pipe != nil
	})
	defer pipe.Close()
	check(t, podAgent.Signal(syscall.SIGKILL))
	check(t, os.Rename(m.file("cgroup"), cgroup))
	m.powerOff()
	m.start()
	m.awaitJobSucceededOnce()
}

func TestAJobsSuccessIsSavedOnceTheDiskTakesIt(t *testing.T) {
	m := runningMachine(t)
	m.startJob()
	record := filepath.Join(m.podDir("job"), "record")
	check(t, os.Remove(record))
	check(t, os.Mkdir(record, 0o700)) // No file can take its place.
	m.touch("done")
	m.awaitJobSucceededOnce()

	check(t, os.Remove(record))
	hosttest.Eventually(t, "the record is saved", func() bool {
		_, err := os.Stat(record)
		return err == nil
	})
	m.powerOff()
	m.start()
	m.awaitJobSucceededOnce()
}
