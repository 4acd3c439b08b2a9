// Provider is an example of one. For each object of the kind hostrecord it keeps a file in the form
// of /etc/hosts, in a folder that a name server reads, as dnsmasq does with --hostsdir.
//
//	ATOLL_CONFIG=provider.yaml go run ./testbed/integrations/provider DIR
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"net/netip"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"github.com/atoll-platform/atoll/pkg/client"
	atollv1 "github.com/atoll-platform/atoll/protos/atoll/v1"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: provider DIR")
	}
	if err := run(folder(os.Args[1])); err != nil && !errors.Is(err, context.Canceled) {
		log.Fatal(err)
	}
}

func run(dir folder) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	c, err := client.Open(os.Getenv("ATOLL_CONFIG"))
	if err != nil {
		return err
	}
	defer c.Close()
	return client.Provide(ctx, c.Global(), "hostrecord", "", dir.provide)
}

type folder string

var hostNames = regexp.MustCompile(`^[A-Za-z0-9.-]+( [A-Za-z0-9.-]+)*$`)

// provide checks what it writes, since an object may be older than its kind's schema.
func (dir folder) provide(_ context.Context, ref *atollv1.Ref, object *atollv1.Custom) (map[string]string, error) {
	name := ref.GetProject() + "." + ref.GetName()
	file, draft := filepath.Join(string(dir), name), filepath.Join(string(dir), "."+name)
	if object == nil {
		if err := os.Remove(file); !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		return nil, nil
	}
	var record struct {
		Address netip.Addr
		Names   []string
	}
	if err := json.Unmarshal([]byte(object.GetSpec()), &record); err != nil {
		return nil, err
	}
	names := strings.Join(record.Names, " ")
	if !record.Address.IsValid() || record.Address.Zone() != "" || !hostNames.MatchString(names) {
		return nil, errors.New("a hostrecord needs an address, and some host names")
	}
	if err := os.WriteFile(draft, fmt.Appendln(nil, record.Address, names), 0o644); err != nil {
		return nil, err
	}
	return map[string]string{"file": name}, os.Rename(draft, file)
}
