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
	GetProject() string
}

// bodyOf returns an object's kind and what it holds. An object of no kind reads as an empty stage.
func bodyOf(object *pb.Object) (pb.Kind, body) {
	switch {
	case object.GetQuota() != nil:
		return pb.Kind_KIND_QUOTA, object.GetQuota()
	case object.GetStage() != nil:
		return pb.Kind_KIND_STAGE, object.GetStage()
	}
	return pb.Kind_KIND_UNSPECIFIED, object.GetStage()
}

// RefOf returns the kind, project and name of an object.
func RefOf(object *pb.Object) *pb.Ref {
	kind, b := bodyOf(object)
	return &pb.Ref{Kind: kind, Project: cmp.Or(b.GetProject(), DefaultProject), Name: b.GetName()}
}

// Same reports whether two objects are the same spec. Nil is the same only as nil.
func Same(a, b *pb.Object) bool {
	return bytes.Equal(canonical(withoutDefaultProject(a)), canonical(withoutDefaultProject(b)))
}

// SameIn reports whether two objects run the same in a location. Nil runs nothing.
func SameIn(a, b *pb.Object, location string) bool {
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
	if _, b := bodyOf(object); b.GetProject() != DefaultProject {
		return object
	}
	object = proto.CloneOf(object)
	_, b := bodyOf(object)
	b.ProtoReflect().Clear(b.ProtoReflect().Descriptor().Fields().ByName("project"))
	return object
}
