//go:build linux

package pod

import (
	"cmp"
	"fmt"
	"net"
	"time"

	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

const (
	firstRestartDelay = 100 * time.Millisecond
	maxRestartDelay   = 30 * time.Second
	// stableAfter is how long a container must run for its earlier failures to be forgotten.
	stableAfter       = 10 * time.Second
	crashLoopFailures = 3

	// The defaults that stage.proto states.
	readyWithoutProbeAfter = time.Second
	defaultDrainDelay      = 2 * time.Second
	defaultGracePeriod     = 10 * time.Second
)

// summarize returns the status that follows from a record.
func summarize(config *pb.PodAgentConfig, record *pb.PodAgentRecord) *pb.PodStatus {
	status := &pb.PodStatus{State: pb.PodState_POD_STATE_RUNNING, Endpoints: map[string]string{}, Pids: map[string]int32{}}
	for name, port := range record.GetPorts() {
		status.Endpoints[name] = endpoint(config, port)
	}
	for _, spec := range config.GetTemplate().GetContainers() {
		container := record.GetContainers()[spec.GetName()]
		run := container.GetRun()
		status.Restarts += max(container.GetRuns(), 1) - 1
		if run != nil {
			status.Pids[spec.GetName()] = run.GetProcess().GetPid()
		}
		if !run.GetStarted() {
			status.State = pb.PodState_POD_STATE_STARTING
		}
		looping := container.GetFailures() >= crashLoopFailures
		status.CrashLoop = status.GetCrashLoop() || looping
		if !run.GetReady() && (status.GetReason() == "" || looping) {
			status.Reason = "container " + spec.GetName() + " " + whyUnready(container)
		}
	}
	if record.GetDrainUntil() != nil {
		status.State, status.Reason = pb.PodState_POD_STATE_STOPPING, "stopping"
	}
	status.Ready = status.GetReason() == ""
	return status
}

func whyUnready(container *pb.ContainerRecord) string {
	now, before := cmp.Or(container.GetRun().GetReason(), "is starting"), container.GetLastFailure()
	switch {
	case before == "":
		return now
	case container.GetRun() == nil:
		return before
	default:
		return now + "; last time it " + before
	}
}

func endpoint(config *pb.PodAgentConfig, port uint32) string {
	return net.JoinHostPort(config.GetAddress(), fmt.Sprint(port))
}

// restartDelay is the wait before a start, after so many failures in a row.
func restartDelay(failures uint32) time.Duration {
	const doublings = 16 // enough to pass the maximum, too few to overflow
	return min(firstRestartDelay<<min(max(failures, 1)-1, doublings), maxRestartDelay)
}

// drainDelay is how long a pod that is told to stop goes on serving. Only a ready pod with ports can have clients.
func drainDelay(template *pb.PodTemplate, status *pb.PodStatus) time.Duration {
	if !status.GetReady() || len(status.GetEndpoints()) == 0 {
		return 0
	}
	return maxDrainDelay(template)
}

func maxDrainDelay(template *pb.PodTemplate) time.Duration {
	if delay := template.GetDrainDelay(); delay != nil {
		return delay.AsDuration()
	}
	return defaultDrainDelay
}

func gracePeriod(template *pb.PodTemplate) time.Duration {
	if period := template.GetGracePeriod(); period != nil {
		return period.AsDuration()
	}
	return defaultGracePeriod
}
