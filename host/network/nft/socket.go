//go:build linux

package nft

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/google/nftables"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/atoll-platform/atoll/host/network/netns"
)

const (
	// bufferSize is a limit, not an allocation. A transaction is one datagram, and all
	// its answers are queued before the first is read. A million addresses take 16 MB.
	bufferSize = 256 << 20
	// answerTimeout ends the wait for answers that the library expects and a failing kernel never sends.
	answerTimeout = time.Minute
)

// A socket is kept open, because closing one waits for the kernel to free what it deleted, which takes milliseconds.
type socket struct {
	*nftables.Conn
	raw *netlink.Conn
}

func dial(ns netns.Namespace) (*socket, error) {
	s := &socket{}
	prepare := func(raw *netlink.Conn) error {
		s.raw = raw
		return errors.Join(raw.SetReadBuffer(bufferSize), raw.SetWriteBuffer(bufferSize))
	}
	err := ns.Do(func() (err error) {
		s.Conn, err = nftables.New(nftables.AsLasting(), nftables.WithSockOptions(prepare))
		return err
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (s *socket) close() { _ = s.CloseLasting() }

// transact commits all that prepare queues, or none of it.
func (s *socket) transact(prepare func(*socket) error) error {
	if err := errors.Join(s.allowTime(), prepare(s)); err != nil {
		return err
	}
	return s.Flush()
}

func (s *socket) allowTime() error { return s.raw.SetDeadline(time.Now().Add(answerTimeout)) }

// generation returns the kernel's count of the namespace's transactions, which the library cannot ask for.
func (s *socket) generation() (uint32, error) {
	const headerSize = 4 // struct nfgenmsg
	if err := s.allowTime(); err != nil {
		return 0, err
	}
	answers, err := s.raw.Execute(netlink.Message{
		Header: netlink.Header{Type: unix.NFNL_SUBSYS_NFTABLES<<8 | unix.NFT_MSG_GETGEN, Flags: netlink.Request},
		Data:   make([]byte, headerSize),
	})
	for _, answer := range answers {
		attributes, _ := netlink.UnmarshalAttributes(answer.Data[headerSize:])
		for _, attribute := range attributes {
			if attribute.Type == unix.NFTA_GEN_ID {
				return binary.BigEndian.Uint32(attribute.Data), nil
			}
		}
	}
	return 0, errors.Join(errors.New("nftables did not tell its generation"), err)
}
