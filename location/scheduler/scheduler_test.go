package scheduler_test

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"github.com/atoll-platform/atoll/location/scheduler"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

const gib = 1 << 30

func host(name string, cores, gibs int64) scheduler.Host {
	return scheduler.Host{
		Name: name, Open: true, Runtimes: []pb.Runtime{pb.Runtime_RUNTIME_PROCESS},
		Capacity: scheduler.Resources{CPUMillis: cores * 1000, MemoryBytes: gibs * gib},
	}
}

func pod(id, group string, cores, gibs int64) scheduler.Pod {
	return scheduler.Pod{ID: id, Group: group, Needs: scheduler.Needs{
		Runtime: pb.Runtime_RUNTIME_PROCESS, Resources: scheduler.Resources{CPUMillis: cores * 1000, MemoryBytes: gibs * gib},
	}}
}

func TestAUnitIsSpreadEvenOverHostsOfUnequalLoad(t *testing.T) {
	cell := scheduler.NewCell()
	for _, name := range []string{"a", "b", "c"} {
		cell.SetHost(host(name, 16, 16))
	}
	cell.Bind(pod("other", "other", 10, 10), "a")
	counts := map[string]int{}
	for i := range 6 {
		counts[cell.Place(pod(fmt.Sprint(i), "web", 1, 1)).Host]++
	}
	if counts["a"] != 2 || counts["b"] != 2 || counts["c"] != 2 {
		t.Errorf("six pods went to %v", counts)
	}
}

func TestAPodThatFitsNowhereIsToldWhy(t *testing.T) {
	cell := scheduler.NewCell()
	expect := func(p scheduler.Pod, want scheduler.Decision) {
		t.Helper()
		if got := cell.Place(p); got.Host != want.Host || got.Reason != want.Reason {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
	silent := host("a", 4, 4)
	silent.Open = false
	cell.SetHost(silent)
	expect(pod("1", "", 1, 1), scheduler.Decision{Reason: "no host is in contact"})

	cell.SetHost(host("a", 4, 4))
	image := pod("1", "", 1, 1)
	image.Needs.Runtime = pb.Runtime_RUNTIME_OCI
	expect(image, scheduler.Decision{Reason: "no host offers the oci runtime"})
	expect(pod("1", "", 1, 5), scheduler.Decision{Reason: "no host is large enough for 1 CPU and 5Gi of memory"})
	expect(pod("1", "", 3, 1), scheduler.Decision{Host: "a"})
	expect(pod("2", "", 2, 1), scheduler.Decision{Reason: "no host has 2 CPU and 1Gi of memory free"})
	cell.Release("1")
	expect(pod("2", "", 2, 1), scheduler.Decision{Host: "a"})
}

func TestNoHostIsOverfilledAndNoPodWaitsThatWouldFit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cell, free := scheduler.NewCell(), map[string]*scheduler.Resources{}
		for i := range rapid.IntRange(1, 80).Draw(t, "hosts") {
			h := host(fmt.Sprint(i), rapid.Int64Range(1, 8).Draw(t, "cores"), rapid.Int64Range(1, 8).Draw(t, "memory"))
			cell.SetHost(h)
			free[h.Name] = &h.Capacity
		}
		placed := map[string]scheduler.Pod{}
		for range 200 {
			p := pod(fmt.Sprint(rapid.IntRange(0, 150).Draw(t, "pod")), "web", rapid.Int64Range(1, 6).Draw(t, "cores"), rapid.Int64Range(1, 6).Draw(t, "memory"))
			if name, ok := cell.Release(p.ID); ok {
				free[name].CPUMillis += placed[p.ID].Needs.CPUMillis
				free[name].MemoryBytes += placed[p.ID].Needs.MemoryBytes
			}
			room := func(r *scheduler.Resources) bool {
				return r.CPUMillis >= p.Needs.CPUMillis && r.MemoryBytes >= p.Needs.MemoryBytes
			}
			name := cell.Place(p).Host
			if name == "" {
				for name, r := range free {
					if room(r) {
						t.Fatalf("%+v waits, and would fit on %s", p, name)
					}
				}
				continue
			}
			if !room(free[name]) {
				t.Fatalf("%+v overfills %s", p, name)
			}
			placed[p.ID] = p
			free[name].CPUMillis -= p.Needs.CPUMillis
			free[name].MemoryBytes -= p.Needs.MemoryBytes
		}
	})
}

// BenchmarkPlace replaces one pod in a cell that holds thirty to a host.
func BenchmarkPlace(b *testing.B) {
	for _, hosts := range []int{100, 10_000} {
		b.Run(fmt.Sprint(hosts), func(b *testing.B) {
			cell := scheduler.NewCell()
			for i := range hosts {
				cell.SetHost(host(fmt.Sprint(i), 64, 128))
			}
			pods := make([]scheduler.Pod, 30*hosts)
			for i := range pods {
				pods[i] = pod(fmt.Sprint(i), fmt.Sprint(i/100), 1, 2)
				cell.Place(pods[i])
			}
			for i := 0; b.Loop(); i++ {
				cell.Release(pods[i%len(pods)].ID)
				if cell.Place(pods[i%len(pods)]).Host == "" {
					b.Fatal("a pod was left pending")
				}
			}
		})
	}
}
