//go:build linux

// Package podlog keeps a container's output in bounded, rotated files, and reads
// it back as lines. It is internal to Atoll.
//
// A container writes to a FIFO that it holds open for reading too, so it neither
// fails nor loses output while nobody collects it. The kernel splices bytes from
// the FIFO into a file: they are never only in the collector's memory, and
// killing the collector at any instant loses and repeats nothing.
//
// A log is a series of numbered segments, and a segment is a series of frames:
// the time in Unix nanoseconds (8 bytes), a length (4 bytes) and that much output.
// Only a segment's last frame can be short. An empty frame ends a run of the
// container, and with it an unfinished line.
package podlog

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
)

const (
	fifoName      = "output"
	segmentFormat = "%d.log"
	headerBytes   = 12
)

func encodeHeader(at time.Time, length int) []byte {
	header := binary.BigEndian.AppendUint64(nil, uint64(at.UnixNano()))
	return binary.BigEndian.AppendUint32(header, uint32(length))
}

func decodeHeader(header []byte) (at time.Time, length int) {
	return time.Unix(0, int64(binary.BigEndian.Uint64(header))), int(binary.BigEndian.Uint32(header[8:]))
}

func segmentPath(dir string, number int) string {
	return filepath.Join(dir, fmt.Sprintf(segmentFormat, number))
}

// segments returns the numbers of a log's segments, in order. The first ever is 1.
func segments(dir string) ([]int, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var numbers []int
	for _, entry := range entries {
		var number int
		if _, err := fmt.Sscanf(entry.Name(), segmentFormat, &number); err == nil {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers, nil
}
