//go:build linux

package pod

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/atoll-platform/atoll/host/podlog"
	"github.com/atoll-platform/atoll/host/runtime/process"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

var logLimits = podlog.Limits{SegmentBytes: 2 << 20, TotalBytes: 10 << 20}

// A container supervises one of a pod's containers. It alone writes that container's record.
type container struct {
	spec    *pb.Container
	config  *pb.PodAgentConfig
	ledger  *ledger
	log     zerolog.Logger
	runtime process.Container
	output  *podlog.Collector
	adopted *process.Process // nil unless it was running already
}

// openContainer adopts a container that is running, and corrects the record of one that no longer is.
func (a *agent) openContainer(spec *pb.Container) (*container, error) {
	name := spec.GetName()
	output, err := podlog.NewCollector(a.folder.logDir(name), logLimits)
	if err != nil {
		return nil, err
	}
	record, _ := a.ledger.read()
	c := &container{
		spec: spec, config: a.config, ledger: a.ledger, output: output,
		log: a.log.With().Str("container", name).Logger(),
		runtime: process.Container{
			Dir:     a.folder.containerDir(name),
			WorkDir: a.folder.workDir(name),
			Env:     environment(a.config, spec, record.GetPorts(), os.Getenv("PATH")),
		},
	}
	if run := c.record().GetRun(); run != nil {
		if c.adopted = c.runtime.Adopt(processID(run)); c.adopted == nil {
			// Most likely the host rebooted, which is no failure of the container's.
			c.complain(c.output.EndRun())
			c.update(func(r *pb.ContainerRecord) { r.Run, r.LastFailure = nil, "ended while no pod agent was running" })
		}
	}
	return c, nil
}

func (c *container) close() { c.complain(c.output.Close()) }

func (c *container) collect(ctx context.Context) {
	c.output.Run(ctx, func(err error) { c.log.Error().Err(err).Msg("dropping the container's output") })
}

// supervise keeps the container running until the pod has stopped or ctx ends.
func (c *container) supervise(ctx context.Context, stop stopSignals) {
	for running := c.adopted; ; running = nil {
		var failure string
		if running == nil {
			if pod, _ := c.ledger.read(); pod.GetDrainUntil() != nil {
				return
			}
			var err error
			if running, err = c.start(ctx); err != nil {
				failure = "cannot start: " + err.Error()
			}
		}
		if running != nil {
			failure = c.watch(ctx, running, stop.drained)
		}
		if ctx.Err() != nil {
			return
		}
		c.update(func(r *pb.ContainerRecord) {
			if !r.GetRun().GetStable() {
				r.Failures++
			}
			r.Run, r.LastFailure = nil, printable(failure)
		})
		select {
		case <-time.After(restartDelay(c.record().GetFailures())):
		case <-stop.ordered:
			return
		case <-ctx.Done():
			return
		}
	}
}

func (c *container) start(ctx context.Context) (*process.Process, error) {
	if c.spec.GetImage() != "" {
		return nil, errors.New("it has an image, and this host runs only plain processes")
	}
	output, err := c.output.Output()
	if err != nil {
		return nil, err
	}
	defer output.Close()
	running, err := c.runtime.Start(ctx, expand(slices.Concat(c.spec.GetCommand(), c.spec.GetArgs()), c.runtime.Env), output)
	if err != nil {
		return nil, err
	}
	c.update(func(r *pb.ContainerRecord) {
		r.Runs++
		r.Run = &pb.ContainerRun{Process: processRecord(running.ID), Launched: timestamppb.Now(), Started: c.spec.GetStartup() == nil}
	})
	return running, nil
}

// watch sees one run to its end, and says how it ended. If ctx ends first, the run goes on.
func (c *container) watch(ctx context.Context, running *process.Process, drained <-chan struct{}) string {
	watching, end := context.WithCancel(ctx)
	var watchers sync.WaitGroup
	var condemned string
	watchers.Go(func() { defer end(); _ = running.ID.Wait(watching) })
	watchers.Go(func() { defer end(); condemned = c.probe(watching) })
	select {
	case <-watching.Done():
	case <-drained:
	}
	end()
	watchers.Wait()

	if ctx.Err() == nil && running.ID.Alive() {
		c.updateRun(func(r *pb.ContainerRun) { r.Ready, r.Reason = false, printable(condemned) })
		c.complain(running.Terminate(ctx, gracePeriod(c.config.GetTemplate())))
	}
	if ctx.Err() != nil {
		return ""
	}
	ending, err := running.Reap(ctx)
	c.complain(errors.Join(err, c.output.EndRun()))
	return cmp.Or(condemned, ending)
}

func (c *container) record() *pb.ContainerRecord { return c.ledger.container(c.spec.GetName()) }

func (c *container) update(change func(*pb.ContainerRecord)) {
	c.ledger.updateContainer(c.spec.GetName(), change)
}

func (c *container) updateRun(change func(*pb.ContainerRun)) {
	c.update(func(r *pb.ContainerRecord) { change(r.GetRun()) })
}

func (c *container) complain(err error) {
	if err != nil {
		c.log.Error().Err(err).Send()
	}
}

// printable makes text that may come from a container fit for a status: short, and valid UTF-8.
func printable(text string) string {
	const limit = 500
	return strings.ToValidUTF8(text[:min(len(text), limit)], "?")
}
