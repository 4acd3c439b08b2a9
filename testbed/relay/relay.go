//go:build linux

// Package relay forwards TCP connections, and can turn a link into a black hole
// with no root and no firewall. It is internal to Atoll.
package relay

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/atoll-platform/atoll/host/network/netns"
)

// healPeriod is how often a stalled connection looks whether its link has healed.
const healPeriod = 20 * time.Millisecond

// A Link forwards connections from one address to another.
type Link struct {
	Listen, Target string
	// ListenIn and DialFrom are the network namespaces of the two sides. Default: that of the process.
	ListenIn, DialFrom netns.Namespace
	// CutFile, if there is one, exists while the link is cut. The relay looks for it before it forwards
	// anything, so a cut holds from the moment that it is made, by whichever process.
	CutFile string
}

// Cut stalls the link. Connections are still accepted, but no byte, refusal or close gets across.
func (l Link) Cut() error { return os.WriteFile(l.CutFile, nil, 0o600) }

// Heal lets through what was held up, and all that follows.
func (l Link) Heal() error { return os.RemoveAll(l.CutFile) }

// IsCut reports whether the link is cut.
func (l Link) IsCut() bool {
	_, err := os.Stat(l.CutFile)
	return err == nil
}

// Serve runs the link until ctx ends.
func (l Link) Serve(ctx context.Context) error {
	listener, err := l.ListenIn.Listen("tcp", l.Listen)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	var connections sync.WaitGroup
	defer connections.Wait()
	defer cancel()
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	for {
		caller, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return nil
		}
		if err != nil {
			return err
		}
		connections.Go(func() { l.forward(ctx, caller) })
	}
}

// forward ends both directions when either ends, which is all that gRPC needs.
func (l Link) forward(ctx context.Context, caller net.Conn) {
	defer caller.Close()
	if l.awaitHealed(ctx) != nil {
		return
	}
	callee, err := l.DialFrom.Dial(ctx, "tcp", l.Target)
	if err != nil {
		return
	}
	ctx, hangUp := context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { _, _ = caller.Close(), callee.Close() })
	var directions sync.WaitGroup
	directions.Go(func() { defer hangUp(); l.pump(ctx, callee, caller) })
	directions.Go(func() { defer hangUp(); l.pump(ctx, caller, callee) })
	directions.Wait()
}

func (l Link) pump(ctx context.Context, to io.Writer, from io.Reader) {
	buffer := make([]byte, 32<<10)
	for {
		n, ended := from.Read(buffer)
		if l.awaitHealed(ctx) != nil {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil || ended != nil {
			return
		}
	}
}

func (l Link) awaitHealed(ctx context.Context) error {
	for l.IsCut() {
		select {
		case <-time.After(healPeriod):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
