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
