package ledger

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/atoll-platform/atoll/pkg/keys"
	"github.com/atoll-platform/atoll/pkg/spec"
	"github.com/atoll-platform/atoll/pkg/store"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// takeSecrets keeps what came with a revision. A held stage takes them too: its override is of the spec, not of the values.
func (d *Draft) takeSecrets(delivered []*pb.CarriedSecret) {
	for _, carried := range delivered {
		has := carriedSecret(d.Object.GetSecrets(), carried.GetSecret().GetName())
		if !proto.Equal(has, carried) {
			d.Object.Secrets = append(slices.DeleteFunc(d.Object.Secrets, func(c *pb.CarriedSecret) bool { return c == has }), carried)
			d.rederive = true
		}
	}
}

func carriedSecret(carried []*pb.CarriedSecret, name string) *pb.CarriedSecret {
	for _, c := range carried {
		if c.GetSecret().GetName() == name {
			return c
		}
	}
	return nil
}

// keepSecretsOf notes the secrets of the spec in force, and lets go of any that neither it nor the base uses.
func (d *Draft) keepSecretsOf(inForce *pb.Object) error {
	d.Object.SecretsUsed = spec.SecretsIn(inForce.GetStage(), d.ledger.location).Names()
	if len(d.Object.GetSecrets()) == 0 {
		return nil
	}
	base, err := BaseContent(cmp.Or(d.Object.GetBase().GetRevertedTo(), d.Object.GetBase()))
	needed := append(spec.SecretsIn(base.GetStage(), d.ledger.location).Names(), d.Object.GetSecretsUsed()...)
	d.Object.Secrets = slices.DeleteFunc(d.Object.Secrets, func(c *pb.CarriedSecret) bool { return !slices.Contains(needed, c.GetSecret().GetName()) })
	return err
}

// A vault gives stages the values of their secrets, as they will be once some drafts are saved.
type vault struct {
	ledger *Ledger
	drafts []*Draft
	byKey  map[string]*Draft
}

func (l *Ledger) vault(drafts []*Draft) vault {
	v := vault{ledger: l, drafts: drafts, byKey: map[string]*Draft{}}
	for _, d := range drafts {
		v.byKey[d.row.Key] = d
	}
	return v
}

// users returns a draft of each stage that uses a secret.
func (v vault) users(secret *Draft) (stages []*Draft) {
	for _, row := range v.ledger.tables.UsersOf(secret.Object.GetRef()) {
		stages = append(stages, cmp.Or(v.byKey[row.Key], v.ledger.Open(row.Value.GetRef(), secret.now)))
	}
	return stages
}

// withUsers returns the drafts, and one for each further stage whose values they change. It reads
// the project's guard before it looks for those, and a stage that takes a value touches that guard.
func (v vault) withUsers(change *store.Change) []*Draft {
	all, guards := slices.Clone(v.drafts), v.ledger.tables.SecretGuards
	for _, d := range v.drafts {
		if d.Object.GetRef().GetKind() != pb.Kind_KIND_SECRET || !d.Changed() {
			continue
		}
		guards.Expect(change, guards.Get(d.Object.GetRef().GetProject()).Discarding())
		for _, stage := range v.users(d) {
			if stage.rederive = true; v.byKey[stage.row.Key] == nil {
				v.byKey[stage.row.Key], all = stage, append(all, stage)
			}
		}
	}
	return all
}

// fill returns a template with the values that its pods are to get.
func (v vault) fill(change *store.Change, template *pb.PodTemplate, stage *pb.Ref, carried []*pb.CarriedSecret) *pb.PodTemplate {
	tables := v.ledger.tables
	return spec.WithSecrets(template, func(name string) map[string]string {
		row := tables.Objects.Get(keys.Object(spec.RefIn(pb.Kind_KIND_SECRET, stage.GetProject(), name))).Discarding()
		tables.Objects.Expect(change, row)
		tables.SecretGuards.Put(change, stage.GetProject(), &pb.SecretGuard{})
		if d := v.byKey[row.Key]; d != nil {
			row.Value = d.Object
		}
		return valuesOf(row.Value, carriedSecret(carried, name))
	})
}

// valuesOf lays a secret's override over what came with a stage.
//
// The revision that ends an override arrives at once, and the stage's turn may come much later.
// Until then the stage keeps the fix, and does not fall back to the value that had to be fixed.
func valuesOf(secret *pb.LocalObject, carried *pb.CarriedSecret) map[string]string {
	values, fix := map[string]string{}, secret.GetOverride()
	if ended := secret.GetEnded(); fix == nil && carried.GetRevision() < ended.GetByRevision() && !secret.GetBase().GetDeleted() {
		fix = ended.GetOverride()
	}
	maps.Copy(values, carried.GetSecret().GetSealed())
	maps.Copy(values, fix.GetObject().GetSecret().GetSealed())
	return values
}

// CheckSecrets returns what pods would lack after one of some drafts: a stage's own, or those of the stages that use a secret.
func (l *Ledger) CheckSecrets(d *Draft, all []*Draft) error {
	v, stages := l.vault(all), []*Draft{d}
	if d.Object.GetRef().GetKind() == pb.Kind_KIND_SECRET {
		stages = v.users(d)
	}
	for _, stage := range stages {
		content, err := Content(InForce(stage.Object))
		if err != nil {
			return err
		}
		for _, unit := range spec.Resolve(content.GetStage(), l.location) {
			template := v.fill(&store.Change{}, spec.Template(unit), stage.Object.GetRef(), stage.Object.GetSecrets())
			uses := spec.SecretsOf(template)
			if stage != d { // What else it lacks must not stand in the way of mending this.
				maps.DeleteFunc(uses, func(name string, _ spec.SecretUse) bool { return name != d.Object.GetRef().GetName() })
			}
			if err := spec.Lacking(uses, template.GetSealedSecrets()); err != nil {
				return fmt.Errorf("%s: %w", keys.Describe(stage.Object.GetRef()), err)
			}
		}
	}
	return nil
}
