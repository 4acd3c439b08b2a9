// Package api serves a location's RPCs to its users, its hosts and global. It is
// internal to Atoll. Any member takes writes; what depends on the state of hosts
// is answered by the leader.
package api

import (
	"google.golang.org/grpc"

	"github.com/atoll-platform/atoll/location/directory"
	"github.com/atoll-platform/atoll/location/ledger"
	"github.com/atoll-platform/atoll/location/placement"
	"github.com/atoll-platform/atoll/location/records"
	"github.com/atoll-platform/atoll/location/replicaset"
	"github.com/atoll-platform/atoll/location/tracker"
	"github.com/atoll-platform/atoll/pkg/rpc"
	"github.com/atoll-platform/atoll/pkg/server"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// pageSize bounds every list's answer.
const pageSize = 2000

// Live is what only the leader has.
type Live struct {
	replicaset.View
	Placement *placement.Loop
	Tracker   *tracker.Tracker
	Logs
	// Over is closed when the term ends.
	Over <-chan struct{}
}

// An API is a location's services.
type API struct {
	pb.UnimplementedObjectServiceServer
	pb.UnimplementedLocationServiceServer
	pb.UnimplementedFleetServiceServer
	pb.UnimplementedCourierServiceServer
	pb.UnimplementedTrackerServiceServer

	name      string
	shell     *server.Shell
	tables    *records.Tables
	directory *directory.Directory
	ledger    *ledger.Ledger
	live      *server.Leading[Live]
}

// New returns the API of a location's shell.
func New(shell *server.Shell, tables *records.Tables, listings *directory.Directory, live *server.Leading[Live]) *API {
	return &API{name: string(shell.Scope()), shell: shell, tables: tables, directory: listings, ledger: ledger.New(shell, tables), live: live}
}

// Register adds the services to a server.
func (a *API) Register(registrar grpc.ServiceRegistrar) {
	pb.RegisterObjectServiceServer(registrar, a)
	pb.RegisterLocationServiceServer(registrar, a)
	pb.RegisterFleetServiceServer(registrar, a)
	pb.RegisterCourierServiceServer(registrar, a)
	pb.RegisterTrackerServiceServer(registrar, a)
}

// Rules says who may call each method.
func Rules() rpc.Rules {
	return server.ObjectRules().With(rpc.Rules{
		pb.LocationService_ListPods_FullMethodName:       rpc.Users,
		pb.LocationService_WatchPods_FullMethodName:      rpc.Users,
		pb.LocationService_ListEndpoints_FullMethodName:  rpc.Users,
		pb.LocationService_ListHosts_FullMethodName:      rpc.Users,
		pb.LocationService_ReadLogs_FullMethodName:       rpc.Users,
		pb.LocationService_Exec_FullMethodName:           rpc.Users,
		pb.LocationService_Download_FullMethodName:       rpc.Users,
		pb.LocationService_Upload_FullMethodName:         rpc.Users,
		pb.LocationService_ListVolumes_FullMethodName:    rpc.Users,
		pb.LocationService_ExportVolume_FullMethodName:   rpc.Users,
		pb.LocationService_ImportVolume_FullMethodName:   rpc.Users,
		pb.LocationService_ReleaseVolumes_FullMethodName: rpc.Users,
		pb.LocationService_ListRuns_FullMethodName:       rpc.Users,
		pb.LocationService_StartRun_FullMethodName:       rpc.Users,
		pb.LocationService_DrainHost_FullMethodName:      rpc.Users,
		pb.LocationService_Rebalance_FullMethodName:      rpc.Users,
		pb.LocationService_Explain_FullMethodName:        rpc.Users,
		pb.LocationService_GetCapacity_FullMethodName:    rpc.Users,
		pb.LocationService_Checkpoint_FullMethodName:     rpc.Users,
		pb.LocationService_GetCondition_FullMethodName:   rpc.Users,
		pb.LocationService_Resume_FullMethodName:         rpc.Users,
		pb.LocationService_RemoveHost_FullMethodName:     rpc.Users,
		pb.LocationService_CreateToken_FullMethodName:    rpc.Users,
		pb.FleetService_Join_FullMethodName:              rpc.TokenHolders,
		pb.FleetService_Renew_FullMethodName:             rpc.LapsedHosts,
		pb.FleetService_Session_FullMethodName:           rpc.Hosts,
		pb.FleetService_Answer_FullMethodName:            rpc.Hosts,
		pb.TrackerService_Announce_FullMethodName:        rpc.Hosts,
		pb.TrackerService_Locate_FullMethodName:          rpc.Hosts,
		pb.CourierService_Follow_FullMethodName:          rpc.GlobalServers,
		pb.CourierService_Import_FullMethodName:          rpc.GlobalServers,
		pb.CourierService_Vouch_FullMethodName:           rpc.GlobalServers,
		pb.CourierService_Recall_FullMethodName:          rpc.GlobalServers,
		pb.CourierService_Deliver_FullMethodName:         rpc.GlobalServers,
	})
}
