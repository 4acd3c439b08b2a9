//go:build linux

package app

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"time"
)

// A ledger is a file of lines. The first is the time at which it was begun, which tells one volume's from another's.
type ledger struct {
	path  string
	begun time.Time
}

// openLedger begins one if there is none. With no path, it returns one that takes no lines.
func openLedger(path string) (*ledger, error) {
	l := &ledger{path: path}
	if path == "" {
		return l, nil
	}
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || (err == nil && info.Size() == 0) {
		err = l.add(time.Now().Format(time.RFC3339Nano))
	}
	if err != nil {
		return nil, err
	}
	l.begun, _, err = ReadLedger(path)
	return l, err
}

func (l *ledger) add(line string) error {
	file, err := os.OpenFile(l.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|os.O_SYNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(line + "\n")
	return errors.Join(err, file.Close())
}

// ReadLedger returns when a ledger was begun, and the lines that were added to it.
func ReadLedger(path string) (begun time.Time, lines []string, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return begun, nil, err
	}
	lines = strings.Split(strings.TrimSuffix(string(text), "\n"), "\n")
	begun, err = time.Parse(time.RFC3339Nano, lines[0])
	return begun, lines[1:], err
}
