package study

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/atoll-platform/atoll/location/checkpoint"
	"github.com/atoll-platform/atoll/location/scheduler"
)

// A Variant is another way to run a workload: as these parts, each in a cell of its own.
type Variant struct {
	Name  string
	Parts [][]checkpoint.Pod
}

// HostsFor returns the hosts that a variant's cells need in all.
func (p Packer) HostsFor(ctx context.Context, hosts []scheduler.Host, v Variant) (total int, err error) {
	for _, part := range v.Parts {
		compaction, err := p.Compact(ctx, hosts, part)
		if err != nil {
			return 0, fmt.Errorf("%s: %w", v.Name, err)
		}
		total += len(compaction.Hosts)
	}
	return total, nil
}

// Segregated gives production a cell of its own.
func Segregated(pods []checkpoint.Pod) Variant {
	production, rest := byProduction(pods)
	return Variant{"prod apart", [][]checkpoint.Pod{production, rest}}
}

// Split shuffles the units, and deals them whole to several cells in turn.
func Split(pods []checkpoint.Pod, cells int, seed uint64) Variant {
	units := map[string]int{}
	for _, pod := range pods {
		if _, ok := units[pod.Group]; !ok {
			units[pod.Group] = len(units)
		}
	}
	order := rand.New(rand.NewPCG(seed, 2)).Perm(len(units))
	parts := make([][]checkpoint.Pod, cells)
	for _, pod := range pods {
		i := order[units[pod.Group]] % cells
		parts[i] = append(parts[i], pod)
	}
	return Variant{fmt.Sprintf("%d cells", cells), parts}
}

// Rounded raises the requests of a band and those above it to powers of two, from half a core and 1 GiB.
// A pod that would then fit on no host is rounded only as far as the first host that held it before.
func Rounded(hosts []scheduler.Host, pods []checkpoint.Pod, from scheduler.Band) Variant {
	var sizes []scheduler.Resources
	for _, host := range hosts {
		if !slices.Contains(sizes, host.Capacity) {
			sizes = append(sizes, host.Capacity)
		}
	}
	pods = slices.Clone(pods)
	for i, pod := range pods {
		if pod.Band >= from {
			pods[i].Needs.Resources = roundUp(pod.Needs.Resources, sizes)
		}
	}
	name := "all rounded"
	if from > scheduler.BestEffort {
		name = from.String() + " rounded"
	}
	return Variant{name, [][]checkpoint.Pod{pods}}
}

func roundUp(request scheduler.Resources, sizes []scheduler.Resources) scheduler.Resources {
	bucket := scheduler.Resources{CPUMillis: 500, MemoryBytes: 1 << 30, DiskBytes: request.DiskBytes}
	for bucket.CPUMillis < request.CPUMillis {
		bucket.CPUMillis *= 2
	}
	for bucket.MemoryBytes < request.MemoryBytes {
		bucket.MemoryBytes *= 2
	}
	for _, wanted := range []scheduler.Resources{bucket, request} {
		if i := slices.IndexFunc(sizes, func(size scheduler.Resources) bool { return size.Covers(wanted) }); i >= 0 {
			return bucket.AtMost(sizes[i])
		}
	}
	return request
}
