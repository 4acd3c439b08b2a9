package rpc

import (
	"net"
	"sync"
)

// A handoff is a listener for connections that are made, or accepted, elsewhere.
type handoff struct {
	conns  chan net.Conn
	closed chan struct{}
	close  func()
}

func newHandoff() *handoff {
	h := &handoff{conns: make(chan net.Conn), closed: make(chan struct{})}
	h.close = sync.OnceFunc(func() { close(h.closed) })
	return h
}

func (h *handoff) give(conn net.Conn) error {
	select {
	case h.conns <- conn:
		return nil
	case <-h.closed:
		return net.ErrClosed
	}
}

func (h *handoff) Accept() (net.Conn, error) {
	select {
	case conn := <-h.conns:
		return conn, nil
	case <-h.closed:
		return nil, net.ErrClosed
	}
}

func (h *handoff) Close() error   { h.close(); return nil }
func (h *handoff) Addr() net.Addr { return &net.UnixAddr{Name: "handoff"} }
