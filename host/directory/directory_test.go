//go:build linux

package directory

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

func update(mark int, key, text string) *pb.DirectoryUpdate {
	listing := &pb.Listing{Kind: &pb.Listing_Pod{Pod: &pb.PodListing{Id: text}}}
	return &pb.DirectoryUpdate{Mark: []byte{byte(mark)}, Listings: map[string]*pb.Listing{key: listing}}
}

func TestAJournalCutAnywhereIsTheDirectoryAtSomeMarkAndCarriesOn(t *testing.T) {
	path := filepath.Join(t.TempDir(), "directory")
	open := func() *Copy { return Open(path, "east", "host-1", zerolog.Nop()) }
	for c, n := open(), 1; n <= 3; n++ {
		c.Apply(update(n, fmt.Sprint(n), "a"))
	}
	whole, _ := os.ReadFile(path)
	for length := 0; length <= len(whole); length++ {
		if err := os.WriteFile(path, whole[:length], 0o600); err != nil {
			t.Fatal(err)
		}
		c := open()
		held := len(c.All())
		if mark := append(c.Mark(), 0)[0]; int(mark) != held || (length == len(whole)) != (held == 3) {
			t.Fatalf("%d of %d bytes give %d listings at mark %d", length, len(whole), held, mark)
		}
		c.Apply(update(9, "next", "a"))
		if again := open(); len(again.All()) != held+1 || again.Mark()[0] != 9 {
			t.Fatalf("after %d bytes, an update was lost: %v", length, again.All())
		}
	}
}

func TestAJournalStaysInProportionAndAResetRemovesTheRest(t *testing.T) {
	path := filepath.Join(t.TempDir(), "directory")
	c := Open(path, "east", "host-1", zerolog.Nop())
	for n := range 50 {
		c.Apply(update(n, "large", strings.Repeat("x", 100_000+n)))
	}
	if info, err := os.Stat(path); err != nil || info.Size() > slackBytes+250_000 {
		t.Errorf("the journal is %v, %v", info, err)
	}
	reset := update(50, "only", "a")
	reset.ResetAll = true
	c.Apply(reset)
	if all := Open(path, "east", "host-1", zerolog.Nop()).All(); len(all) != 1 || all["only"] == nil {
		t.Errorf("it holds %d listings", len(all))
	}
}
