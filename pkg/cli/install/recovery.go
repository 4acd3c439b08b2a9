package install

import (
	"crypto/ecdh"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"

	"github.com/atoll-platform/atoll/pkg/pki"
)

const publicKeyBlock = "PUBLIC KEY"

// publicRecoveryKey returns the PEM that travels with each authority. It prefers
// the copy in global's, so that the private key can stay offline.
func (f Folder) publicRecoveryKey() ([]byte, error) {
	if data, err := os.ReadFile(f.Authority(pki.Global)); err == nil {
		for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
			if block.Type == publicKeyBlock {
				return pem.EncodeToMemory(block), nil
			}
		}
	}
	data, err := os.ReadFile(f.RecoveryKey())
	if err != nil {
		return nil, err
	}
	if block, _ := pem.Decode(data); block != nil {
		key, err := x509.ParsePKCS8PrivateKey(block.Bytes)
		if private, ok := key.(*ecdh.PrivateKey); ok && err == nil {
			der, err := x509.MarshalPKIXPublicKey(private.PublicKey())
			return pem.EncodeToMemory(&pem.Block{Type: publicKeyBlock, Bytes: der}), err
		}
	}
	return nil, fmt.Errorf("%s is not a recovery key", f.RecoveryKey())
}
