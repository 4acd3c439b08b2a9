//go:build linux

package relay

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"time"
)

// A Proxy is a delayed link that callers enter by HTTP's CONNECT.
type Proxy struct {
	Listen string
	// Targets holds the address to dial for each that a caller may ask for. Any other request is refused.
	Targets map[string]string
	// RTT is as in a Link.
	RTT time.Duration
}

// Serve runs the proxy until ctx ends.
func (p Proxy) Serve(ctx context.Context) error {
	listener, err := net.Listen("tcp", p.Listen)
	if err != nil {
		return err
	}
	return serve(ctx, listener, p.tunnel)
}

func (p Proxy) tunnel(ctx context.Context, caller net.Conn) {
	defer caller.Close()
	defer context.AfterFunc(ctx, func() { _ = caller.Close() })()
	// A caller sends nothing more until it has the answer, so the buffer swallows nothing.
	request, err := http.ReadRequest(bufio.NewReader(caller))
	if err != nil {
		return
	}
	target, known := p.Targets[request.Host]
	if !known || request.Method != http.MethodConnect {
		_, _ = io.WriteString(caller, "HTTP/1.1 403 Forbidden\r\n\r\n")
		return
	}
	if _, err := io.WriteString(caller, "HTTP/1.1 200 OK\r\n\r\n"); err != nil {
		return
	}
	Link{Target: target, RTT: p.RTT}.forward(ctx, caller)
}
