package fleet

import (
	"time"

	"github.com/atoll-platform/atoll/location/directory"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// listingPause follows each update of a host's directory, so that a busy location's changes travel in batches.
const listingPause = 100 * time.Millisecond

// A listingSender keeps one host's copy of the directory up to date, a message at a time.
type listingSender struct {
	// due is closed when next should be called.
	due <-chan struct{}

	directory *directory.Directory
	mark      []byte
	unsent    []*pb.DirectoryUpdate
}

func newListingSender(d *directory.Directory, mark []byte) *listingSender {
	return &listingSender{due: d.Built, directory: d, mark: mark}
}

// next returns what to send, which may be nothing.
func (s *listingSender) next() *pb.DirectoryUpdate {
	if len(s.unsent) == 0 {
		var changed <-chan struct{}
		if s.unsent, changed = s.directory.Since(s.mark); len(s.unsent) == 0 {
			s.due = changed
			return nil
		}
	}
	part := s.unsent[0]
	if s.unsent = s.unsent[1:]; len(s.unsent) == 0 {
		s.mark = part.GetMark()
		s.rest()
	}
	return part
}

func (s *listingSender) rest() {
	rested := make(chan struct{})
	time.AfterFunc(listingPause, func() { close(rested) })
	s.due = rested
}
