//go:build linux

package agent

import (
	"context"
	"fmt"
	"strings"
	"sync"

	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// answerLogCall sends a pod's output on a stream of its own. If that stream fails,
// the reader at its other end is told by the location; there is nothing to do here.
func (a *agent) answerLogCall(ctx context.Context, call *pb.LogCall) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := pb.NewFleetServiceClient(a.Conn).SendLogs(ctx)
	if err != nil {
		a.Log.Warn().Err(err).Msg("cannot open a log stream")
		return
	}
	_ = stream.Send(&pb.SendLogsRequest{CallId: call.GetId()})

	// The location answers early if its reader leaves, which is how following a quiet pod ends.
	var answer sync.WaitGroup
	defer answer.Wait()
	answer.Go(func() { defer cancel(); _ = stream.RecvMsg(&pb.SendLogsResponse{}) })

	err = a.readLogs(ctx, call.GetQuery(), func(lines []*pb.LogLine) error {
		return stream.Send(&pb.SendLogsRequest{Lines: lines})
	})
	if err != nil {
		_ = stream.Send(&pb.SendLogsRequest{Error: strings.ToValidUTF8(err.Error(), "?")})
	}
	_ = stream.CloseSend()
}

func (a *agent) readLogs(ctx context.Context, query *pb.LogQuery, send func([]*pb.LogLine) error) error {
	a.mu.Lock()
	p := a.pods[query.GetPod()]
	if p == nil {
		a.mu.Unlock()
		return fmt.Errorf("pod %s is not on its host", query.GetPod())
	}
	assignment := p.assignment
	a.mu.Unlock()
	return a.Runner.Logs(ctx, assignment, query, p.gone, send)
}
