//go:build linux

package testbed

import (
	"fmt"
	"strings"
	"testing"
)

func TestTargets(t *testing.T) {
	l := layout{Locations: []string{"east", "west"}, Hosts: 1, Members: 3}
	for target, want := range map[string]string{
		"global":              "[global/server-1 global/server-2 global/server-3]",
		"global/server-2":     "[global/server-2]",
		"east":                "[east/server-1 east/server-2 east/server-3 east/host-1] true",
		"east/servers":        "[east/server-1 east/server-2 east/server-3]",
		"west/host-1":         "[west/host-1] true",
		"west/host-1/agent":   "[west/host-1] false",
		"":                    "no target",
		"north":               "the locations are east, west",
		"east/host-2":         "3 servers and 1 host",
		"east/server-1/agent": "no target",
		"global/host-1":       "no target",
	} {
		s, err := l.resolve(target)
		if got := fmt.Sprint(s.nodes, s.pods, err); !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", target, got, want)
		}
	}
}

func TestLinksBetweenTargets(t *testing.T) {
	l := layout{Locations: []string{"east", "west"}, Hosts: 2, Members: 1}
	for _, test := range []struct{ a, b, want string }{
		{"global", "east", "[global_to_east.server-1]"},
		{"west/servers", "global", "[global_to_west.server-1]"},
		{"east/servers", "east/host-2", "[east.host-2_to_east.server-1]"},
		{"east/host-1", "east", "[east.host-1_to_east.server-1]"},
		{"east", "west", "no link"},
		{"global", "east/host-1", "no link"},
		{"west/servers", "east/host-1", "no link"},
		{"global", "north", "no target"},
	} {
		if got := fmt.Sprint(l.between(test.a, test.b)); !strings.Contains(got, test.want) {
			t.Errorf("%s and %s: got %s, want %s", test.a, test.b, got, test.want)
		}
	}
}
