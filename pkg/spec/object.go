// Package spec says what a spec means: whether it is valid, what it runs in a
// location, and how it differs from another. It is internal to Atoll.
//
// Planners import it, so it must not touch files, the clock or the network.
// No function changes its arguments.
package spec

import (
	"bytes"
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// DefaultProject holds every object that names no project.
const DefaultProject = "default"

// A body is the message of an object's kind.
type body interface {
	proto.Message
	GetName() string
}

// bodyOf returns an object's kind and what it holds. An object of no kind reads as an empty stage.
func bodyOf(object *pb.Object) (pb.Kind, body) {
	switch kind := object.GetKind().(type) {
	case *pb.Object_Stage:
		return pb.Kind_KIND_STAGE, kind.Stage
	case *pb.Object_Quota:
		return pb.Kind_KIND_QUOTA, kind.Quota
	case *pb.Object_Secret:
		return pb.Kind_KIND_SECRET, kind.Secret
	case *pb.Object_Data:
		return pb.Kind_KIND_DATA, kind.Data
	case *pb.Object_Custom:
		return pb.Kind_KIND_CUSTOM, kind.Custom
	case *pb.Object_CustomKind:
		return pb.Kind_KIND_CUSTOM_KIND, kind.CustomKind
	case *pb.Object_KindPolicy:
		return pb.Kind_KIND_KIND_POLICY, kind.KindPolicy
	case *pb.Object_User:
		return pb.Kind_KIND_USER, kind.User
	case *pb.Object_Group:
		return pb.Kind_KIND_GROUP, kind.Group
	case *pb.Object_Project:
		return pb.Kind_KIND_PROJECT, kind.Project
	case *pb.Object_IdentityProvider:
		return pb.Kind_KIND_IDENTITY_PROVIDER, kind.IdentityProvider
	case *pb.Object_TierPolicy:
		return pb.Kind_KIND_TIER_POLICY, kind.TierPolicy
	}
	return pb.Kind_KIND_UNSPECIFIED, object.GetStage()
}

// RefOf returns the kind, project and name of an object.
func RefOf(object *pb.Object) *pb.Ref {
	kind, b := bodyOf(object)
	ref := RefIn(kind, cmp.Or(projectOf(b), DefaultProject), b.GetName())
	ref.CustomKind = object.GetCustom().GetKind()
	return ref
}

// RefIn names an object, and leaves the project out if its kind belongs to none.
func RefIn(kind pb.Kind, project, name string) *pb.Ref {
	if !InProject(kind) {
		project = ""
	}
	return &pb.Ref{Kind: kind, Project: project, Name: name}
}

// InProject reports whether objects of a kind belong to projects.
func InProject(kind pb.Kind) bool {
	return kind == pb.Kind_KIND_STAGE || kind == pb.Kind_KIND_QUOTA || kind == pb.Kind_KIND_CUSTOM || IsInput(kind)
}

// GoesEverywhere reports whether every location gets the objects of a kind.
func GoesEverywhere(kind pb.Kind) bool {
	return kind != pb.Kind_KIND_STAGE && !IsInput(kind)
}

// Labels returns those of a stage or a custom object.
func Labels(object *pb.Object) map[string]string {
	if custom := object.GetCustom(); custom != nil {
		return custom.GetLabels()
	}
	return object.GetStage().GetLabels()
}

// projectOf returns the project as it is written.
func projectOf(b body) string {
	if placed, ok := b.(interface{ GetProject() string }); ok {
		return placed.GetProject()
	}
	return ""
}

// Same reports whether two objects are the same spec. Nil is the same only as nil.
func Same(a, b *pb.Object) bool {
	return bytes.Equal(canonical(withoutDefaultProject(a)), canonical(withoutDefaultProject(b)))
}

// SameIn reports whether two objects run the same in a location. Nil runs nothing.
func SameIn(a, b *pb.Object, location string) bool {
	if a.GetStage() == nil && b.GetStage() == nil {
		return Same(a, b)
	}
	return slices.EqualFunc(Resolve(a.GetStage(), location), Resolve(b.GetStage(), location), func(a, b *pb.Unit) bool {
		return proto.Equal(ReplicaSet(a), ReplicaSet(b))
	})
}

// Includes reports whether every change from before to fix is also present in next.
func Includes(before, fix, next *pb.Object) bool {
	fixed := map[Path]bool{}
	for _, change := range DiffObjects(before, fix) {
		fixed[change.Path] = true
	}
	return !slices.ContainsFunc(DiffObjects(fix, next), func(change Change) bool { return fixed[change.Path] })
}

func withoutDefaultProject(object *pb.Object) *pb.Object {
	if _, b := bodyOf(object); projectOf(b) != DefaultProject {
		return object
	}
	object = proto.CloneOf(object)
	_, b := bodyOf(object)
	b.ProtoReflect().Clear(b.ProtoReflect().Descriptor().Fields().ByName("project"))
	return object
}

// FromPipeline reports whether a write is from CI or from a sync, and so must not undo a person's fix unseen.
func FromPipeline(origin *pb.Origin) bool {
	return origin.GetSource() == pb.Source_SOURCE_CI || origin.GetSource() == pb.Source_SOURCE_SYNC
}

// WriteOrder puts stages and custom objects after all that they may need: secrets, data, grants and kinds.
func WriteOrder(a, b *pb.Ref) int {
	rank := map[pb.Kind]int{pb.Kind_KIND_CUSTOM_KIND: -1, pb.Kind_KIND_CUSTOM: 1, pb.Kind_KIND_STAGE: 2}
	return cmp.Compare(rank[a.GetKind()], rank[b.GetKind()])
}
