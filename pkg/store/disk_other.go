//go:build !linux && !darwin

package store

import "math"

// freeBytes cannot tell the room on a disk here.
func freeBytes(string) int64 { return math.MaxInt64 }
