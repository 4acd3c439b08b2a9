package server

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/atoll-platform/atoll/pkg/datadir"
)

const (
	// backupStamp sorts by time, and suits every file system.
	backupStamp = "20060102T150405Z"
	// backupRetry is the longest wait after a backup has failed.
	backupRetry = time.Minute
)

// A Schedule says when a member writes backups by itself. It needs no leader, and goes on across restarts.
type Schedule struct {
	// Dir is empty for no backups. Members and layers can share it.
	Dir   string
	Every time.Duration
	// Keep is how many of the member's newest files stay.
	Keep int
}

// A shelf is one member's files in the folder of a Schedule. It touches no others.
type shelf struct {
	Schedule
	prefix string
}

func (s *Shell) backUpOnSchedule(ctx context.Context) {
	files := shelf{Schedule: s.config.Backups, prefix: string(s.Scope()) + "_" + s.config.Name + "_"}
	for wait := files.due(time.Now()); ; {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return
		}
		path, err := files.add(time.Now(), func(w io.Writer) error { return s.writeBackup(ctx, w) })
		if wait = files.Every; err == nil {
			s.Log.Info().Str("file", path).Msg("wrote a backup")
			s.noteBackup(ctx)
		} else if wait = min(wait, backupRetry); ctx.Err() == nil {
			s.Log.Error().Err(err).Msg("the scheduled backup failed, and will be tried again")
		}
	}
}

func (s shelf) name(at time.Time) string { return s.prefix + at.UTC().Format(backupStamp) + ".backup" }

// times returns when each file was written, oldest first. A folder that cannot be read has none, and add says why.
func (s shelf) times() (times []time.Time) {
	entries, _ := os.ReadDir(s.Dir)
	for _, entry := range entries {
		stamp := strings.TrimSuffix(strings.TrimPrefix(entry.Name(), s.prefix), ".backup")
		if at, err := time.Parse(backupStamp, stamp); err == nil && entry.Name() == s.name(at) {
			times = append(times, at)
		}
	}
	return times
}

// due returns the time until the next backup.
func (s shelf) due(now time.Time) time.Duration {
	times := s.times()
	if len(times) == 0 {
		return 0
	}
	return min(max(times[len(times)-1].Add(s.Every).Sub(now), 0), s.Every)
}

// add writes a file, and only then deletes the oldest.
func (s shelf) add(now time.Time, write func(io.Writer) error) (path string, err error) {
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return "", err
	}
	s.sweep()
	older := s.times()
	path = filepath.Join(s.Dir, s.name(now))
	if err := datadir.WriteWith(path, write); err != nil {
		return "", err
	}
	for _, at := range older[:max(len(older)+1-s.Keep, 0)] {
		if s.name(at) != s.name(now) {
			err = errors.Join(err, os.Remove(filepath.Join(s.Dir, s.name(at))))
		}
	}
	return path, err
}

// sweep deletes what a crash left of a file that was being written.
func (s shelf) sweep() {
	entries, _ := os.ReadDir(s.Dir)
	for _, entry := range entries {
		rest, ours := strings.CutPrefix(entry.Name(), "."+s.prefix)
		stamp, _, unfinished := strings.Cut(rest, ".backup.")
		if _, err := time.Parse(backupStamp, stamp); err == nil && ours && unfinished {
			_ = os.Remove(filepath.Join(s.Dir, entry.Name())) // It only wastes space.
		}
	}
}
