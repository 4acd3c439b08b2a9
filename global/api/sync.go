package api

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/atoll-platform/atoll/pkg/server"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// ListSynced implements ObjectService.
func (a *API) ListSynced(ctx context.Context, request *pb.ListSyncedRequest) (*pb.ListSyncedResponse, error) {
	return server.ListSynced(ctx, a.shell, a.tables.Synced, request)
}

func (p *proposal) meetSync(edit *pb.Edit) error {
	synced, err := server.MeetSync(p.Rollout.GetSynced(), edit, p.options, p.plan, p.plan.GetBefore() == nil)
	if err == nil && !proto.Equal(synced, p.Rollout.GetSynced()) {
		p.Rollout = proto.CloneOf(p.Rollout)
		p.Rollout.Synced = synced
	}
	return err
}
