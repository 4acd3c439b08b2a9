package api

import (
	"github.com/atoll-platform/atoll/location/ledger"
	"github.com/atoll-platform/atoll/pkg/keys"
	"github.com/atoll-platform/atoll/pkg/server"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// stageKey returns the key of a stage of which the location has anything: a spec, a before job or a pod.
func (a *API) stageKey(project, name string) (string, error) {
	key := keys.Stage(project, name)
	if object := a.tables.Objects.Get(key).Value; ledger.Deleted(object) && object.GetPrelude() == nil && len(a.tables.PodsByStage.Get(key)) == 0 {
		return "", server.NotFound(&pb.Ref{Kind: pb.Kind_KIND_STAGE, Project: project, Name: name})
	}
	return key, nil
}
