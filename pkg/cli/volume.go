package cli

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/atoll-platform/atoll/pkg/cli/view"
	"github.com/atoll-platform/atoll/pkg/ids"
	"github.com/atoll-platform/atoll/pkg/spec"
	"github.com/atoll-platform/atoll/pkg/spec/encode"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

const volumeUsage = "STAGE/UNIT/SLOT/NAME"

func volumeCommand() *cli.Command {
	inOne := func(more ...cli.Flag) []cli.Flag {
		return append(more, oneLocationFlag(), projectFlag())
	}
	file := func(usage string) cli.Flag {
		return &cli.StringFlag{Name: "file", Aliases: []string{"f"}, Usage: usage}
	}
	return &cli.Command{
		Name:  "volume",
		Usage: "list, move and give up persistent volumes",
		Subcommands: []*cli.Command{{
			Name:      "list",
			Usage:     "list persistent volumes, straight from the locations",
			ArgsUsage: "[STAGE]",
			Flags:     []cli.Flag{onlyLocationFlag(), projectFlag(), allProjectsFlag(), outputFlag()},
			Action:    action(listVolumes),
		}, {
			Name:      "export",
			Usage:     "write a volume's content as a tar archive",
			ArgsUsage: volumeUsage + "|ID",
			UsageText: "atoll volume export " + volumeUsage + "|ID -f FILE [FLAGS]",
			Flags:     inOne(file("the `FILE` to write, or - for stdout"), switchFlag("live", "go ahead although a pod has the volume")),
			Action:    action(exportVolume),
		}, {
			Name:      "import",
			Usage:     "make a slot's volume from a tar archive",
			ArgsUsage: volumeUsage,
			UsageText: "atoll volume import " + volumeUsage + " -f FILE --host HOST [FLAGS]",
			Flags:     inOne(file("the `FILE` to read, which may be gzipped, or - for stdin"), &cli.StringFlag{Name: "host", Usage: "the `HOST` that is to have it"}),
			Action:    action(importVolume),
		}, {
			Name:      "release",
			Usage:     "delete a volume, or all of a slot's, and so free the slot to run on any host",
			ArgsUsage: "STAGE/UNIT/SLOT[/NAME]|ID",
			UsageText: "atoll volume release STAGE/UNIT/SLOT[/NAME]|ID --yes [FLAGS]",
			Flags:     inOne(yesFlag()),
			Action:    action(releaseVolumes),
		}},
	}
}

func (s site) volumes(ctx context.Context, project, stage string) ([]*pb.VolumeInfo, error) {
	return allPages(func(token string) ([]*pb.VolumeInfo, string, error) {
		page, err := ask(ctx, s.target, s.api.ListVolumes, &pb.ListVolumesRequest{Project: project, Stage: stage, PageToken: token})
		return page.GetVolumes(), page.GetNextPageToken(), err
	})
}

func listVolumes(ctx context.Context, inv *invocation) error {
	sites, err := inv.sites(ctx)
	if err != nil {
		return err
	}
	volumes, err := survey(ctx, sites, func(ctx context.Context, s site) ([]*pb.VolumeInfo, error) {
		return s.volumes(ctx, inv.project(), inv.Args().First())
	})
	if err != nil {
		return err
	}
	return inv.printList(encode.List(volumes), "no volumes", func() { view.Volumes(inv.stdout, volumes, time.Now()) })
}

// namedVolumes returns those that the first argument names. Only its id names a volume that has been replaced.
func (inv *invocation) namedVolumes(ctx context.Context) (site, []*pb.VolumeInfo, error) {
	s, err := inv.oneSite(ctx)
	if err != nil {
		return s, nil, err
	}
	name := inv.Args().First()
	volumes, err := s.volumes(ctx, inv.project(), "")
	volumes = slices.DeleteFunc(volumes, func(v *pb.VolumeInfo) bool {
		full := view.VolumeName(v)
		retired := v.GetState() == pb.VolumeState_VOLUME_STATE_REPLACED || v.GetState() == pb.VolumeState_VOLUME_STATE_RELEASED
		return v.GetId() != name && (retired || (full != name && full != name+"/"+v.GetName()))
	})
	if err == nil && len(volumes) == 0 {
		err = exitf(exitUsage, `%s has no volume %q; see "atoll volume list"`, s.location, name)
	}
	return s, volumes, err
}

