//go:build linux

package ports

import (
	"fmt"
	"net"
	"net/netip"
	"testing"

	"github.com/atoll-platform/atoll/host/hosttest"
)

func TestClaimKeepsOutOtherClaimsButNotItsOwnProgram(t *testing.T) {
	claim, err := Pick()
	hosttest.Check(t, err)
	defer claim.Release()
	if _, err := Take(claim.Port); err == nil {
		t.Error("a claimed port was taken")
	}
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", claim.Port))
	hosttest.Check(t, err)
	defer listener.Close()

	claim.Release()
	if _, err := Take(claim.Port); err == nil {
		t.Error("a port with a listener was taken")
	}
	held, err := Hold(claim.Port)
	hosttest.Check(t, err)
	held.Release()
}

func TestAUDPListenerIsNoticed(t *testing.T) {
	conn, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	hosttest.Check(t, err)
	port := int(netip.MustParseAddrPort(conn.LocalAddr().String()).Port())
	if CheckUDP(port) == nil {
		t.Error("a port in use passed for free")
	}
	hosttest.Check(t, conn.Close())
	hosttest.Check(t, CheckUDP(port))
}

func TestChoicesAvoidTheEphemeralRange(t *testing.T) {
	for ephemeral, want := range map[[2]int][2]int{
		{32768, 60999}: {lowest, 32767},
		{10000, 50000}: {50001, highest},
		{1024, 5000}:   {lowest, highest},
		{1024, 65535}:  {lowest, highest},
	} {
		if first, last := choices(ephemeral[0], ephemeral[1]); [2]int{first, last} != want {
			t.Errorf("with %v ephemeral: got %d to %d, want %v", ephemeral, first, last, want)
		}
	}
}
