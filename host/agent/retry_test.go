//go:build linux

package agent

import (
	"io"
	"testing"
	"time"

	"github.com/atoll-platform/atoll/pkg/rpc"
)

func TestALargeFleetComesBackAtAnEvenRateAndFollowsRedirectsAtOnce(t *testing.T) {
	const hosts, spread = 10_000, 10 * time.Second
	attempts := map[time.Duration]int{} // in each second
	for range hosts {
		r := newRetrier()
		at := r.pause(&session{synced: true, period: spread, spread: spread}, io.EOF)
		for ; at < time.Minute; at += r.pause(&session{}, io.EOF) {
			attempts[at/time.Second]++
		}
		if pause := r.pause(&session{}, rpc.NotLeader("elsewhere:1")); pause > 2*time.Second {
			t.Fatalf("a host that is sent on waits for %s", pause)
		}
	}
	for second := range time.Duration(60) {
		if n := attempts[second]; n < 700 || n > 1300 {
			t.Errorf("%d hosts try in second %d", n, second)
		}
	}
}
