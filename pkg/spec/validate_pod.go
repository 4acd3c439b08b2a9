package spec

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

const maxContainers = 16

var variablePattern = regexp.MustCompile(`\$\(([A-Za-z_][A-Za-z0-9_]*)\)`)

// podProblems checks a resolved unit. Paths start inside the unit.
func podProblems(unit *pb.Unit) (ps Problems) {
	containers := unit.GetContainers()
	if len(containers) == 0 || len(containers) > maxContainers {
		ps.addf("containers", "a unit needs at least one container, and at most %d", maxContainers)
	}
	if update := unit.GetUpdate(); isZero(update.GetMaxSurge()) && isZero(update.GetMaxUnavailable()) {
		ps.addf("update", "with max_surge and max_unavailable both 0, no pod could be replaced; raise one")
	}
	plain := len(containers) > 0 && containers[0].GetImage() == ""
	if plain && unit.GetIsolation() != pb.Isolation_ISOLATION_UNSPECIFIED {
		ps.addf("isolation", needsImage)
	}
	ps.checkStorage(unit)

	variables, names := ps.checkPorts(containers), nameSet{}
	check := func(path Path, container *pb.Container) {
		switch {
		case container.GetImage() == "" && len(container.GetCommand()) == 0:
			ps.addf(path, "needs an image or a command")
		case (container.GetImage() == "") != plain:
			ps.addf(path, "a unit cannot mix images and plain processes; give every container an image, or none")
		case plain:
			ps.checkPlainProcess(path, container)
		}
		ps.checkLimits(path, container)
		ps.checkMounts(path.Field("mounts"), container, unit.GetVolumes())
		ps.checkPortVariables(path, container, variables)
	}
	for i, container := range containers {
		path := Path("containers").Index(i)
		names[container.GetName()] = true
		check(path, container)
		ps.checkProbe(path.Field("startup"), container.GetStartup(), container.GetPorts())
		ps.checkProbe(path.Field("readiness"), container.GetReadiness(), container.GetPorts())
		ps.checkProbe(path.Field("liveness"), container.GetLiveness(), container.GetPorts())
	}
	for i, container := range unit.GetInitContainers() {
		path := Path("init_containers").Index(i)
		names.check(&ps, path.Field("name"), container.GetName(), ValidName)
		check(path, container)
		if len(container.GetPorts()) > 0 || cmp.Or(container.GetStartup(), container.GetReadiness(), container.GetLiveness()) != nil {
			ps.addf(path, "an init container runs to its end, and has no ports or probes")
		}
	}
	return ps
}

func isZero(amount *pb.Amount) bool {
	return amount != nil && amount.GetCount() == 0 && amount.GetPercent() == 0
}

// checkPorts returns the variables that the ports are passed in.
func (ps *Problems) checkPorts(containers []*pb.Container) map[string]bool {
	names, numbers, variables := nameSet{}, map[uint32]bool{}, map[string]bool{}
	for i, container := range containers {
		for j, port := range container.GetPorts() {
			path := Path("containers").Index(i).Field("ports").Index(j)
			names.check(ps, path.Field("name"), port.GetName(), ValidName)
			if numbers[port.GetPort()] {
				ps.addf(path.Field("port"), "%d appears twice, and a pod's containers share one address", port.GetPort())
			}
			numbers[port.GetPort()] = port.GetPort() != 0
			variables["PORT_"+strings.ToUpper(strings.ReplaceAll(port.GetName(), "-", "_"))] = true
		}
	}
	return variables
}

// checkPortVariables looks only at $(PORT_...): anything else in that form may be meant for a shell.
func (ps *Problems) checkPortVariables(path Path, container *pb.Container, variables map[string]bool) {
	for _, word := range slices.Concat(container.GetCommand(), container.GetArgs()) {
		for _, match := range variablePattern.FindAllStringSubmatch(word, -1) {
			port, isPort := strings.CutPrefix(match[1], "PORT_")
			if _, inEnv := container.GetEnv()[match[1]]; isPort && !inEnv && !variables[match[1]] {
				ps.addf(path, "%s names no port; add ports: [{name: %s}]", match[0], strings.ToLower(strings.ReplaceAll(port, "_", "-")))
			}
		}
	}
}

func (ps *Problems) checkProbe(path Path, probe *pb.Probe, ports []*pb.Port) {
	switch kind := probe.GetKind().(type) {
	case *pb.Probe_Http:
		ps.checkProbePort(path.Field("http"), kind.Http.GetPort(), ports)
		if p := kind.Http.GetPath(); p != "" && !strings.HasPrefix(p, "/") {
			ps.addf(path.Field("http").Field("path"), "must start with /")
		}
	case *pb.Probe_Tcp:
		ps.checkProbePort(path.Field("tcp"), kind.Tcp.GetPort(), ports)
	case *pb.Probe_Grpc:
		ps.checkProbePort(path.Field("grpc"), kind.Grpc.GetPort(), ports)
	case nil:
		if probe != nil {
			ps.addf(path, "needs one of http, tcp, grpc and exec")
		}
	}
}

func (ps *Problems) checkProbePort(path Path, wanted string, ports []*pb.Port) {
	var names []string
	for _, port := range ports {
		if wanted == port.GetName() || port.GetPort() != 0 && wanted == strconv.Itoa(int(port.GetPort())) {
			return
		}
		names = append(names, port.GetName())
	}
	choice := cmp.Or(strings.Join(names, ", "), "it has none; declare one under ports")
	if wanted != "" {
		ps.addf(path.Field("port"), "%q is not one of the container's ports (%s)", wanted, choice)
	} else if len(ports) != 1 {
		ps.addf(path.Field("port"), "must name one of the container's ports (%s)", choice)
	}
}
