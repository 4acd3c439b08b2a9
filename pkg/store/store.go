// Package store keeps a layer's records in embedded etcd. It offers typed
// tables, one cache shared by the whole process, conditional writes grouped into
// transactions, and an election whose winner's writes are fenced.
//
// It is internal to Atoll, and knows nothing of what the records mean.
package store

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/rs/zerolog"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"

	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// A Store is one member of a layer's etcd. Declare its tables, then Start it.
type Store struct {
	// Writer is not fenced. It is for requests, which any member serves; controllers use a Term's.
	Writer

	log        zerolog.Logger
	etcd       *embed.Etcd
	client     *clientv3.Client
	cache      *cache
	leases     leases
	candidates *Cached[*pb.Candidate]
	alone      bool

	stop     context.CancelFunc
	follower sync.WaitGroup
	quiet    func()
}

// Open starts the member and waits until its cluster has a quorum.
func Open(ctx context.Context, config Config) (*Store, error) {
	etcdConfig, err := config.etcd()
	if err != nil {
		return nil, err
	}
	logger, quiet := etcdLogger(config.Log)
	etcdConfig.ZapLoggerBuilder = embed.NewZapLoggerBuilder(logger)
	etcd, err := embed.StartEtcd(etcdConfig)
	if err != nil {
		return nil, fmt.Errorf("start etcd: %w", err)
	}
	select {
	case <-etcd.Server.ReadyNotify():
	case <-etcd.Server.StopNotify():
		etcd.Close()
		return nil, errors.New("etcd stopped while starting; its log says why")
	case <-ctx.Done():
		quiet()
		etcd.Server.HardStop()
		etcd.Close()
		return nil, ctx.Err()
	}
	s := &Store{
		log:    config.Log,
		etcd:   etcd,
		client: v3client.New(etcd.Server),
		alone:  len(config.Peers) <= 1,
		stop:   func() {},
		quiet:  quiet,
	}
	s.Writer = Writer{store: s}
	s.cache = newCache(s.client, config.Log)
	s.candidates = NewCached[*pb.Candidate](s, candidatesTable)
	return s, nil
}

// Start fills the cache, and keeps it current until Close.
func (s *Store) Start(ctx context.Context) error {
	if err := s.cache.load(ctx); err != nil {
		return fmt.Errorf("load the store: %w", err)
	}
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.follower.Go(func() { s.cache.follow(ctx) })
	return nil
}

// Stopped is closed when etcd stops, whether through Close or a fault.
func (s *Store) Stopped() <-chan struct{} { return s.etcd.Server.StopNotify() }

// Close stops the member.
func (s *Store) Close() {
	s.quiet()
	s.stop()
	s.follower.Wait()
	_ = s.client.Close() // An in-process client has no connection, and always reports its own cancellation.
	s.etcd.Close()
}

// Revision returns the store revision that the cache has reached. What is read afterwards is at least as new.
func (s *Store) Revision() int64 { return s.cache.position() }

// Sync waits until the cache holds every write that any member had acknowledged when Sync was called.
func (s *Store) Sync(ctx context.Context) error {
	revision, err := s.cache.latest(ctx)
	if err != nil {
		return err
	}
	return s.cache.await(ctx, revision)
}