func exportVolume(ctx context.Context, inv *invocation) error {
	path := inv.String("file")
	if path == "" || (path == "-" && inv.stdout.IsTerminal()) {
		return inv.misuse("name a file with -f, or give - and redirect stdout")
	}
	s, volumes, err := inv.namedVolumes(ctx)
	if err != nil {
		return err
	}
	if len(volumes) > 1 {
		return inv.misuse("the slot has %d volumes; name one, such as %s", len(volumes), view.VolumeName(volumes[0]))
	}
	ctx, abort := context.WithCancel(ctx)
	defer abort()
	stream, err := s.api.ExportVolume(ctx, &pb.ExportVolumeRequest{Id: volumes[0].GetId(), Live: inv.Bool("live")})
	if err != nil {
		return s.explain(err)
	}
	return download(s, abort, stream.Recv, inv.saveFile)
}

func importVolume(ctx context.Context, inv *invocation) error {
	volume, err := inv.newVolume()
	if err != nil {
		return err
	}
	content, err := inv.openArchive()
	if err != nil {
		return cli.Exit(err, exitUsage)
	}
	defer content.Close()
	s, err := inv.oneSite(ctx)
	if err != nil {
		return err
	}
	// This also finds the leader, which a stream would not.
	if _, err := s.volumes(ctx, volume.GetProject(), volume.GetStage()); err != nil {
		return err
	}
	ctx, abort := context.WithCancel(ctx)
	defer abort()
	stream, err := s.api.ImportVolume(ctx)
	if err != nil {
		return s.explain(err)
	}
	_ = stream.Send(&pb.ImportVolumeRequest{Volume: volume}) // Receiving says why it failed.
	send := func(input *pb.CallInput) error { return stream.Send(&pb.ImportVolumeRequest{Input: input}) }
	if err := upload(s, abort, send, stream.Recv, func(w io.Writer) error { return copyUnzipped(w, content) }); err != nil {
		if exitCode(err) == exitUnreachable {
			return fmt.Errorf("%w\nSee \"atoll volume list\" before you try again", err)
		}
		return fmt.Errorf("%w\nNothing was imported", err)
	}
	inv.stdout.Linef("%s is on %s in %s", inv.Args().First(), volume.GetHost(), s.location)
	return nil
}

func (inv *invocation) newVolume() (*pb.NewVolume, error) {
	parts := strings.Split(inv.Args().First(), "/")
	if len(parts) != 4 {
		return nil, inv.misuse("%q is not %s", inv.Args().First(), volumeUsage)
	}
	slot, err := strconv.ParseUint(parts[2], 10, 31)
	if err != nil {
		return nil, inv.misuse("slot %q is not a number from 0", parts[2])
	}
	if err := cmp.Or(spec.ValidName(parts[0]), spec.ValidName(parts[1]), spec.ValidName(parts[3])); err != nil {
		return nil, inv.misuse("%v", err)
	}
	if inv.String("host") == "" || inv.String("file") == "" {
		return nil, inv.misuse("--host and -f are both required")
	}
	return &pb.NewVolume{Project: inv.project(), Stage: parts[0], Unit: parts[1], Slot: uint32(slot), Name: parts[3], Host: inv.String("host")}, nil
}

func (inv *invocation) openArchive() (io.ReadCloser, error) {
	if inv.String("file") == "-" {
		return io.NopCloser(inv.App.Reader), nil
	}
	return os.Open(inv.String("file"))
}

func copyUnzipped(w io.Writer, r io.Reader) (err error) {
	buffered := bufio.NewReader(r)
	if magic, _ := buffered.Peek(2); string(magic) != "\x1f\x8b" {
		r = buffered
	} else if r, err = gzip.NewReader(buffered); err != nil {
		return err
	}
	_, err = io.Copy(w, r)
	return err
}

func releaseVolumes(ctx context.Context, inv *invocation) error {
	s, volumes, err := inv.namedVolumes(ctx)
	if err != nil {
		return err
	}
	if !inv.Bool("yes") {
		view.Volumes(inv.stderr, volumes, time.Now())
		return inv.misuse("this deletes the data for good, and a lost host deletes it if it returns; export it first if you need it, and then add --yes")
	}
	request := &pb.ReleaseVolumesRequest{RequestId: ids.New()}
	for _, volume := range volumes {
		request.Ids = append(request.Ids, volume.GetId())
	}
	if _, err := insist(ctx, s.target, s.api.ReleaseVolumes, request); err != nil {
		return err
	}
	for _, volume := range volumes {
		inv.stdout.Linef("released %s, on %s in %s", view.VolumeName(volume), volume.GetHost(), s.location)
	}
	return nil
}
