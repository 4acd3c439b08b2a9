package cli

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/atoll-platform/atoll/pkg/registry"
	"github.com/atoll-platform/atoll/pkg/spec"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

const (
	// pinTimeout is short, because an on-call write must not wait for a registry that is part of the outage.
	pinTimeout = 3 * time.Second
	pinsAtOnce = 16
)

// pinImages gives the images of edits the digests that their tags name now. The client does
// it, since it has the user's credentials, and so that no server depends on a registry.
func (inv *invocation) pinImages(ctx context.Context, edits []*pb.Edit) error {
	var images []string
	for _, edit := range edits {
		images = append(images, spec.Unpinned(edit.GetApply())...)
	}
	slices.Sort(images)
	images = slices.Compact(images)

	pinned, errs := make([]string, len(images)), make([]error, len(images))
	var asking errgroup.Group
	asking.SetLimit(pinsAtOnce)
	for i, image := range images {
		asking.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, pinTimeout)
			defer cancel()
			pinned[i], errs[i] = new(registry.Client).Pin(ctx, image)
			return nil
		})
	}
	_ = asking.Wait() // They return no errors.

	pins := spec.Pins{}
	for i, image := range images {
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case errs[i] == nil:
			pins[image] = pinned[i]
		case errors.Is(errs[i], registry.ErrNotFound) && !inv.IsSet("location"):
			return exitf(exitUsage, "%v\nPush it first, or correct its name. Nothing was written.", errs[i])
		default:
			inv.stderr.Linef("warning: %v; the tag keeps the digest that the stage has for it, or else each host resolves it", errs[i])
		}
	}
	for _, edit := range edits {
		if apply, ok := edit.GetAction().(*pb.Edit_Apply); ok {
			apply.Apply = pins.Apply(apply.Apply)
		}
	}
	return nil
}
