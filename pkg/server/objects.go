package server

import (
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/atoll-platform/atoll/pkg/keys"
	"github.com/atoll-platform/atoll/pkg/rpc"
	"github.com/atoll-platform/atoll/pkg/spec"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// maxEditBytes bounds the specs of one request, which are committed as one transaction.
const maxEditBytes = 4 << 20

// ObjectRules returns the rules of ObjectService, which both layers serve.
func ObjectRules() rpc.Rules {
	return rpc.Rules{
		pb.ObjectService_Plan_FullMethodName:          rpc.Users,
		pb.ObjectService_Write_FullMethodName:         rpc.Users,
		pb.ObjectService_Get_FullMethodName:           rpc.Users,
		pb.ObjectService_List_FullMethodName:          rpc.Users,
		pb.ObjectService_Watch_FullMethodName:         rpc.Users,
		pb.ObjectService_GetStatus_FullMethodName:     rpc.Users,
		pb.ObjectService_History_FullMethodName:       rpc.Users,
		pb.ObjectService_ListEvents_FullMethodName:    rpc.Users,
		pb.ObjectService_ListOverrides_FullMethodName: rpc.Users,
	}
}

// CheckEdits makes the checks of Plan and Write that need no store.
func CheckEdits(edits []*pb.Edit, options *pb.WriteOptions) error {
	seen, size := map[string]bool{}, 0
	for _, edit := range edits {
		key, name := keys.Object(edit.GetRef()), keys.Describe(edit.GetRef())
		if seen[key] {
			return status.Errorf(codes.InvalidArgument, "%s is in the request twice", name)
		}
		seen[key] = true
		if size += proto.Size(edit); size > maxEditBytes {
			return status.Errorf(codes.InvalidArgument, "the request is over %d MiB; send its objects in several", maxEditBytes>>20)
		}
		object := edit.GetApply()
		if object == nil {
			continue
		}
		err := spec.CheckVocabulary(object, options.GetVocabulary())
		if err == nil {
			err = spec.Validate(object)
		}
		if err != nil {
			return status.Errorf(codes.InvalidArgument, "%s: %v", name, err)
		}
		if keys.Object(spec.RefOf(object)) != key {
			return status.Errorf(codes.InvalidArgument, "the edit of %s holds the spec of %s", name, keys.Describe(spec.RefOf(object)))
		}
	}
	return nil
}

// CheckPreconditions refuses an edit that was made against another revision or version than the present one.
func CheckPreconditions(edit *pb.Edit, revision, version uint64) error {
	name := keys.Describe(edit.GetRef())
	if edit.IfRevision != nil && edit.GetIfRevision() != revision {
		return status.Errorf(codes.Aborted, "%s is at revision %d, not %d; look at what changed, then try again", name, revision, edit.GetIfRevision())
	}
	if edit.IfVersion != nil && edit.GetIfVersion() != version {
		return status.Errorf(codes.Aborted, "%s has changed since it was read; look at what changed, then try again", name)
	}
	return nil
}

// OriginOf returns the origin to record. A write that does not say it is from CI is a person's.
func OriginOf(options *pb.WriteOptions) *pb.Origin {
	origin := &pb.Origin{}
	proto.Merge(origin, options.GetOrigin())
	if origin.GetSource() != pb.Source_SOURCE_CI {
		origin.Source = pb.Source_SOURCE_MANUAL
	}
	return origin
}

// UnitsToRestart returns the units that a restart selects, out of those that there are.
func UnitsToRestart(edit *pb.Edit, units []string) ([]string, error) {
	unit := edit.GetRestart().GetUnit()
	if unit == "" {
		return units, nil
	}
	if !slices.Contains(units, unit) {
		return nil, status.Errorf(codes.NotFound, "%s has no unit %q; it has %q", keys.Describe(edit.GetRef()), unit, units)
	}
	return []string{unit}, nil
}

// Selects reports whether a request for overrides covers an object.
func Selects(request *pb.ListOverridesRequest, ref *pb.Ref) bool {
	return (request.GetProject() == "" || request.GetProject() == ref.GetProject()) &&
		(request.GetName() == "" || request.GetName() == ref.GetName())
}

// HistoryEntry describes a revision.
func HistoryEntry(info *pb.RevisionInfo, outcome pb.Outcome) *pb.HistoryEntry {
	return &pb.HistoryEntry{
		Revision:  info.GetNumber(),
		Id:        info.GetId(),
		Cause:     info.GetCause(),
		Outcome:   outcome,
		Author:    info.GetAuthor(),
		Origin:    info.GetOrigin(),
		Time:      info.GetTime(),
		Reason:    info.GetReason(),
		ReturnsTo: info.GetReturnsTo(),
	}
}

// NotFound is the error for an object that does not exist.
func NotFound(ref *pb.Ref) error {
	return status.Errorf(codes.NotFound, "there is no %s", keys.Describe(ref))
}
