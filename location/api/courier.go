package api

import (
	"context"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/atoll-platform/atoll/location/directory"
	"github.com/atoll-platform/atoll/location/replicaset/planner"
	"github.com/atoll-platform/atoll/pkg/discovery"
	"github.com/atoll-platform/atoll/pkg/queue"
	"github.com/atoll-platform/atoll/pkg/rpc"
	"github.com/atoll-platform/atoll/pkg/store"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

const (
	// followHeartbeat is also how late global may be in seeing that a soak is over.
	followHeartbeat = 250 * time.Millisecond
	// summariesPerMessage keeps a message within its size limit even if every summary holds a large override.
	summariesPerMessage = 100
)

// Deliver implements CourierService.
func (a *API) Deliver(ctx context.Context, request *pb.DeliverRequest) (*pb.DeliverResponse, error) {
	response := &pb.DeliverResponse{}
	err := a.shell.Transact(ctx, func(change *store.Change) error {
		response.Refusals = make([]string, len(request.GetDeliveries()))
		for i, delivery := range request.GetDeliveries() {
			draft := a.ledger.Open(delivery.GetRef(), time.Now())
			if refusal := draft.Deliver(delivery); refusal != nil {
				response.Refusals[i] = refusal.Error()
			} else if err := draft.Save(change); err != nil {
				return err
			}
		}
		return nil
	})
	return response, err
}

// Follow implements CourierService.
func (a *API) Follow(_ *pb.FollowRequest, stream pb.CourierService_FollowServer) error {
	live, err := a.live.Current(stream.Context())
	if err != nil {
		return err
	}
	f := &follower{live: live, stream: stream, dirty: queue.New[string](), sent: map[string]*pb.Summary{}}
	defer f.dirty.Stop()
	defer live.Watch(f.dirty)()
	if err := f.sendChanges(); err != nil {
		return err
	}
	err = stream.Send(&pb.FollowResponse{InventoryComplete: true, Imports: a.imports(), PodRange: a.directory.Range.Prefix.String()})

	heartbeat := time.NewTicker(followHeartbeat)
	defer heartbeat.Stop()
	for err == nil {
		select {
		case <-f.dirty.Ready():
			err = f.sendChanges()
		case <-heartbeat.C:
			// Global takes a heartbeat to mean that it has heard everything up to now.
			if err = f.sendChanges(); err == nil {
				err = stream.Send(&pb.FollowResponse{})
			}
		case <-live.Over:
			err = rpc.NotLeader("")
		case <-stream.Context().Done():
			err = stream.Context().Err()
		}
	}
	return err
}

type follower struct {
	live   *Live
	stream pb.CourierService_FollowServer
	dirty  *queue.Queue[string]
	sent   map[string]*pb.Summary
}

func (f *follower) sendChanges() error {
	for keys := range slices.Chunk(f.dirty.Take(math.MaxInt), summariesPerMessage) {
		var changed []*pb.Summary
		for _, key := range keys {
			if summary := f.summarize(key); summary != nil && !proto.Equal(summary, f.sent[key]) {
				f.sent[key] = summary
				changed = append(changed, summary)
			}
		}
		if len(changed) == 0 {
			continue
		}
		if err := f.stream.Send(&pb.FollowResponse{Summaries: changed}); err != nil {
			return err
		}
	}
	return nil
}

func (f *follower) summarize(key string) *pb.Summary {
	row := f.live.Tables.Objects.Get(key)
	if !row.Exists() {
		return nil
	}
	snapshot, _ := f.live.Snapshot(row, time.Now())
	if wait := snapshot.Recheck(); wait > 0 {
		f.dirty.MarkAfter(key, wait)
	}
	var exporting []*pb.PodListing
	for _, pod := range snapshot.Pods {
		if slices.ContainsFunc(pod.GetStatus().GetAddress().GetPorts(), (*pb.PodPort).GetExport) {
			exporting = append(exporting, directory.Pod(f.live.Tables, pod.Pod))
		}
	}
	base := row.Value.GetBase()
	return &pb.Summary{
		Ref:             row.Value.GetRef(),
		Revision:        base.GetInfo().GetNumber(),
		RevisionId:      base.GetInfo().GetId(),
		Outcome:         base.GetOutcome(),
		Attempt:         base.GetAttempt(),
		Deleted:         base.GetDeleted(),
		RevertedTo:      base.GetRevertedTo().GetInfo().GetNumber(),
		Override:        row.Value.GetOverride(),
		LastEnd:         row.Value.GetLastEnd(),
		EndedOverrideBy: row.Value.GetEnded().GetByRevision(),
		Health:          planner.Assess(snapshot),
		Prelude:         planner.AssessPrelude(snapshot, row.Value.GetPrelude()),
		Exported:        discovery.Exported(exporting),
	}
}
