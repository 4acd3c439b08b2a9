package api

import (
	"context"

	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// Announce implements TrackerService.
func (a *API) Announce(stream pb.TrackerService_AnnounceServer) error {
	live, caller, err := a.leaderFor(stream.Context())
	if err != nil {
		return err
	}
	return live.Tracker.Announce(caller.Name, stream)
}

// Locate implements TrackerService.
func (a *API) Locate(ctx context.Context, request *pb.LocateRequest) (*pb.LocateResponse, error) {
	live, caller, err := a.leaderFor(ctx)
	if err != nil {
		return nil, err
	}
	return live.Tracker.Locate(ctx, caller.Name, request)
}
