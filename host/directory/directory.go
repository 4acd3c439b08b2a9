//go:build linux

// Package directory is a host's copy of its location's directory. It is internal to Atoll.
//
// The copy is a journal of updates, each with a checksum and the mark that it leads
// to. Whatever a crash leaves of it is the directory as it was at some mark.
package directory

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"maps"
	"os"
	"sync"

	"github.com/rs/zerolog"
	"google.golang.org/protobuf/proto"

	"github.com/atoll-platform/atoll/pkg/datadir"
	"github.com/atoll-platform/atoll/pkg/discovery"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

const (
	headerBytes = 8 // a length and a checksum
	// slackBytes is how much a journal may grow, beyond doubling, before it is written afresh.
	slackBytes = 1 << 20
)

// A Copy is safe for concurrent use.
type Copy struct {
	*discovery.Directory
	path, host string
	log        zerolog.Logger

	mu   sync.Mutex
	mark []byte
	// room is how much more may be appended to the journal. It is 0 if the journal cannot be relied on.
	room    int
	changed func(map[string]*pb.Listing)
}

// Open reads as much of a journal as is whole. A missing one is empty.
func Open(path, location, host string, log zerolog.Logger) *Copy {
	c := &Copy{Directory: discovery.New(location), path: path, host: host, log: log, changed: func(map[string]*pb.Listing) {}}
	journal, err := os.ReadFile(path)
	for err == nil && len(journal) > 0 {
		update := &pb.DirectoryUpdate{}
		if journal, err = decode(journal, update); err == nil {
			c.Set(update.GetListings())
			c.mark = update.GetMark()
		}
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		log.Warn().Err(err).Str("file", path).Msg("using part of the directory, until the location sends the rest")
	}
	return c
}

// Own returns the host's own listing, or nil.
func (c *Copy) Own() *pb.HostListing { return c.Get(discovery.HostKey(c.host)).GetHost() }

// Subnet returns the host's own, or nothing.
func (c *Copy) Subnet() string { return c.Own().GetSubnet() }

// Mark says what the copy holds.
func (c *Copy) Mark() []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.mark
}

// Watch calls changed with every listing, and then with those of each update. It must not block.
func (c *Copy) Watch(changed func(map[string]*pb.Listing)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.changed = changed
	changed(c.All())
}

// Apply stores a whole update and then shows it. If it cannot be stored it is shown all the same: old names are worse than names that a reboot loses.
func (c *Copy) Apply(update *pb.DirectoryUpdate) {
	c.mu.Lock()
	defer c.mu.Unlock()
	listings := map[string]*pb.Listing{}
	if update.GetResetAll() {
		for key := range c.All() {
			listings[key] = &pb.Listing{}
		}
	}
	maps.Copy(listings, update.GetListings())
	if err := c.store(&pb.DirectoryUpdate{Listings: listings, Mark: update.GetMark()}); err != nil {
		c.room = 0
		c.log.Error().Err(err).Msg("cannot store the directory")
	}
	c.Set(listings)
	c.mark = update.GetMark()
	c.changed(listings)
}

func (c *Copy) store(update *pb.DirectoryUpdate) error {
	if c.path == "" {
		return nil
	}
	if c.room -= headerBytes + proto.Size(update); c.room > 0 {
		record, err := encode(update)
		if err != nil {
			return err
		}
		journal, err := os.OpenFile(c.path, os.O_WRONLY|os.O_APPEND, 0)
		if err != nil {
			return err
		}
		_, err = journal.Write(record)
		return errors.Join(err, journal.Sync(), journal.Close())
	}
	whole := c.All()
	maps.Copy(whole, update.GetListings())
	maps.DeleteFunc(whole, func(_ string, listing *pb.Listing) bool { return listing.GetKind() == nil })
	record, err := encode(&pb.DirectoryUpdate{Listings: whole, Mark: update.GetMark()})
	if err != nil {
		return err
	}
	c.room = len(record) + slackBytes
	return datadir.WriteFile(c.path, record)
}

func encode(update *pb.DirectoryUpdate) ([]byte, error) {
	record, err := proto.MarshalOptions{}.MarshalAppend(make([]byte, headerBytes), update)
	if err == nil {
		binary.BigEndian.PutUint32(record, uint32(len(record)-headerBytes))
		binary.BigEndian.PutUint32(record[4:], crc32.ChecksumIEEE(record[headerBytes:]))
	}
	return record, err
}

func decode(journal []byte, update *pb.DirectoryUpdate) (rest []byte, err error) {
	if len(journal) >= headerBytes {
		length, body := int(binary.BigEndian.Uint32(journal)), journal[headerBytes:]
		if length > 0 && length <= len(body) && crc32.ChecksumIEEE(body[:length]) == binary.BigEndian.Uint32(journal[4:]) {
			return body[length:], proto.Unmarshal(body[:length], update)
		}
	}
	return nil, errors.New("a record is damaged or cut short")
}
