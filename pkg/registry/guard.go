package registry

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
)

const maxRedirects = 10

// A tlsGuard refuses plain HTTP wherever it was not allowed. Left to itself,
// go-containerregistry falls back to it, credentials and all, for any private address.
type tlsGuard struct{ client *Client }

func (g tlsGuard) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme != "https" && !g.client.allowsPlainHTTP(request.URL.Host) {
		return nil, fmt.Errorf("plain HTTP is not allowed for %s", request.URL.Host)
	}
	if g.client.Transport != nil {
		return g.client.Transport.RoundTrip(request)
	}
	return http.DefaultTransport.RoundTrip(request)
}

func (c *Client) allowsPlainHTTP(host string) bool {
	return isLoopback((&url.URL{Host: host}).Hostname()) || slices.Contains(c.PlainHTTP, host)
}

func isLoopback(hostname string) bool {
	address, _ := netip.ParseAddr(hostname)
	return hostname == "localhost" || address.IsLoopback()
}

// checkRedirect keeps a registry from pointing a host at the host's own services or its cloud's
// metadata. Other private addresses are allowed, since a datacenter's blob storage has one.
func checkRedirect(request *http.Request, via []*http.Request) error {
	if len(via) >= maxRedirects {
		return errors.New("too many redirects")
	}
	to := request.URL.Hostname()
	address, _ := netip.ParseAddr(to)
	local := isLoopback(to) || address.IsUnspecified() || address.IsLinkLocalUnicast()
	if from := via[0].URL.Hostname(); local && to != from && !isLoopback(from) {
		return fmt.Errorf("refused a redirect to %s", to)
	}
	return nil
}
