package rpc

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"

	"github.com/atoll-platform/atoll/pkg/pki"
)

// lapsedProtocol, among the protocols that a client offers, asks a server to overlook that its certificate has expired.
// The price is that the connection is good only for methods with the rule LapsedHosts.
const lapsedProtocol = "atoll-lapsed"

// DialLapsed is Dial for a host that wants to renew its certificate, which may have expired.
func DialLapsed(source pki.Source, scope pki.Scope, addresses []string) *Conn {
	conn, config := Dial(source, scope, addresses), clientTLS(source, scope)
	config.NextProtos = []string{lapsedProtocol}
	conn.options = append(conn.options, grpc.WithTransportCredentials(transport(config, source)))
	return conn
}

// allowLapsed leaves the check of such a client's certificate to verifyLapsed. TLS still has it prove that it holds the key.
func allowLapsed(strict *tls.Config) {
	lenient := strict.Clone()
	lenient.ClientAuth = tls.RequireAnyClientCert
	usual := strict.Clone()
	strict.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if slices.Contains(hello.SupportedProtos, lapsedProtocol) {
			return lenient, nil
		}
		return usual, nil
	}
}

// verifyLapsed checks a chain as of the last moment at which it was valid.
func verifyLapsed(shown []*x509.Certificate, roots *x509.CertPool) ([]*x509.Certificate, error) {
	if len(shown) == 0 {
		return nil, errors.New("the client showed no certificate")
	}
	at := time.Now()
	for _, cert := range shown {
		if cert.NotAfter.Before(at) {
			at = cert.NotAfter
		}
	}
	return verifyClient(shown, roots, at)
}

// lapsedInfo takes the place of credentials.TLSInfo, so that CallerOf finds no caller.
type lapsedInfo struct {
	credentials.AuthInfo
	chain []*x509.Certificate
}

// LapsedCallerOf is CallerOf for a method with the rule LapsedHosts.
func LapsedCallerOf(ctx context.Context) (Caller, error) {
	if p, ok := peer.FromContext(ctx); ok {
		if info, ok := p.AuthInfo.(lapsedInfo); ok {
			return callerWith(info.chain)
		}
	}
	return CallerOf(ctx)
}
