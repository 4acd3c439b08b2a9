package ledger

import (
	"testing"

	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

func TestASecretCountsAsTriedOnlyIfTheRollbackUndoesNothingElse(t *testing.T) {
	revision := func(unit string, secret uint64) *pb.Revision {
		return &pb.Revision{
			Info:   &pb.RevisionInfo{Cause: pb.Cause_CAUSE_SECRET},
			Object: &pb.Object{Kind: &pb.Object_Stage{Stage: &pb.Stage{Units: []*pb.Unit{{Name: unit}}}}},
			Inputs: []*pb.Input{{Kind: pb.Kind_KIND_SECRET, Name: "db", Revision: secret, Tried: secret}},
		}
	}
	for unit, tried := range map[string]uint64{"same": 2, "changed": 1} {
		got := inputsAfterRollback(revision(unit, 2), revision("same", 1), true)[0]
		if got.GetRevision() != 1 || got.GetTried() != tried {
			t.Errorf("with the %s spec, the rollback has %v", unit, got)
		}
	}
}
