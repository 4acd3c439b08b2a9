//go:build linux

package agent

import (
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/atoll-platform/atoll/pkg/pki"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// revoked returns the set that the location's revocations go into.
func (a *agent) revoked() *pki.Revocations {
	if a.Trust == nil {
		return nil
	}
	return a.Trust.Revoked()
}

func (a *agent) takeRevocations(news *pb.Revocations) {
	if err := a.revoked().Add(news.GetRevocations()...); err != nil {
		a.Log.Error().Err(err).Msg("ignoring revocations")
	}
}

func (a *agent) vitals() *pb.Vitals {
	vitals := &pb.Vitals{Clock: timestamppb.Now()}
	if a.Trust != nil {
		vitals.CertificateExpires = timestamppb.New(a.Trust.Current().Expires())
	}
	return vitals
}
