package store

import (
	"context"

	"go.etcd.io/etcd/client/v3/concurrency"
)

const (
	locksTable = "locks"
	// lockSeconds is how long a lock outlasts a holder that died.
	lockSeconds = 10
)

// exclusively runs act while no other member holds the named lock. It is not fenced, so
// it suits only work that stays correct, if slower or less careful, when two do it at once.
func (s *Store) exclusively(ctx context.Context, name string, act func() error) error {
	session, err := concurrency.NewSession(s.client, concurrency.WithTTL(lockSeconds), concurrency.WithContext(ctx))
	if err != nil {
		return err
	}
	defer s.revoke(ctx, session.Lease())
	defer session.Orphan()
	if err := concurrency.NewMutex(session, tablePrefix(locksTable)+name).Lock(ctx); err != nil {
		return err
	}
	return act()
}
