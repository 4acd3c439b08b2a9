package fleet

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/atoll-platform/atoll/location/records"
	"github.com/atoll-platform/atoll/pkg/rpc"
	"github.com/atoll-platform/atoll/pkg/spec"
	"github.com/atoll-platform/atoll/pkg/store"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// inquire makes the store agree with a host about which pods and volumes it has, before the host is told anything.
// It asks only a host that has pods which the store lacks, or that has not been heard since the store lost records.
func (f *Fleet) inquire(caller rpc.Caller, hello *pb.Hello, stream pb.FleetService_SessionServer) error {
	reported, inquiry := map[string]*pb.PodReport{}, &pb.Inquiry{}
	for _, report := range hello.GetPods() {
		id := report.GetPod().GetId()
		if reported[id] = report; f.unknown(caller.Name, id) {
			inquiry.Pods = append(inquiry.Pods, id)
		}
	}
	if len(inquiry.GetPods()) == 0 && f.accountedFor(f.tables.Hosts.Get(caller.Name).Value) && len(f.tables.Volumes.Damaged("")) == 0 {
		return nil
	}
	if err := stream.Send(&pb.SessionResponse{Message: &pb.SessionResponse_Inquiry{Inquiry: inquiry}}); err != nil {
		return err
	}
	answer, err := stream.Recv()
	if err != nil {
		return err
	}
	if answer.GetHoldings() == nil {
		return status.Error(codes.InvalidArgument, "an inquiry must be answered first")
	}

	return f.commit(stream.Context(), func(change *store.Change) {
		a := account{Fleet: f, change: change, host: caller.Name, reported: reported, users: map[string]string{}}
		f.tables.Conditions.Expect(change, f.tables.Condition())
		row := f.tables.Hosts.Get(caller.Name).Discarding()
		a.takePods(answer.GetHoldings(), !f.accountedFor(row.Value))
		a.takeVolumes(answer.GetHoldings().GetVolumes())

		host := cmp.Or(proto.CloneOf(row.Value), &pb.Host{Name: caller.Name})
		host.Key, host.AccountedEpoch = caller.Key, f.tables.Condition().Value.GetLossEpoch()
		f.tables.Hosts.Swap(change, row, host)
	})
}

// unknown leaves out the pods of a host that was removed, which have their stop orders.
func (f *Fleet) unknown(host, pod string) bool {
	return !f.tables.Pods.Get(pod).Exists() &&
		!slices.ContainsFunc(f.tables.Farewells.Get(host).Value.GetStop(), func(id *pb.PodIdentity) bool { return id.GetId() == pod })
}

// An account is the change that records one host's holdings.
type account struct {
	*Fleet
	change   *store.Change
	host     string
	reported map[string]*pb.PodReport
	// users has the pod that is using each volume, by id.
	users map[string]string
}

func (a account) takePods(holdings *pb.Holdings, afterLoss bool) {
	for _, row := range a.tables.PodsByHost.Get(a.host) {
		if a.reported[row.Key] != nil {
			a.noteVolumes(row.Value)
		} else if afterLoss {
			a.tables.Pods.Remove(a.change, row) // It has been stopped since the backup, and must not be started again.
		}
	}
	for _, assignment := range holdings.GetAssignments() {
		id := assignment.GetPod()
		template := holdings.GetTemplates()[id.GetTemplate()]
		if a.reported[id.GetId()] == nil || !a.unknown(a.host, id.GetId()) {
			continue
		}
		if !named(id.GetProject(), id.GetStage(), id.GetUnit()) || (template == nil && !assignment.GetStop()) {
			a.shell.Log.Error().Str("host", a.host).Str("pod", id.GetId()).Msg("cannot record a pod as its host describes it; it is left running")
			continue
		}
		pod := a.record(assignment, template)
		a.tables.Pods.Swap(a.change, a.tables.Pods.Get(id.GetId()).Discarding(), pod)
		// One that is on record stays, since a host's copy has no secrets.
		known := a.tables.Templates.Get(records.TemplateKey(records.StageKey(pod), id.GetTemplate())).Discarding()
		if template != nil && len(template.GetSealedSecrets()) == 0 && spec.Digest(template) == id.GetTemplate() {
			a.tables.Templates.Swap(a.change, known, cmp.Or(known.Value, template))
		}
		a.noteVolumes(pod)
	}
}

