package cli

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/atoll-platform/atoll/pkg/cli/view"
	"github.com/atoll-platform/atoll/pkg/spec/encode"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

func explainCommand() *cli.Command {
	return &cli.Command{
		Name:      "explain",
		Usage:     "say why pods are pending and what would make them fit, or why they went where they did",
		ArgsUsage: "STAGE[/UNIT]",
		Flags:     []cli.Flag{switchFlag("pending", "leave out the pods that have a host"), onlyLocationFlag(), projectFlag(), outputFlag()},
		Action:    action(explainPods),
	}
}

func explainPods(ctx context.Context, inv *invocation) error {
	ref, unit, err := inv.unit()
	if err != nil {
		return err
	}
	sites, err := inv.sites(ctx)
	if err != nil {
		return err
	}
	pods, err := surveyStage(ctx, sites, func(ctx context.Context, s site) ([]*pb.Explanation, error) {
		response, err := ask(ctx, s.target, s.api.Explain, &pb.ExplainRequest{Project: ref.GetProject(), Stage: ref.GetName(), Unit: unit})
		return slices.DeleteFunc(response.GetPods(), func(x *pb.Explanation) bool { return inv.Bool("pending") && x.GetHost() != "" }), err
	})
	if err != nil {
		return err
	}
	return inv.printList(encode.List(pods), "no pods", func() { view.Explanations(inv.stdout, pods) })
}

func capacityCommand() *cli.Command {
	return &cli.Command{
		Name:   "capacity",
		Usage:  "show what each location has, and how much of it is requested, reserved and stranded",
		Flags:  []cli.Flag{onlyLocationFlag(), outputFlag()},
		Action: action(showCapacity),
	}
}

func showCapacity(ctx context.Context, inv *invocation) error {
	sites, err := inv.sites(ctx)
	if err != nil {
		return err
	}
	cells, err := survey(ctx, sites, func(ctx context.Context, s site) ([]*pb.CapacityInfo, error) {
		response, err := ask(ctx, s.target, s.api.GetCapacity, &pb.GetCapacityRequest{})
		if err != nil {
			return nil, err
		}
		return []*pb.CapacityInfo{response.GetCapacity()}, nil
	})
	if err != nil {
		return err
	}
	return inv.printList(encode.List(cells), "no locations", func() { view.Capacity(inv.stdout, cells) })
}

func checkpointCommand() *cli.Command {
	return &cli.Command{
		Name:  "checkpoint",
		Usage: "save a location's hosts and pods for the simulator",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "file", Aliases: []string{"f"}, Value: "-", Usage: "write to `FILE`, or - for stdout"},
			switchFlag("changes", "go back to before the latest changes, and add those, for \"sim replay\""), oneLocationFlag(),
		},
		Action: action(saveCheckpoint),
	}
}

func saveCheckpoint(ctx context.Context, inv *invocation) error {
	if err := inv.checkFileToSave(); err != nil {
		return err
	}
	s, err := inv.answeringSite(ctx)
	if err != nil {
		return err
	}
	ctx, abort := context.WithCancel(ctx)
	defer abort()
	stream, err := s.api.Checkpoint(ctx, &pb.CheckpointRequest{Changes: inv.Bool("changes")})
	if err != nil {
		return s.explain(err)
	}
	return download(s, abort, stream.Recv, inv.saveFile)
}

// checkFileToSave refuses a --file that is a folder, or that has none to go in.
func (inv *invocation) checkFileToSave() error {
	isFolder := func(path string) bool {
		info, err := os.Stat(path)
		return err == nil && info.IsDir()
	}
	switch path := inv.String("file"); {
	case path == "-":
	case isFolder(path):
		return inv.misuse("-f: %s is a folder", path)
	case !isFolder(filepath.Dir(path)):
		return inv.misuse("-f: there is no folder %s", filepath.Dir(path))
	}
	return nil
}

// saveFile writes to where --file says.
func (inv *invocation) saveFile(content io.Reader) error {
	if path := inv.String("file"); path != "-" {
		return save(path, content)
	}
	_, err := io.Copy(inv.stdout, content)
	return err
}
