package spec

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// A Path names a place in a spec, such as units[0].env.MODE.
type Path string

// Field returns the path of a field, or of a map's key, within p.
func (p Path) Field(name string) Path {
	odd := func(r rune) bool { return r != '_' && r != '-' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	switch {
	case name == "" || strings.ContainsFunc(name, odd):
		return p + Path("["+strconv.Quote(name)+"]")
	case p == "":
		return Path(name)
	}
	return p + "." + Path(name)
}

// Index returns the path of an item of the list at p.
func (p Path) Index(i int) Path { return p.item(strconv.Itoa(i)) }

func (p Path) item(label string) Path { return p + Path("["+label+"]") }

// A Problem is one thing that is wrong with a spec.
type Problem struct {
	Path    Path
	Message string
}

func (p Problem) String() string {
	if p.Path == "" {
		return p.Message
	}
	return string(p.Path) + ": " + p.Message
}

// Problems is the error that Validate and CheckLocations return.
type Problems []Problem

// maxProblemsShown keeps the error small enough for a gRPC status.
const maxProblemsShown = 50

func (ps Problems) Error() string {
	var lines []string
	for _, p := range ps[:min(len(ps), maxProblemsShown)] {
		lines = append(lines, p.String())
	}
	if more := len(ps) - len(lines); more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(lines, "\n")
}

func (ps *Problems) addf(path Path, format string, args ...any) {
	*ps = append(*ps, Problem{Path: path, Message: fmt.Sprintf(format, args...)})
}

func (ps Problems) orNil() error {
	if len(ps) == 0 {
		return nil
	}
	return ps
}
