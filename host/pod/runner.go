//go:build linux

package pod

import (
	"context"
	"fmt"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/rs/zerolog"

	"github.com/atoll-platform/atoll/host/podlog"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

const (
	// stopMargin is what a pod agent gets, beyond the pod's own delays, before the pod is killed over its head.
	stopMargin = 5 * time.Second
	// maxRelaunchDelay bounds the wait before a pod agent that keeps failing is started again.
	maxRelaunchDelay = 5 * time.Second
)

// A Runner runs a host's pods, each under a pod agent of its own.
type Runner struct {
	// Dir holds a folder for each pod. It is absolute, with no symbolic links.
	Dir string
	// Location, Host and Address say where the pods are.
	Location, Host, Address string
	// Binary is the path of this program, for pods to use.
	Binary string
	// Build changes whenever this program does. Pod agents of another build are replaced.
	Build string
	// AgentArgs, followed by a folder, make this program call RunAgent.
	AgentArgs []string
	Log       zerolog.Logger

	setup    sync.Once
	starting chan struct{} // holds a value for each pod agent that is starting
}

// admit waits for a turn to start a pod agent. Starting hundreds at once would
// make none of them sooner, and starve the host agent of the time for its heartbeats.
func (r *Runner) admit(ctx context.Context) (done func(), err error) {
	r.setup.Do(func() { r.starting = make(chan struct{}, 2*runtime.NumCPU()) })
	select {
	case r.starting <- struct{}{}:
		return sync.OnceFunc(func() { <-r.starting }), nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Run starts or adopts a pod, and reports its status, at first within about a second and
// then on each change. Once stop is closed it stops the pod, and returns nil when nothing
// is left of it. If ctx ends first it returns ctx's error, and the pod runs on.
func (r *Runner) Run(ctx context.Context, pod *pb.StoredAssignment, stop <-chan struct{}, report func(*pb.PodStatus)) error {
	k := &keeper{runner: r, folder: r.folder(pod), config: r.config(pod), stop: stop, report: report}
	log := r.Log.With().Str("pod", pod.GetPod().GetId()).Logger()

	patience, losePatience := context.WithCancel(ctx)
	var timer sync.WaitGroup
	defer timer.Wait()
	defer losePatience()
	timer.Go(func() {
		defer losePatience()
		select {
		case <-stop:
			template := k.config.GetTemplate()
			_ = sleep(patience, maxDrainDelay(template)) && sleep(patience, gracePeriod(template)) && sleep(patience, stopMargin)
		case <-patience.Done():
		}
	})

	retry := backoff.NewExponentialBackOff(backoff.WithInitialInterval(10*time.Millisecond),
		backoff.WithMultiplier(2), backoff.WithMaxInterval(maxRelaunchDelay), backoff.WithMaxElapsedTime(0))
	for ctx.Err() == nil {
		began := time.Now()
		if closed(stop) && (patience.Err() != nil || k.config.GetTemplate() == nil || len(k.folder.running()) == 0) {
			err := k.remove(ctx)
			if err == nil {
				return nil
			}
			log.Error().Err(err).Msg("cannot remove the pod")
		} else if err := k.attend(patience); err != nil && patience.Err() == nil {
			log.Warn().Err(err).Msg("replacing the pod agent")
		}
		if time.Since(began) > maxRelaunchDelay {
			retry.Reset()
		}
		sleep(ctx, retry.NextBackOff())
	}
	return ctx.Err()
}

// Logs passes a pod's output to send. It reads the files itself, so it needs no pod agent.
// Following ends after gone is closed.
func (r *Runner) Logs(ctx context.Context, pod *pb.StoredAssignment, query *pb.LogQuery, gone <-chan struct{}, send func([]*pb.LogLine) error) error {
	var sources []podlog.Source
	for _, spec := range r.config(pod).GetTemplate().GetContainers() {
		if name := spec.GetName(); query.GetContainer() == "" || query.GetContainer() == name {
			sources = append(sources, podlog.Source{Container: name, Dir: r.folder(pod).logDir(name)})
		}
	}
	if len(sources) == 0 {
		return fmt.Errorf("pod %s has no container %q", pod.GetPod().GetId(), query.GetContainer())
	}
	return podlog.Read(ctx, sources, query, gone, send)
}

func (r *Runner) folder(pod *pb.StoredAssignment) folder {
	return folder(filepath.Join(r.Dir, pod.GetPod().GetId()))
}

func (r *Runner) config(pod *pb.StoredAssignment) *pb.PodAgentConfig {
	template := pod.GetTemplate()
	if template == nil {
		// The assignment was lost, but the pod may be there, and deserves an orderly stop.
		saved, _ := r.folder(pod).config()
		template = saved.GetTemplate()
	}
	return &pb.PodAgentConfig{
		Pod: pod.GetPod(), Template: template,
		Location: r.Location, Host: r.Host, Address: r.Address,
		Binary: r.Binary, Build: r.Build,
	}
}
