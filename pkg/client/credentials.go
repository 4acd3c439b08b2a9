package client

import (
	"crypto/x509"
	"fmt"

	"github.com/atoll-platform/atoll/pkg/pki"
)

// parseCredentials returns the user's certificate from global, and any from locations, by issuer.
func (c *Config) parseCredentials() (map[pki.Scope]*pki.Credentials, error) {
	main, err := pki.Parse([]byte(c.Credentials))
	if err != nil {
		return nil, fmt.Errorf("credentials: %w", err)
	}
	all := map[pki.Scope]*pki.Credentials{}
	for location, text := range c.LocationCredentials {
		if all[pki.Scope(location)], err = pki.Parse([]byte(text)); err != nil {
			return nil, fmt.Errorf("location_credentials: %s: %w", location, err)
		}
	}
	all[pki.Global] = main
	return all, nil
}

// credentialsFor returns what to show to a layer: its own certificate, if that outlasts global's and is for the same key.
func (c *Client) credentialsFor(scope pki.Scope) *pki.Credentials {
	main, own := c.credentials[pki.Global], c.credentials[scope]
	if own != nil && own.Key.Equal(main.Key) && own.Expires().After(main.Expires()) {
		return own
	}
	return main
}

// Certificates returns the chain that the client shows to "global" or to a location, from the user's certificate to the root.
func (c *Client) Certificates(layer string) []*x509.Certificate {
	return c.credentialsFor(pki.Scope(layer)).Chain
}

// Renewed returns the user's certificate from a chain that RenewUser gave, after putting it in the config.
// One from a location is valid only there, so it goes beside global's. One from global replaces them all.
func (c *Config) Renewed(chain [][]byte) (*x509.Certificate, error) {
	old, err := pki.Parse([]byte(c.Credentials))
	if err != nil {
		return nil, err
	}
	renewed, err := pki.NewCredentials(old.Key, chain)
	if err != nil {
		return nil, err
	}
	text, err := renewed.PEM()
	if err != nil {
		return nil, err
	}
	switch scope := renewed.Identity.Scope; {
	case scope == pki.Global:
		c.Credentials, c.LocationCredentials = string(text), nil
	case c.LocationCredentials == nil:
		c.LocationCredentials = map[string]string{string(scope): string(text)}
	default:
		c.LocationCredentials[string(scope)] = string(text)
	}
	return renewed.Chain[0], nil
}
