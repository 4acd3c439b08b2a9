//go:build linux

package runtime

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// Unmount detaches whatever is mounted at a path, which need not exist.
func Unmount(path string) error {
	for os.Geteuid() == 0 {
		switch err := unix.Unmount(path, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW); {
		case errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EPERM):
			return nil // Nothing is mounted there, or the caller could not have mounted it.
		case err != nil:
			return &fs.PathError{Op: "unmount", Path: path, Err: err}
		}
	}
	return nil
}
