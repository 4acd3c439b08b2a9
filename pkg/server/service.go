package server

import (
	"google.golang.org/grpc"

	"github.com/atoll-platform/atoll/pkg/rpc"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// storeService implements StoreService.
type storeService struct {
	pb.UnsafeStoreServiceServer
	*Shell
}

// Complete adds to a layer's API what the shell itself serves.
func (s *Shell) Complete(layer Layer) Layer {
	s.migrations = layer.Migrations
	register := layer.Register
	layer.Register = func(api grpc.ServiceRegistrar) {
		register(api)
		pb.RegisterStoreServiceServer(api, storeService{Shell: s})
		pb.RegisterCertificateServiceServer(api, certificateService{Shell: s})
	}
	layer.Rules = rpc.Rules{
		pb.StoreService_Backup_FullMethodName:         rpc.Users,
		pb.StoreService_ListMembers_FullMethodName:    rpc.Users,
		pb.StoreService_AddMember_FullMethodName:      rpc.Users,
		pb.StoreService_RemoveMember_FullMethodName:   rpc.Users,
		pb.StoreService_Finalize_FullMethodName:       rpc.Users,
		pb.StoreService_WatchAddresses_FullMethodName: rpc.Dialers,
		pb.StoreService_AdmitMember_FullMethodName:    rpc.Members,
		pb.StoreService_DescribeMember_FullMethodName: rpc.Members,

		pb.CertificateService_RenewUser_FullMethodName:        rpc.Users,
		pb.CertificateService_Revoke_FullMethodName:           rpc.Users,
		pb.CertificateService_ListRevocations_FullMethodName:  rpc.Users,
		pb.CertificateService_ShareRevocations_FullMethodName: rpc.GlobalServers,
	}.With(layer.Rules)
	return layer
}
