package ledger

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/atoll-platform/atoll/global/records"
	"github.com/atoll-platform/atoll/pkg/spec"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// secretsAfterRollback returns the pins of a rollback to an old revision.
//
// A person who rolls the code back keeps the values that are in use, since the old ones may have been retired. Global
// itself goes back to the old ones. If it was a new value that failed, that counts as tried, and is not released again.
func (d *Draft) secretsAfterRollback(old *pb.Revision, automatic bool) (pins []*pb.SecretPin) {
	head := d.Rollout.GetTarget()
	for _, pin := range old.GetSecrets() {
		pin, now := proto.CloneOf(pin), records.PinOf(head, pin.GetName())
		lost := func(key string) bool { return !slices.Contains(now.GetKeys(), key) }
		switch {
		case now == nil:
		case !automatic && !slices.ContainsFunc(pin.GetKeys(), lost):
			pin.Revision, pin.Tried = now.GetRevision(), now.GetTried()
		case head.GetInfo().GetCause() == pb.Cause_CAUSE_SECRET:
			pin.Tried = now.GetTried()
		}
		pins = append(pins, pin)
	}
	return pins
}

// MissingKey returns one of the keys that a secret lacks, or "".
func MissingKey(secret *pb.Secret, keys []string) string {
	for _, key := range keys {
		if secret.GetSealed()[key] == "" {
			return key
		}
	}
	return ""
}

// SecretRef names a secret of the draft's project.
func (d *Draft) SecretRef(name string) *pb.Ref {
	return spec.RefIn(pb.Kind_KIND_SECRET, d.Ref.GetProject(), name)
}
