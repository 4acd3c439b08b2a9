//go:build linux || darwin

package store

import (
	"math"
	"syscall"
)

// freeBytes returns the room on a folder's disk, which is boundless if it cannot be told.
func freeBytes(dir string) int64 {
	var disk syscall.Statfs_t
	if err := syscall.Statfs(dir, &disk); err != nil || disk.Blocks == 0 {
		return math.MaxInt64
	}
	return int64(disk.Bavail * uint64(disk.Bsize))
}
