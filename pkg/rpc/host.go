package rpc

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"

	"google.golang.org/grpc"
	grpcbackoff "google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"

	"github.com/atoll-platform/atoll/pkg/pki"
)

// DialHost returns a connection to the named host of the caller's own
// location, which connects on first use. It refuses anyone else at the address.
func DialHost(creds *pki.Credentials, name, address string) (*grpc.ClientConn, error) {
	want := pki.Identity{Scope: creds.Identity.Scope, Kind: pki.KindHost, Name: name}
	config := &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: certificates(creds),
		// A host's certificate has no DNS name and is issued for a client, so that it can never
		// pass for a server's. The standard check would refuse it, and this one takes its place.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if err := verifyHost(state.PeerCertificates, creds.Roots(), want); err != nil {
				return &tls.CertificateVerificationError{Err: err}
			}
			return nil
		},
	}
	return grpc.NewClient("passthrough:///"+address,
		grpc.WithTransportCredentials(credentials.NewTLS(config)),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: grpcbackoff.DefaultConfig, MinConnectTimeout: connectTimeout}),
		grpc.WithNoProxy(), // A host's proxy is for reaching registries.
	)
}

// verifyHost needs at least one certificate, which TLS ensures.
func verifyHost(shown []*x509.Certificate, roots *x509.CertPool, want pki.Identity) error {
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	for _, cert := range shown[1:] {
		options.Intermediates.AddCert(cert)
	}
	chains, err := shown[0].Verify(options)
	if err != nil {
		return err
	}
	id, err := pki.Identify(chains[0])
	if err == nil && id != want {
		err = fmt.Errorf("expected %s, and found %s", want, id)
	}
	return err
}
