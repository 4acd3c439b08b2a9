// Package api serves global's RPCs to its users. It is internal to Atoll. Any
// member takes writes; what depends on contact with the locations is answered by the leader.
package api

import (
	"google.golang.org/grpc"

	"github.com/atoll-platform/atoll/global/ledger"
	"github.com/atoll-platform/atoll/global/records"
	"github.com/atoll-platform/atoll/pkg/rpc"
	"github.com/atoll-platform/atoll/pkg/server"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// An API is global's two services.
type API struct {
	pb.UnimplementedObjectServiceServer
	pb.UnimplementedGlobalServiceServer

	shell  *server.Shell
	tables *records.Tables
	ledger *ledger.Ledger
	live   *server.Leading[Live]
}

// New returns the API of global's shell.
func New(shell *server.Shell, tables *records.Tables, revisions *ledger.Ledger, live *server.Leading[Live]) *API {
	return &API{shell: shell, tables: tables, ledger: revisions, live: live}
}

// Register adds the services to a server.
func (a *API) Register(registrar grpc.ServiceRegistrar) {
	pb.RegisterObjectServiceServer(registrar, a)
	pb.RegisterGlobalServiceServer(registrar, a)
}

// Rules says who may call each method.
func Rules() rpc.Rules {
	return server.ObjectRules().With(rpc.Rules{
		pb.GlobalService_Steer_FullMethodName:          rpc.Users,
		pb.GlobalService_AddLocation_FullMethodName:    rpc.Users,
		pb.GlobalService_RemoveLocation_FullMethodName: rpc.Users,
		pb.GlobalService_ListLocations_FullMethodName:  rpc.Users,
		pb.GlobalService_Recover_FullMethodName:        rpc.Users,
		pb.GlobalService_GetQuotaUse_FullMethodName:    rpc.Users,
	})
}
