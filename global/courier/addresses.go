package courier

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/atoll-platform/atoll/pkg/store"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// keepAddresses replaces the addresses that the courier dialled with those that the location gives as its own.
// The dispatcher then starts the courier afresh. An operator's change in the meantime stands.
func (c *courier) keepAddresses(ctx context.Context, dialled *pb.Location, addresses []string) {
	row := c.tables.Locations.Get(c.name)
	if !proto.Equal(row.Value.GetLocation(), dialled) {
		return
	}
	registration := proto.CloneOf(row.Value)
	if len(dialled.GetCourierAddresses()) > 0 {
		registration.Location.CourierAddresses = addresses
	} else {
		registration.Location.Addresses = addresses
	}
	var change store.Change
	c.tables.Locations.Swap(&change, row, registration)
	if err := c.term.Commit(ctx, &change); err != nil && ctx.Err() == nil {
		c.log.Warn().Err(err).Msg("could not record the location's new addresses")
	}
}
