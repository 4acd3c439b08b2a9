package server

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"

	"github.com/rs/zerolog"
	"github.com/urfave/cli/v2"

	"github.com/atoll-platform/atoll/pkg/logging"
	"github.com/atoll-platform/atoll/pkg/pki"
)

// Config describes one member of global or of a location.
type Config struct {
	// Authority is the layer's intermediate. Its scope says which layer this is.
	Authority *pki.Credentials
	DataDir   string
	// Name tells this member from the layer's others.
	Name string
	// Listen is where the API is served, and Advertise is where followers send callers while this member leads.
	Listen, Advertise string
	// Peers holds every member's etcd address by name. It is empty for a lone member.
	Peers map[string]string
	// Webhook is where the outbox is emptied. Without one, nothing is posted.
	Webhook *Webhook
	Log     zerolog.Logger
}

// Flags returns the flags that global and a location share.
func Flags(defaultListen string) []cli.Flag {
	return []cli.Flag{
		&cli.PathFlag{Name: "credentials", Usage: "read the layer's authority from `FILE`, as written by \"atoll init\""},
		&cli.PathFlag{Name: "data-dir", Usage: "keep the store in `FOLDER`"},
		&cli.StringFlag{Name: "listen", Value: defaultListen, Usage: "serve the API on `HOST:PORT`"},
		&cli.StringFlag{Name: "advertise", Usage: "tell other members that this one's API is at `HOST:PORT`", DefaultText: "the port of --listen, on the host in --peers"},
		&cli.StringFlag{Name: "name", Value: "server-1", Usage: "call this member `NAME`"},
		&cli.StringSliceFlag{Name: "peers", Usage: "form a store of 3 or 5 members: `NAME=HOST:PORT` for each, this one too"},
		logging.Flag(),
	}
}

// WebhookFlags returns the flags of a layer that posts to its outbox.
func WebhookFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "webhook", Usage: "POST events to `URL`"},
		&cli.PathFlag{Name: "webhook-secret-file", Usage: "sign them with the secret in `FILE`"},
	}
}

// ConfigFrom reads Flags and WebhookFlags. Its errors exit with the code for bad usage.
func ConfigFrom(c *cli.Context) (Config, error) {
	config, err := parseFlags(c)
	if err != nil {
		return Config{}, cli.Exit(err, 2)
	}
	return config, nil
}

func parseFlags(c *cli.Context) (config Config, err error) {
	config = Config{DataDir: c.Path("data-dir"), Name: c.String("name"), Listen: c.String("listen"), Advertise: c.String("advertise")}
	if c.Args().Present() {
		return config, fmt.Errorf("unexpected argument %q", c.Args().First())
	}
	if c.Path("credentials") == "" || config.DataDir == "" {
		return config, errors.New(`--credentials and --data-dir are required; "atoll init" writes the credentials`)
	}
	if config.Name == "" || strings.ContainsAny(config.Name, "=,/ ") {
		return config, fmt.Errorf("--name %q: use a word such as server-1", config.Name)
	}
	if config.Authority, err = pki.Load(c.Path("credentials")); err != nil {
		return config, fmt.Errorf("--credentials: %w", err)
	}
	if config.Authority.Identity.Kind != pki.KindAuthority {
		return config, fmt.Errorf("--credentials: %s is not a layer's authority; use global.pem or locations/NAME.pem", c.Path("credentials"))
	}
	_, port, err := net.SplitHostPort(config.Listen)
	if err != nil {
		return config, fmt.Errorf("--listen: %w", err)
	}
	if config.Peers, err = parsePeers(c.StringSlice("peers"), config.Name); err != nil {
		return config, fmt.Errorf("--peers: %w", err)
	}
	if host, _, err := net.SplitHostPort(config.Peers[config.Name]); err == nil && config.Advertise == "" {
		config.Advertise = net.JoinHostPort(host, port)
	}
	if config.Webhook, err = parseWebhook(c.String("webhook"), c.Path("webhook-secret-file")); err != nil {
		return config, err
	}
	config.Log, err = logging.New(c)
	return config, err
}

func parsePeers(entries []string, self string) (map[string]string, error) {
	peers := map[string]string{}
	for _, entry := range entries {
		name, address, _ := strings.Cut(entry, "=")
		if _, _, err := net.SplitHostPort(address); err != nil || name == "" {
			return nil, fmt.Errorf("%q is not NAME=HOST:PORT", entry)
		}
		if peers[name] != "" {
			return nil, fmt.Errorf("%s is named twice", name)
		}
		peers[name] = address
	}
	if len(peers) > 0 && peers[self] == "" {
		return nil, fmt.Errorf("this member, %s, is missing; add it or set --name", self)
	}
	if n := len(peers); n > 5 || n == 2 || n == 4 {
		return nil, fmt.Errorf("a store has 1, 3 or 5 members, not %d", n)
	}
	return peers, nil
}

func parseWebhook(address, secretFile string) (*Webhook, error) {
	if address == "" && secretFile == "" {
		return nil, nil
	}
	if address == "" || secretFile == "" {
		return nil, errors.New("--webhook and --webhook-secret-file go together")
	}
	if u, err := url.Parse(address); err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
		return nil, errors.New("--webhook: use an http or https URL")
	}
	secret, err := os.ReadFile(secretFile)
	if err != nil {
		return nil, fmt.Errorf("--webhook-secret-file: %w", err)
	}
	webhook, err := NewWebhook(address, string(bytes.TrimSpace(bytes.TrimPrefix(secret, []byte("\ufeff")))))
	if err != nil {
		return nil, fmt.Errorf("--webhook-secret-file: %s: %w", secretFile, err)
	}
	return webhook, nil
}
