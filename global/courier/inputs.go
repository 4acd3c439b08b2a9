package courier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/atoll-platform/atoll/pkg/keys"
	"github.com/atoll-platform/atoll/pkg/pki"
	"github.com/atoll-platform/atoll/pkg/spec"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// packInputs returns the secrets and data that a delivery's stage uses in this location, and no others. Secrets are sealed for it.
func (c *courier) packInputs(ctx context.Context, delivery *pb.Delivery) (carried []*pb.CarriedInput, _ error) {
	revision, err := pki.DecodeRevision(cmp.Or(delivery.GetPrelude(), delivery.GetRevertTo(), delivery.GetRevision()))
	if err != nil || !slices.Contains(revision.GetLocations(), c.name) {
		return nil, err
	}
	for _, input := range spec.InputsIn(revision.GetObject().GetStage(), c.name) {
		key := keys.Object(spec.Beside(delivery.GetRef(), input))
		stored, content, err := c.revision(ctx, key, spec.Find(revision.GetInputs(), input).GetRevision())
		if errors.Is(err, errNoContent) { // It is too old to have been kept.
			stored, content, err = c.revision(ctx, key, c.tables.Rollouts.Get(key).Value.GetTarget().GetInfo().GetNumber())
		}
		if err != nil && !errors.Is(err, errNoContent) {
			return nil, err
		}
		if content == nil {
			c.log.Error().Str("key", key).Msg("its content is lost; the location keeps any that it has")
			continue
		}
		packed := &pb.CarriedInput{Kind: input.GetKind(), Name: input.GetName(), Revision: stored.GetInfo().GetNumber(), Signed: stored.GetSigned()}
		if secret := content.GetSecret(); secret != nil {
			if packed.Secret, err = c.shell.Sealer.SecretFor(pki.Scope(c.name), secret); err != nil {
				return nil, fmt.Errorf("secret %s: %w", input.GetName(), err)
			}
		}
		carried = append(carried, packed)
	}
	return carried, nil
}
