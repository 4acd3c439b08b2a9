package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"google.golang.org/protobuf/proto"

	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

const (
	candidatesTable = "candidates"

	// A dead leader is replaced once its lease of this many seconds has run out.
	leaseSeconds = 3
	// A lone member has no rival, so a short lease could only make a pause cost it its hosts' streams.
	loneLeaseSeconds = 60

	revokeTimeout = time.Second
)

// A Term is one member's time as the leader.
type Term struct {
	// Writer is fenced: once another member may have been elected, its writes fail.
	Writer
	// ID is greater than that of every earlier term.
	ID int64
}

// Lead waits until this member is elected, runs lead, and resigns. It cancels
// lead's context when the term ends. The cache is current when lead begins.
func (s *Store) Lead(ctx context.Context, self *pb.Candidate, lead func(context.Context, *Term) error) error {
	if err := s.withdraw(ctx, self.GetMember()); err != nil {
		return fmt.Errorf("withdraw an earlier candidacy: %w", err)
	}
	ctx, depose := context.WithCancel(ctx)
	defer depose()
	seconds := leaseSeconds
	if len(s.config.Peers) == 0 {
		seconds = loneLeaseSeconds
	}
	session, err := concurrency.NewSession(s.client, concurrency.WithTTL(seconds), concurrency.WithContext(ctx))
	if err != nil {
		return fmt.Errorf("take a lease: %w", err)
	}
	defer s.revoke(ctx, session.Lease())
	defer session.Orphan()
	go func() {
		<-session.Done() // Orphan waits for this.
		depose()
	}()

	standing, err := s.stand(ctx, self, session.Lease())
	if err != nil {
		return fmt.Errorf("stand for election: %w", err)
	}
	elected := make(chan struct{}, 1)
	defer s.candidates.Subscribe(func(_, _ Row[*pb.Candidate]) {
		if s.candidates.Get(standing.Key).Version != standing.Version {
			depose()
		} else if s.leader().Key == standing.Key && len(elected) == 0 {
			elected <- struct{}{}
		}
	})()
	select {
	case <-elected:
	case <-ctx.Done():
		return ctx.Err()
	}

	// A lease is not a lock: it may have run out already. The fence is what keeps two leaders' writes apart.
	fence := clientv3.Compare(clientv3.CreateRevision(s.candidates.prefix+standing.Key), "=", standing.Version)
	return lead(ctx, &Term{ID: standing.Version, Writer: Writer{store: s, fence: []clientv3.Cmp{fence}, deposed: depose}})
}

// Leader returns the member that leads, as far as the cache knows, or nil.
func (s *Store) Leader() *pb.Candidate { return s.leader().Value }

// leader returns the candidate that has stood for longest.
func (s *Store) leader() Row[*pb.Candidate] {
	rows := s.candidates.List("")
	if len(rows) == 0 {
		return Row[*pb.Candidate]{}
	}
	return slices.MinFunc(rows, func(a, b Row[*pb.Candidate]) int { return cmp.Compare(a.Version, b.Version) })
}

func (s *Store) stand(ctx context.Context, self *pb.Candidate, lease clientv3.LeaseID) (Row[*pb.Candidate], error) {
	row := Row[*pb.Candidate]{Key: self.GetMember(), Value: self}
	data, err := proto.Marshal(self)
	if err != nil {
		return row, err
	}
	key := s.candidates.prefix + row.Key
	response, err := s.client.Txn(ctx).
		If(clientv3.Compare(clientv3.CreateRevision(key), "=", 0)).
		Then(clientv3.OpPut(key, string(data), clientv3.WithLease(lease))).
		Commit()
	if err != nil {
		return row, err
	}
	if !response.Succeeded {
		return row, ErrConflict
	}
	row.Version = response.Header.GetRevision()
	return row, s.cache.await(ctx, row.Version)
}

// withdraw ends a candidacy that the member left behind when it crashed, so that nobody waits for its lease.
func (s *Store) withdraw(ctx context.Context, member string) error {
	_, err := s.client.Delete(ctx, s.candidates.prefix+member)
	return err
}

// revoke ends a lease, even if ctx has ended.
func (s *Store) revoke(ctx context.Context, lease clientv3.LeaseID) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), revokeTimeout)
	defer cancel()
	if _, err := s.client.Revoke(ctx, lease); err != nil && !errors.Is(err, rpctypes.ErrLeaseNotFound) {
		s.log.Warn().Err(err).Msg("could not give up a lease; it will run out instead")
	}
}
