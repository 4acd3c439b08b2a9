package server

import (
	"slices"
	"strings"

	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// PageSize returns how many records a list examines for one page: the number asked for, unless that is zero or over the limit.
// Filters apply afterwards, so that a page costs no more when few records match.
func PageSize(asked uint32, limit int) int {
	if asked == 0 || int64(asked) > int64(limit) {
		return limit
	}
	return int(asked)
}

// WantsName reports whether a list asks for an object of this name. With WantsState, it spares a search the making of most statuses.
func WantsName(request *pb.ListRequest, ref *pb.Ref) bool {
	return strings.Contains(ref.GetName(), request.GetNameContains())
}

// WantsState reports whether a list asks for an object in this state.
func WantsState(request *pb.ListRequest, state pb.StageState) bool {
	return len(request.GetStates()) == 0 || slices.Contains(request.GetStates(), state)
}
