package rpc

import (
	"crypto/tls"
	"errors"
	"slices"

	"golang.org/x/time/rate"
	"google.golang.org/grpc/status"
)

const (
	// hostProtocol, among the protocols that a client offers, says before the handshake that it is a host.
	hostProtocol = "atoll-host"
	// handshakesPerCore, each second, take about a third of it.
	handshakesPerCore = 200
)

// turnedAway is how TLS reports that a server ended the handshake for a reason of its own.
const turnedAway = "remote error: tls: internal error"

const crowded = "the server is busy with other hosts that are connecting"

// Crowded reports whether a host was turned away, and should leave the server alone for a while.
func Crowded(err error) bool { return status.Convert(err).Message() == crowded }

// paceHosts has a server turn hosts away, before any cryptography, when more come than it can greet. Were it to
// begin every handshake of a fleet that returns at once, all would time out together, and then come again.
// Users and global are never turned away.
func paceHosts(config *tls.Config, perSecond int) {
	greetings, choose := rate.NewLimiter(rate.Limit(perSecond), perSecond), config.GetConfigForClient
	config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if slices.Contains(hello.SupportedProtos, hostProtocol) && !greetings.Allow() {
			return nil, errors.New(crowded)
		}
		return choose(hello)
	}
}
