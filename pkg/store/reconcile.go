package store

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/atoll-platform/atoll/pkg/queue"
)

// reconcileBatch is how many keys share a commit.
const reconcileBatch = 256

// Reconcile is a controller's loop. Until ctx ends it takes dirty keys, asks plan
// for the changes that each needs, and commits them together. A key whose plan
// or commit fails is marked again; one whose records changed is marked by the
// controller's subscriptions.
func (w Writer) Reconcile(ctx context.Context, dirty *queue.Queue[string], plan func(key string) ([]*Change, error)) error {
	return dirty.Run(ctx, reconcileBatch, func(keys []string) {
		var changes []*Change
		ends := make([]int, len(keys))
		failures := make([]error, len(keys))
		for i, key := range keys {
			planned, err := confined(plan, key)
			if failures[i] = err; err == nil {
				changes = append(changes, planned...)
			}
			ends[i] = len(changes)
		}
		results, start := w.CommitEach(ctx, changes), 0
		for i, key := range keys {
			err := errors.Join(failures[i], Worst(results[start:ends[i]]))
			if err != nil && !errors.Is(err, ErrConflict) && ctx.Err() == nil {
				w.store.log.Error().Err(err).Str("key", key).Msg("a controller's pass failed, and will be tried again")
			}
			dirty.Done(key, err)
			start = ends[i]
		}
	})
}

// confined turns a panic into its key's failure. Planning the same record again would panic
// again, so crashing would stop every other key for as long as that record is there.
func confined(plan func(key string) ([]*Change, error), key string) (changes []*Change, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return plan(key)
}
