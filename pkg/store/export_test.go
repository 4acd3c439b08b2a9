package store

import "go.etcd.io/etcd/server/v3/storage/mvcc"

// NewWatchStream watches etcd from the side.
func (s *Store) NewWatchStream() mvcc.WatchStream { return s.etcd.Server.Watchable().NewWatchStream() }
