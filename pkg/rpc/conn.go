package rpc

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	grpcbackoff "google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	"github.com/atoll-platform/atoll/pkg/pki"
)

const (
	// connectTimeout lets a caller with five seconds pass over a silent member and still reach the next.
	connectTimeout = 3 * time.Second
	// clientKeepalive is the shortest that gRPC allows.
	clientKeepalive = 10 * time.Second
	// electionPause is the wait between rounds while the members have no leader to offer.
	electionPause = 100 * time.Millisecond
)

// A Conn is a connection to the servers of one scope. It stays with the member
// that last answered, and moves on when that one fails or is not the leader.
//
// A unary call tries each member itself, so it must be safe to repeat. A stream
// that ends with UNAVAILABLE is for its caller to open again, and the new one goes to the next member.
type Conn struct {
	options []grpc.DialOption
	seeds   []string

	mu      sync.Mutex
	hint    string // the leader that a follower named, if it is not among the seeds
	current int    // an index into addresses
	members map[string]*grpc.ClientConn
	closed  bool
}

var _ grpc.ClientConnInterface = (*Conn)(nil)

// Dial returns a connection to the servers of a scope, which connects on first use.
func Dial(creds *pki.Credentials, scope pki.Scope, addresses []string) *Conn {
	return &Conn{
		seeds:   slices.Clone(addresses),
		members: map[string]*grpc.ClientConn{},
		options: []grpc.DialOption{
			grpc.WithTransportCredentials(credentials.NewTLS(clientTLS(creds, scope))),
			grpc.WithConnectParams(grpc.ConnectParams{Backoff: grpcbackoff.DefaultConfig, MinConnectTimeout: connectTimeout}),
			grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: clientKeepalive, Timeout: clientKeepalive}),
			grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessageBytes)),
		},
	}
}

// Invoke makes a unary call. It returns UNAVAILABLE once every member has failed,
// but waits out an election for as long as ctx allows.
func (c *Conn) Invoke(ctx context.Context, method string, request, response any, options ...grpc.CallOption) error {
	for {
		electing, err := c.tryEach(func(member *grpc.ClientConn) error {
			return member.Invoke(ctx, method, request, response, options...)
		})
		if !electing {
			return err
		}
		select {
		case <-time.After(electionPause):
		case <-ctx.Done():
			return err
		}
	}
}

// NewStream opens a stream to the first member that can be reached.
func (c *Conn) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	var opened grpc.ClientStream
	_, err := c.tryEach(func(member *grpc.ClientConn) error {
		stream, err := member.NewStream(ctx, desc, method, options...)
		opened = memberStream{ClientStream: stream, conn: c, member: member}
		return err
	})
	if err != nil {
		return nil, err
	}
	return opened, nil
}

// Abandon drops the connection to the current member, with every call on it, and
// moves on. It is for a caller that has missed a heartbeat.
func (c *Conn) Abandon() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if addresses := c.addresses(); len(addresses) > 0 {
		c.drop(addresses[c.current%len(addresses)])
		c.current++
	}
}

// Close ends every call.
func (c *Conn) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	for address := range c.members {
		c.drop(address)
	}
}

// tryEach makes one round of the members, until one gives an answer other than
// UNAVAILABLE. If none does, it also reports whether a follower was among them.
func (c *Conn) tryEach(call func(*grpc.ClientConn) error) (bool, error) {
	redirected := false
	for tried := 0; ; tried++ {
		member, count, err := c.pick()
		if err != nil {
			return false, err
		}
		err = call(member)
		if status.Code(err) != codes.Unavailable {
			return false, err
		}
		c.failed(member, err)
		_, sentOn := Redirected(err)
		redirected = redirected || sentOn
		if tried+1 >= count {
			return redirected, classify(err)
		}
	}
}

func (c *Conn) pick() (member *grpc.ClientConn, count int, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	addresses := c.addresses()
	if c.closed {
		return nil, 0, status.Error(codes.Canceled, "the connection is closed")
	}
	if len(addresses) == 0 {
		return nil, 0, status.Error(codes.Unavailable, "no address is known")
	}
	address := addresses[c.current%len(addresses)]
	if c.members[address] == nil {
		member, err := grpc.NewClient("passthrough:///"+address, c.options...)
		if err != nil {
			return nil, 0, status.Errorf(codes.InvalidArgument, "address %q: %v", address, err)
		}
		c.members[address] = member
	}
	return c.members[address], len(addresses), nil
}

func (c *Conn) failed(member *grpc.ClientConn, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	addresses := c.addresses()
	c.current %= len(addresses)
	address := addresses[c.current]
	if c.members[address] != member {
		return // Another call has moved on already.
	}
	c.current++
	if leader, _ := Redirected(err); leader != "" && !slices.Contains(c.seeds, leader) {
		c.hint = leader
	}
	// Starting afresh leaves the pace of reconnection to the caller, not to gRPC's backoff.
	if member.GetState() != connectivity.Ready {
		c.drop(address)
	}
}

func (c *Conn) addresses() []string {
	if c.hint == "" {
		return c.seeds
	}
	return append(slices.Clip(c.seeds), c.hint)
}

func (c *Conn) drop(address string) {
	if member := c.members[address]; member != nil {
		_ = member.Close() // It fails only if it is closed already.
		delete(c.members, address)
	}
}

// classify tells a refused certificate from an absent server. gRPC reports both as UNAVAILABLE, in text.
func classify(err error) error {
	message := status.Convert(err).Message()
	for _, sign := range []string{"remote error: tls: ", "tls: failed to verify certificate"} {
		if at := strings.Index(message, sign); at >= 0 {
			return status.Error(codes.Unauthenticated, strings.TrimRight(message[at:], `"\`))
		}
	}
	return err
}

type memberStream struct {
	grpc.ClientStream
	conn   *Conn
	member *grpc.ClientConn
}

func (s memberStream) RecvMsg(message any) error {
	err := s.ClientStream.RecvMsg(message)
	if status.Code(err) == codes.Unavailable {
		s.conn.failed(s.member, err)
	}
	return err
}
