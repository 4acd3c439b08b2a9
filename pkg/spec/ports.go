package spec

import (
	"cmp"
	"fmt"
	"net/netip"
	"strconv"

	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// Ports returns those of all a template's containers.
func Ports(template *pb.PodTemplate) (ports []*pb.Port) {
	for _, container := range template.GetContainers() {
		ports = append(ports, container.GetPorts()...)
	}
	return ports
}

// Protocol returns what a port speaks.
func Protocol(port *pb.Port) pb.Protocol { return cmp.Or(port.GetProtocol(), pb.Protocol_PROTOCOL_TCP) }

// Published reports whether a port is to be reached through its host's address.
func Published(port *pb.Port) bool {
	return port.GetPublish() || port.GetExport() || port.GetHostPort() != 0
}

// HostPort returns the port of the host that a port must have, or 0 if any will do.
func HostPort(template *pb.PodTemplate, port *pb.Port) uint32 {
	if template.GetNetwork() == pb.Network_NETWORK_HOST {
		return cmp.Or(port.GetHostPort(), port.GetPort())
	}
	return port.GetHostPort()
}

// ParseCIDR reads a range of IPv4 addresses, or a single one.
func ParseCIDR(text string) (netip.Prefix, error) {
	prefix, err := netip.ParsePrefix(text)
	if address, notOne := netip.ParseAddr(text); notOne == nil {
		prefix, err = netip.PrefixFrom(address, address.BitLen()), nil
	}
	switch {
	case err != nil || !prefix.Addr().Is4():
		return prefix, fmt.Errorf("%q is not a range of IPv4 addresses, such as 192.0.2.0/24", text)
	case prefix != prefix.Masked():
		return prefix, fmt.Errorf("%s does not start its range; write %s, or %s/32 for that address alone", text, prefix.Masked(), prefix.Addr())
	}
	return prefix, nil
}

// PortNamed returns the port that a probe means by a name, a number or nothing, or nil.
func PortNamed(ports []*pb.Port, wanted string) *pb.Port {
	for _, port := range ports {
		if wanted == port.GetName() || (port.GetPort() != 0 && wanted == strconv.Itoa(int(port.GetPort()))) || (wanted == "" && len(ports) == 1) {
			return port
		}
	}
	return nil
}
