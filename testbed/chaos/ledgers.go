//go:build linux

package chaos

import (
	"context"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/atoll-platform/atoll/pkg/ids"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
	"github.com/atoll-platform/atoll/testbed/app"
	"github.com/atoll-platform/atoll/testbed/chaos/history"
	"github.com/atoll-platform/atoll/testbed/traffic"
)

// addLine writes to a ledger's pod, and records the line if that is acknowledged.
func (r *run) addLine(ctx context.Context, pod *pb.PodInfo) error {
	line := fmt.Sprint("line ", r.lines.Add(1))
	answer, err := traffic.AddLine(ctx, pod, line)
	if err != nil {
		return err
	}
	r.note(func(h *history.History) {
		h.Lines = append(h.Lines, history.Line{Text: line, Location: pod.GetLocation(), Ledger: answer.Ledger})
	})
	return nil
}

// keepLedger is an operator who does not wait for a lost host of the first location: its volume is released, so that
// the slot starts again elsewhere. Of two volumes that contest the slot, the one in service is kept.
func (r *run) keepLedger(ctx context.Context) {
	location := r.locations[0]
	response, _ := call(ctx, r.location(location).ListVolumes, &pb.ListVolumesRequest{Project: "default", Stage: r.ledger})
	for _, volume := range response.GetVolumes() {
		w := history.Write{Action: history.Release, Stage: r.ledger, Layer: location}
		switch {
		case volume.GetState() == pb.VolumeState_VOLUME_STATE_CONTESTED:
			w.Action = history.Settle
		case volume.GetState() != pb.VolumeState_VOLUME_STATE_ACTIVE || volume.GetHostState() != pb.HostState_HOST_STATE_LOST:
			continue
		}
		request := &pb.ReleaseVolumesRequest{RequestId: ids.New(), Ids: []string{volume.GetId()}}
		_ = r.attempt(ctx, w, func(*history.Write) error {
			_, err := call(ctx, r.location(location).ReleaseVolumes, request)
			return err
		})
	}
}

// readLedgers searches the hosts' disks, and so finds a volume whatever its location has made of it.
func (r *run) readLedgers() error {
	for _, location := range r.locationsOf(r.ledger) {
		for _, host := range r.hosts[location] {
			err := filepath.WalkDir(r.bed.DataDir(location+"/"+host), func(path string, entry fs.DirEntry, gone error) error {
				if gone != nil || entry.Name() != r.ledger || !entry.Type().IsRegular() {
					return nil //nolint:nilerr // Pods' folders come and go meanwhile.
				}
				begun, lines, err := app.ReadLedger(path)
				ledger := history.Ledger{Location: location, Begun: begun, Lines: lines, InService: begun.Equal(r.inService[location])}
				r.history.Ledgers = append(r.history.Ledgers, ledger)
				return err
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}
