package fleet

import (
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/atoll-platform/atoll/pkg/ids"
	"github.com/atoll-platform/atoll/pkg/rpc"
	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// answerTimeout is how long a host has to open the stream that it was asked for.
const answerTimeout = 4 * time.Second

// A logCall joins a reader to the stream that a host opens for it. Hosts listen on no port for this.
type logCall struct {
	host     string
	answered chan logAnswer
	// finished is closed when the reader is done with the stream.
	finished chan struct{}
}

type logAnswer struct {
	first  *pb.SendLogsRequest
	stream pb.FleetService_SendLogsServer
}

// ReadLogs asks a host for a pod's output and passes it to send, beginning as soon as the host answers.
func (f *Fleet) ReadLogs(ctx context.Context, host string, query *pb.LogQuery, send func([]*pb.LogLine) error) error {
	id := ids.New()
	call := &logCall{host: host, answered: make(chan logAnswer), finished: make(chan struct{})}
	f.mu.Lock()
	f.logCalls[id] = call
	var requests chan<- *pb.LogCall
	if p := f.hosts[host]; p != nil && p.session != nil {
		requests = p.session.logCalls
	}
	f.mu.Unlock()
	finish := context.AfterFunc(ctx, func() { f.finish(id, call) })
	defer func() {
		if finish() {
			f.finish(id, call)
		}
	}()

	absent := status.Errorf(codes.Unavailable, "the pod's host, %s, is out of contact", host)
	if requests == nil {
		return absent
	}
	for timeout := time.After(answerTimeout); ; {
		select {
		case requests <- &pb.LogCall{Id: id, Query: query}:
			requests = nil
		case answer := <-call.answered:
			return relay(answer, send, absent)
		case <-timeout:
			return absent
		case <-ctx.Done():
			return status.FromContextError(ctx.Err()).Err()
		}
	}
}

// finish makes SendLogs return, which also interrupts a relay that is waiting for the host.
func (f *Fleet) finish(id string, call *logCall) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.logCalls, id)
	close(call.finished)
}

func relay(answer logAnswer, send func([]*pb.LogLine) error, absent error) error {
	for message := answer.first; ; {
		if err := send(message.GetLines()); err != nil {
			return err
		}
		if message.GetError() != "" {
			return status.Error(codes.FailedPrecondition, message.GetError())
		}
		var err error
		if message, err = answer.stream.Recv(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return absent
		}
	}
}

// SendLogs lends a host's stream to the reader that asked for it.
func (f *Fleet) SendLogs(caller rpc.Caller, stream pb.FleetService_SendLogsServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	f.mu.Lock()
	call := f.logCalls[first.GetCallId()]
	f.mu.Unlock()
	if call == nil || call.host != caller.Name {
		return status.Error(codes.NotFound, "nobody is waiting for these logs")
	}
	select {
	case call.answered <- logAnswer{first: first, stream: stream}:
		<-call.finished
	case <-call.finished:
	}
	return stream.SendAndClose(&pb.SendLogsResponse{})
}
