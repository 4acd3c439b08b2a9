package specfile

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/atoll-platform/atoll/pkg/spec"
)

// maxErrorsShown keeps a wrong file from filling the screen.
const maxErrorsShown = 100

// An Error is a problem at a place in a file.
type Error struct {
	File string
	// Line is 0 for a problem with the whole file.
	Line int
	spec.Problem
}

func (e Error) String() string {
	if e.Line == 0 {
		return fmt.Sprintf("%s: %s", e.File, e.Problem)
	}
	return fmt.Sprintf("%s:%d: %s", e.File, e.Line, e.Problem)
}

// Errors is everything that is wrong with some files, in order of file and line.
type Errors []Error

func (errs Errors) Error() string {
	var lines []string
	for _, e := range errs[:min(len(errs), maxErrorsShown)] {
		lines = append(lines, e.String())
	}
	if more := len(errs) - len(lines); more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(lines, "\n")
}

func errorAt(file string, line int, format string, args ...any) Error {
	return Error{File: file, Line: line, Problem: spec.Problem{Message: fmt.Sprintf(format, args...)}}
}

func fileError(file string, err error) Error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok && pathErr.Path == file {
		err = pathErr.Err
	}
	return errorAt(file, 0, "%v", err)
}
