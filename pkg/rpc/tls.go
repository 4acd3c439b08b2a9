// Package rpc is how Atoll's processes talk: gRPC over mutual TLS, with a rule
// for every method that says who may call it. It is internal to Atoll, and must
// not import etcd, because hosts use it.
package rpc

import (
	"crypto/tls"
	"fmt"

	"github.com/atoll-platform/atoll/pkg/pki"
)

// maxMessageBytes leaves room for a host's whole snapshot, or a page of large specs.
const maxMessageBytes = 64 << 20

func serverTLS(creds *pki.Credentials) *tls.Config {
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: certificates(creds),
		ClientAuth:   tls.RequireAndVerifyClientCert,
		ClientCAs:    creds.Roots(),
	}
}

func clientTLS(creds *pki.Credentials, scope pki.Scope) *tls.Config {
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: certificates(creds),
		RootCAs:      creds.Roots(),
		ServerName:   scope.ServerName(),
		// The name alone is not enough: another location's authority could put it in a certificate.
		VerifyConnection: func(state tls.ConnectionState) error {
			id, err := pki.Identify(state.VerifiedChains[0])
			if err == nil && (id.Kind != pki.KindServer || id.Scope != scope) {
				err = fmt.Errorf("expected a server of %s, and found %s", scope, id)
			}
			if err != nil {
				return &tls.CertificateVerificationError{Err: err}
			}
			return nil
		},
	}
}

func certificates(creds *pki.Credentials) []tls.Certificate {
	chain := creds.DER()
	return []tls.Certificate{{Certificate: chain[:len(chain)-1], PrivateKey: creds.Key, Leaf: creds.Chain[0]}}
}
