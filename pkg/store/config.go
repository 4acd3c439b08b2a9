package store

import (
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rs/zerolog"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/server/v3/embed"

	"github.com/atoll-platform/atoll/pkg/datadir"
	"github.com/atoll-platform/atoll/pkg/pki"
)

const (
	// maxRequestBytes fits the largest write request, with the copies of it that a location keeps.
	maxRequestBytes = 32 << 20
	// maxTxnOps fits a full batch and, inside it, the largest single change.
	maxTxnOps = 1 << 14
	// quotaBytes is the most that etcd's authors recommend.
	quotaBytes = 8 << 30
	// keepHistory is how long old values stay. A cache that falls further behind loads afresh.
	keepHistory = "5m"
)

// Config describes one member.
type Config struct {
	// Dir holds the member's data.
	Dir  string
	Name string
	// Peers maps every member's name, this one's too, to its host:port. With no
	// others, the member listens on no port at all.
	Peers map[string]string
	// Credentials are a server's. Only holders of such, from the same authority, are admitted as peers.
	Credentials *pki.Credentials
	Log         zerolog.Logger
}

func (c Config) etcd() (*embed.Config, error) {
	config := embed.NewConfig()
	config.Name = c.Name
	config.Dir = filepath.Join(c.Dir, "etcd")
	config.MaxRequestBytes = maxRequestBytes
	config.MaxTxnOps = maxTxnOps
	config.QuotaBackendBytes = quotaBytes
	config.AutoCompactionMode = embed.CompactorModePeriodic
	config.AutoCompactionRetention = keepHistory
	// The only client is in this process.
	config.ListenClientUrls, config.AdvertiseClientUrls = nil, nil

	if len(c.Peers) > 1 {
		return config, c.addPeers(config)
	}
	config.ListenPeerUrls = nil
	config.InitialCluster = config.InitialClusterFromName(c.Name)
	// With nobody to wait for, a short election timeout only makes the start quicker.
	config.TickMs, config.ElectionMs = 20, 100
	return config, nil
}

func (c Config) addPeers(config *embed.Config) error {
	own, ok := c.Peers[c.Name]
	if !ok {
		return fmt.Errorf("this member, %s, is not among the peers", c.Name)
	}
	listen, err := net.ResolveTCPAddr("tcp", own) // etcd binds only to an IP address.
	if err != nil {
		return fmt.Errorf("peer %s: %w", c.Name, err)
	}
	config.ListenPeerUrls = []url.URL{{Scheme: "https", Host: listen.String()}}
	config.AdvertisePeerUrls = []url.URL{{Scheme: "https", Host: own}}

	var members []string
	for _, name := range slices.Sorted(maps.Keys(c.Peers)) {
		members = append(members, name+"=https://"+c.Peers[name])
	}
	config.InitialCluster = strings.Join(members, ",")
	config.InitialClusterToken = pki.Fingerprint(c.Credentials.Root()) + "/" + string(c.Credentials.Identity.Scope)
	config.TlsMinVersion = "TLS1.3"
	config.PeerTLSInfo, err = c.peerTLS()
	return err
}

// peerTLS writes the credentials out, because etcd reads them only from files.
// It trusts the layer's authority instead of the root, which keeps other layers
// out, and one common name, which keeps the layer's users and hosts out.
func (c Config) peerTLS() (transport.TLSInfo, error) {
	serverName := c.Credentials.Identity.Scope.ServerName()
	info := transport.TLSInfo{
		CertFile:            filepath.Join(c.Dir, "peer.crt"),
		KeyFile:             filepath.Join(c.Dir, "peer.key"),
		TrustedCAFile:       filepath.Join(c.Dir, "peer-ca.crt"),
		ClientCertAuth:      true,
		SkipClientSANVerify: true,
		ServerName:          serverName,
		AllowedCNs:          []string{serverName},
	}
	key, err := pki.EncodeKey(c.Credentials.Key)
	if err != nil {
		return info, err
	}
	if err := os.MkdirAll(c.Dir, 0o700); err != nil {
		return info, err
	}
	for path, data := range map[string][]byte{
		info.CertFile:      pki.EncodeCertificates(c.Credentials.Chain[0]),
		info.KeyFile:       key,
		info.TrustedCAFile: pki.EncodeCertificates(c.Credentials.Chain[1]),
	} {
		if err := datadir.WriteFile(path, data); err != nil {
			return info, err
		}
	}
	return info, nil
}
