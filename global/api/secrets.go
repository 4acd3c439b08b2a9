package api

import (
	"maps"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/atoll-platform/atoll/global/ledger"
	"github.com/atoll-platform/atoll/global/records"
	"github.com/atoll-platform/atoll/pkg/keys"
	"github.com/atoll-platform/atoll/pkg/server"
	"github.com/atoll-platform/atoll/pkg/spec"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// meetSecrets pins a stage to the newest revision of each secret that it uses. A rollback keeps any revision that is in use.
func (p *proposal) meetSecrets(edit *pb.Edit) error {
	if stage := p.next.GetObject().GetStage(); stage != nil && server.BringsSpec(edit) {
		uses, pins := spec.SecretsIn(stage, p.next.GetLocations()...), []*pb.SecretPin(nil)
		for _, name := range uses.Names() {
			pin := records.PinOf(p.next, name)
			if edit.GetApply() != nil || pin.GetRevision() != records.PinOf(p.Rollout.GetTarget(), name).GetRevision() {
				newest := p.headOf(p.SecretRef(name))
				if err := p.checkSecret(name, newest.GetObject().GetSecret(), uses[name].Keys); err != nil && !p.continued {
					return err
				}
				number := newest.GetInfo().GetNumber()
				pin = &pb.SecretPin{Name: name, Revision: number, Tried: number, Keys: uses[name].Keys}
			}
			pins = append(pins, pin)
		}
		p.next.Secrets = pins
	}
	for _, pin := range p.next.GetSecrets() {
		if was := records.PinOf(p.Rollout.GetTarget(), pin.GetName()); was != nil && was.GetRevision() != pin.GetRevision() {
			p.plan.Secrets = append(p.plan.Secrets, pin.GetName())
		}
	}
	return nil
}

func (p *proposal) checkSecret(name string, secret *pb.Secret, used []string) error {
	if secret == nil {
		return status.Errorf(codes.FailedPrecondition, `%s uses secret %q, which does not exist; apply it too, or make it with "atoll secret set"`, keys.Describe(p.Ref), name)
	}
	if key := ledger.MissingKey(secret, used); key != "" {
		return status.Errorf(codes.FailedPrecondition, "%s uses key %q of secret %q, which has only %q", keys.Describe(p.Ref), key, name, slices.Sorted(maps.Keys(secret.GetSealed())))
	}
	return nil
}

// checkUsers names the stages that use a secret, and refuses to take from them what they use.
func (p *proposal) checkUsers() error {
	if p.Ref.GetKind() != pb.Kind_KIND_SECRET {
		return nil
	}
	for _, row := range p.api.tables.UsersOf(p.Ref) {
		stage, secret := row.Value.GetRef(), p.plan.GetAfter().GetSecret()
		pin := records.PinOf(p.headOf(stage), p.Ref.GetName())
		switch key := ledger.MissingKey(secret, pin.GetKeys()); {
		case pin == nil:
		case secret == nil:
			return status.Errorf(codes.FailedPrecondition, "%s is used by %s; change that first", keys.Describe(p.Ref), keys.Describe(stage))
		case key != "":
			return status.Errorf(codes.FailedPrecondition, "key %q of %s is used by %s; keep it, or change that first", key, keys.Describe(p.Ref), keys.Describe(stage))
		default:
			p.plan.UsedBy = append(p.plan.UsedBy, stage.GetName())
		}
	}
	return nil
}

// locationsOfSecret returns those that have, or have had, an override of it. A secret's values
// travel with the stages that use them; its own revisions go only where they may have an override to end.
func (p *proposal) locationsOfSecret() (names []string) {
	for _, name := range p.api.tables.RegisteredNames() {
		if p.Reports[name].GetSummary().GetOverride() != nil || slices.Contains(p.locationsBefore, name) {
			names = append(names, name)
		}
	}
	return names
}

// comparable returns an override as it compares with a spec at global. That of a
// secret is sealed again with global's key, and laid over the keys that it leaves alone.
func (p *proposal) comparable(override *pb.Override) *pb.Override {
	if override.GetObject().GetSecret() == nil {
		return override
	}
	secret, err := p.api.shell.Sealer.Secret(override.GetObject().GetSecret())
	if err != nil {
		return override // It then differs.
	}
	untouched := &pb.Secret{Name: secret.GetName(), Project: secret.GetProject(), Sealed: map[string]string{}}
	for key, value := range p.next.GetObject().GetSecret().GetSealed() {
		if secret.GetSealed()[key] == "" {
			secret.Sealed[key], untouched.Sealed[key] = value, value
		}
	}
	return &pb.Override{
		Info: override.GetInfo(), BaseId: override.GetBaseId(),
		Object: &pb.Object{Kind: &pb.Object_Secret{Secret: secret}}, WrittenOver: &pb.Object{Kind: &pb.Object_Secret{Secret: untouched}},
	}
}
