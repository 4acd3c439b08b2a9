package api

import (
	"context"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/atoll-platform/atoll/pkg/rpc"
	"github.com/atoll-platform/atoll/pkg/store"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// ListHosts implements LocationService.
func (a *API) ListHosts(ctx context.Context, request *pb.ListHostsRequest) (*pb.ListHostsResponse, error) {
	live, err := a.live.Current(ctx)
	if err != nil {
		return nil, err
	}
	rows := a.tables.Hosts.Page("", request.GetPageToken(), pageSize)
	response := &pb.ListHostsResponse{NextPageToken: store.NextPage(rows, pageSize)}
	for _, row := range rows {
		offer := row.Value.GetOffer()
		lastSeen, orphans := live.Fleet.Heard(row.Key)
		info := &pb.HostInfo{
			Name:      row.Key,
			Location:  a.name,
			State:     live.Fleet.State(row.Key),
			Address:   offer.GetAddress(),
			Runtimes:  offer.GetRuntimes(),
			Capacity:  offer.GetCapacity(),
			Requested: &pb.Capacity{},
			Orphans:   orphans,
			Version:   offer.GetVersion(),
		}
		if !lastSeen.IsZero() {
			info.LastSeen = timestamppb.New(lastSeen)
		}
		for _, pod := range a.tables.PodsByHost.Get(row.Key) {
			info.Pods++
			info.Requested.CpuMillis += pod.Value.GetRequests().GetCpuMillis()
			info.Requested.MemoryBytes += pod.Value.GetRequests().GetMemoryBytes()
		}
		response.Hosts = append(response.Hosts, info)
	}
	return response, nil
}

// Session implements FleetService.
func (a *API) Session(stream pb.FleetService_SessionServer) error {
	live, caller, err := a.leaderFor(stream.Context())
	if err != nil {
		return err
	}
	return live.Fleet.Serve(caller, stream)
}

// SendLogs implements FleetService.
func (a *API) SendLogs(stream pb.FleetService_SendLogsServer) error {
	live, caller, err := a.leaderFor(stream.Context())
	if err != nil {
		return err
	}
	return live.Fleet.SendLogs(caller, stream)
}

func (a *API) leaderFor(ctx context.Context) (*Live, rpc.Caller, error) {
	caller, err := rpc.CallerOf(ctx)
	if err != nil {
		return nil, caller, err
	}
	live, err := a.live.Get()
	return live, caller, err
}
