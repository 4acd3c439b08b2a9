//go:build linux

package pod

import (
	"cmp"
	"context"
	"fmt"
	"net"

	"google.golang.org/protobuf/proto"

	"github.com/atoll-platform/atoll/host/ports"
	"github.com/atoll-platform/atoll/pkg/spec"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// addressOf returns where a pod is reached, given the host's ports that it has. It leaves out those that have no number yet.
func addressOf(config *pb.PodAgentConfig, hostPorts map[string]uint32) *pb.PodAddress {
	address := &pb.PodAddress{Ip: cmp.Or(config.GetNetwork().GetAddress(), config.GetAddress()), HostIp: config.GetAddress()}
	for _, wanted := range spec.Ports(config.GetTemplate()) {
		number := hostPorts[wanted.GetName()]
		port := &pb.PodPort{Name: wanted.GetName(), Protocol: spec.Protocol(wanted), Port: number, HostPort: number, Export: wanted.GetExport()}
		if ownNetwork(config) {
			if port.Port = cmp.Or(wanted.GetPort(), number); !spec.Published(wanted) {
				port.HostPort = 0
			}
		}
		if port.GetPort() != 0 {
			address.Ports = append(address.Ports, port)
		}
	}
	return address
}

func ownNetwork(config *pb.PodAgentConfig) bool { return config.GetNetwork().GetAddress() != "" }

// endpoint returns IP:PORT for one of a pod's ports.
func endpoint(address *pb.PodAddress, name string) string {
	for _, port := range address.GetPorts() {
		if port.GetName() == name {
			return net.JoinHostPort(address.GetIp(), fmt.Sprint(port.GetPort()))
		}
	}
	return ""
}

// claimPorts keeps the pod's ports of the host. It picks another only if one was taken while its container was not running.
func (a *agent) claimPorts() (claims []*ports.Claim, err error) {
	saved, _ := a.ledger.read()
	chosen, held := map[string]uint32{}, map[uint32]bool{}
	for _, container := range a.config.GetTemplate().GetContainers() {
		running := processID(a.ledger.container(container.GetName()).GetRun()).Alive()
		for _, port := range container.GetPorts() {
			if ownNetwork(a.config) && port.GetPort() != 0 && !spec.Published(port) {
				continue
			}
			fixed := spec.HostPort(a.config.GetTemplate(), port)
			if fixed != 0 && !running && spec.Protocol(port) == pb.Protocol_PROTOCOL_UDP {
				if err := ports.CheckUDP(int(fixed)); err != nil {
					return claims, err
				}
			}
			if chosen[port.GetName()] = fixed; held[fixed] {
				continue // The same number, in the other protocol.
			}
			number, claim, err := claimPort(int(cmp.Or(fixed, saved.GetPorts()[port.GetName()])), running, fixed != 0)
			if err != nil {
				return claims, err
			}
			if chosen[port.GetName()], held[uint32(number)] = uint32(number), true; claim != nil {
				claims = append(claims, claim)
			}
		}
	}
	note := a.ledger.update
	if len(chosen) == 0 {
		note = a.ledger.assume // There was no choice, so the first container need not wait for the disk.
	}
	note(func(record *pb.PodAgentRecord) { record.Ports, record.PortsChosen = chosen, true })
	return claims, nil
}

func claimPort(wanted int, running, fixed bool) (int, *ports.Claim, error) {
	if wanted != 0 && running {
		claim, _ := ports.Hold(wanted) // Even unclaimed, it is the port that the container was given.
		return wanted, claim, nil
	}
	if wanted != 0 {
		if claim, err := ports.Take(wanted); err == nil || fixed {
			return wanted, claim, err
		}
	}
	claim, err := ports.Pick()
	if err != nil {
		return 0, nil, err
	}
	return claim.Port, claim, nil
}

// attach gives the pod its network, with the rules for its ports, before any container can listen.
func (k *keeper) attach(ctx context.Context) (err error) {
	template := k.config.GetTemplate()
	if k.config.Network = nil; k.runner.Fabric == nil || spec.Needs(template).GetRuntime() != pb.Runtime_RUNTIME_OCI {
		return nil
	}
	if k.config.Network, err = k.runner.Fabric.Attach(ctx, k.config.GetPod(), template); err != nil {
		return err
	}
	return k.openPorts(ctx, addressOf(k.config, k.folder.record().GetPorts()))
}

// openPorts must come before the report that tells others of them.
func (k *keeper) openPorts(ctx context.Context, address *pb.PodAddress) error {
	if k.runner.Fabric == nil || address == nil || proto.Equal(address, k.opened) {
		return nil
	}
	if err := k.runner.Fabric.SetPorts(ctx, k.config.GetPod(), k.config.GetTemplate(), address); err != nil {
		return err
	}
	k.opened = address
	return nil
}