// record leaves out the time of creation, so that the pod gives way to one that has replaced it.
func (a account) record(assignment *pb.Assignment, template *pb.PodTemplate) *pb.Pod {
	pod := &pb.Pod{
		Identity: assignment.GetPod(), Needs: spec.Needs(template), Host: a.host, Volumes: assignment.GetVolumes(),
		PlacementReason: "it was found there", Orphan: pb.Orphan_ORPHAN_STRAY, Data: assignment.GetData(),
	}
	if assignment.GetStop() {
		pod.Orphan, pod.Stop = pb.Orphan_ORPHAN_UNSPECIFIED, &pb.StopOrder{Reason: "it was found stopping", Time: timestamppb.Now()}
	} else if a.tables.OnHold() {
		pod.Orphan = pb.Orphan_ORPHAN_UNEXPLAINED
	}
	return withStatus(pod, a.reported[assignment.GetPod().GetId()].GetStatus(), time.Now())
}

func (a account) noteVolumes(pod *pb.Pod) {
	if id := pod.GetIdentity().GetId(); !spec.Finished(a.reported[id].GetStatus()) {
		for _, binding := range pod.GetVolumes() {
			a.users[binding.GetVolume().GetId()] = id
		}
	}
}

// takeVolumes records those that the store lacks. Of two for one slot, the other is kept as replaced.
func (a account) takeVolumes(held []*pb.VolumeIdentity) {
	// Those that are in use come first, and so win.
	held = slices.SortedStableFunc(slices.Values(held), func(x, y *pb.VolumeIdentity) int { return cmp.Compare(a.users[y.GetId()], a.users[x.GetId()]) })
	taken := map[string]bool{}
	for _, id := range held {
		user, known := a.users[id.GetId()], a.tables.Volume(id.GetId())
		if known.Exists() {
			if volume := proto.CloneOf(known.Value); user != "" && user != volume.GetPod() && volume.GetHost() == a.host {
				volume.Pod = user
				a.tables.Volumes.Swap(a.change, known, volume)
			}
			continue
		}
		if !named(id.GetProject(), id.GetStage(), id.GetUnit(), id.GetName()) || slices.Contains(a.tables.Farewells.Get(a.host).Value.GetDeleteVolumes(), id.GetId()) {
			continue
		}

		volume := &pb.PersistentVolume{Identity: id, Host: a.host, Pod: user, State: pb.VolumeState_VOLUME_STATE_ACTIVE}
		rival := a.tables.Volumes.Get(records.VolumeKey(id)).Discarding()
		if taken[rival.Key] || (rival.Exists() && !a.displaces(user, rival.Value, held)) {
			volume.State = pb.VolumeState_VOLUME_STATE_REPLACED
			a.tables.Volumes.Put(a.change, records.RetiredKey(id), volume)
			continue
		}
		if taken[rival.Key] = true; rival.Exists() {
			a.tables.Retire(a.change, rival, pb.VolumeState_VOLUME_STATE_REPLACED)
		}
		a.tables.Volumes.Swap(a.change, rival, volume)
	}
}

// displaces reports whether a volume that has been found is its slot's, instead of the one on record.
func (a account) displaces(user string, recorded *pb.PersistentVolume, held []*pb.VolumeIdentity) bool {
	gone := recorded.GetHost() == a.host && !slices.ContainsFunc(held, func(v *pb.VolumeIdentity) bool { return v.GetId() == recorded.GetIdentity().GetId() })
	// After the hold, the slot may have been given a new volume on purpose.
	return gone || (user != "" && a.tables.OnHold())
}

// named reports whether names that a host gives can be part of a key.
func named(names ...string) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return spec.ValidName(name) != nil })
}
