package courier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/atoll-platform/atoll/global/records"
	"github.com/atoll-platform/atoll/pkg/keys"
	"github.com/atoll-platform/atoll/pkg/pki"
	"github.com/atoll-platform/atoll/pkg/spec"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// packSecrets returns the secrets that a delivery's stage uses in this location, and no others, sealed for it.
func (c *courier) packSecrets(ctx context.Context, delivery *pb.Delivery) (carried []*pb.CarriedSecret, _ error) {
	revision, err := pki.DecodeRevision(cmp.Or(delivery.GetPrelude(), delivery.GetRevertTo(), delivery.GetRevision()))
	if err != nil || !slices.Contains(revision.GetLocations(), c.name) {
		return nil, err
	}
	for _, name := range spec.SecretsIn(revision.GetObject().GetStage(), c.name).Names() {
		key := keys.Object(spec.RefIn(pb.Kind_KIND_SECRET, delivery.GetRef().GetProject(), name))
		stored, content, err := c.revision(ctx, key, records.PinOf(revision, name).GetRevision())
		if errors.Is(err, errNoContent) { // It is too old to have been kept.
			stored, content, err = c.revision(ctx, key, c.tables.Rollouts.Get(key).Value.GetTarget().GetInfo().GetNumber())
		}
		if err != nil && !errors.Is(err, errNoContent) {
			return nil, err
		}
		if content == nil {
			c.log.Error().Str("key", key).Msg("a secret is lost; the location keeps any value that it has")
			continue
		}
		secret, err := c.shell.Sealer.SecretFor(pki.Scope(c.name), content.GetSecret())
		if err != nil {
			return nil, fmt.Errorf("secret %s: %w", name, err)
		}
		carried = append(carried, &pb.CarriedSecret{Revision: stored.GetInfo().GetNumber(), Secret: secret, Signed: stored.GetSigned()})
	}
	return carried, nil
}
