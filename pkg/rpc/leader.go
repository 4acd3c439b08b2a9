package rpc

import (
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/atoll-platform/atoll/protos/atoll/v1"
)

// NotLeader is the error with which a follower sends a caller on. The address is empty during an election.
func NotLeader(leaderAddress string) error {
	plain := status.New(codes.Unavailable, "the servers are electing a leader")
	if leaderAddress != "" {
		plain = status.New(codes.Unavailable, "the leader is at "+leaderAddress)
	}
	detailed, err := plain.WithDetails(&pb.NotLeader{LeaderAddress: leaderAddress})
	if err != nil {
		return plain.Err()
	}
	return detailed.Err()
}

// Redirected reports whether a call reached a follower, and where that follower sent it.
func Redirected(err error) (leaderAddress string, ok bool) {
	for _, detail := range status.Convert(err).Details() {
		if redirect, ok := detail.(*pb.NotLeader); ok {
			return redirect.GetLeaderAddress(), true
		}
	}
	return "", false
}
