package ledger

import (
	"context"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/atoll-platform/atoll/pkg/keys"
	"github.com/atoll-platform/atoll/pkg/quota"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// A meter remembers what each stage's newest revision requests, so that a check of quota
// reads only the revisions that are new to it. It holds only stages that were asked about.
type meter struct {
	mu       sync.Mutex
	readings map[string]reading // by keys.Object
}

type reading struct {
	revisionID string
	use        quota.Use
}

// Use adds up what the newest specs of a project's stages request, leaving out those whose keys are in except.
func (l *Ledger) Use(ctx context.Context, project string, except map[string]bool) (quota.Use, error) {
	total := quota.Use{}
	for _, row := range l.tables.Rollouts.List(keys.Project(pb.Kind_KIND_STAGE, project)) {
		if except[row.Key] {
			continue
		}
		use, err := l.useOf(ctx, row.Key, row.Value.GetTarget())
		if err != nil && status.Code(err) != codes.DataLoss { // A damaged stage counts for nothing, or it would block the whole project.
			return nil, err
		}
		total.Add(use)
	}
	return total, nil
}

func (l *Ledger) useOf(ctx context.Context, key string, head *pb.Revision) (quota.Use, error) {
	l.meter.mu.Lock()
	known := l.meter.readings[key]
	l.meter.mu.Unlock()
	if known.revisionID == head.GetInfo().GetId() {
		return known.use, nil
	}
	revision, err := l.Revision(ctx, head.GetRef(), head.GetInfo().GetNumber())
	if err != nil {
		return nil, err
	}
	use := quota.UseOf(revision.GetObject().GetStage(), revision.GetLocations())
	l.meter.mu.Lock()
	defer l.meter.mu.Unlock()
	l.meter.readings[key] = reading{revisionID: head.GetInfo().GetId(), use: use}
	return use, nil
}
