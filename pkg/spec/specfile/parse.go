package specfile

import (
	"errors"
	"io"
	"path/filepath"
	"regexp"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A source is a parsed file.
type source struct {
	file    string
	lines   []string
	storage storage
	isJSON  bool
	// trees holds each top-level value, and roots each document: a list stands for its items.
	trees, roots []*yaml.Node
}

// parse returns the documents up to the first syntax error, or no source if the file is unusable.
func parse(file string, data []byte) (*source, Errors) {
	if len(data) > maxFileBytes {
		return nil, Errors{errorAt(file, 0, "larger than the limit of %d MiB; split it into several files", maxFileBytes>>20)}
	}
	text, stored, errs := decodeText(file, data)
	if errs != nil {
		return nil, errs
	}
	src := &source{file: file, lines: strings.Split(text, "\n"), storage: stored}
	errs = src.parseTrees(text)
	if line, err := checkLimits(src.trees); err != nil {
		return nil, Errors{errorAt(file, line, "%v", err)}
	}
	for _, tree := range src.trees {
		if tree.Kind == yaml.SequenceNode {
			src.roots = append(src.roots, tree.Content...)
		} else if !isNull(tree) {
			src.roots = append(src.roots, tree)
		}
	}
	if len(src.roots) == 0 && errs == nil {
		return nil, Errors{errorAt(file, 0, "holds no spec; an empty file deletes nothing (for that, use \"atoll delete\")")}
	}
	return src, errs
}

func (s *source) parseTrees(text string) Errors {
	var jsonErrs Errors
	if start := strings.TrimSpace(text); strings.HasPrefix(start, "{") || strings.HasPrefix(start, "[") {
		if s.trees, jsonErrs = parseJSON(s.file, text); jsonErrs == nil {
			s.isJSON = true
			return nil
		}
	}
	// YAML would read some broken JSON as something else: a // comment as part of a key, say.
	if jsonErrs != nil && strings.EqualFold(filepath.Ext(s.file), ".json") {
		return jsonErrs
	}
	var err error
	if s.trees, err = parseYAML(text); err != nil {
		return s.syntaxErrors(err)
	}
	return nil
}

// versionDirective is rewritten, because the parser takes only 1.1. No value is read by the rules of either.
var versionDirective = regexp.MustCompile(`(?m)^%YAML 1\.2\b`)

func parseYAML(text string) (trees []*yaml.Node, err error) {
	parser := yaml.NewDecoder(strings.NewReader(versionDirective.ReplaceAllString(text, "%YAML 1.1")))
	for {
		var document yaml.Node
		if err := parser.Decode(&document); errors.Is(err, io.EOF) {
			return trees, nil
		} else if err != nil {
			return trees, err
		}
		trees = append(trees, document.Content...)
	}
}

var (
	yamlError      = regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)`)
	badIndentation = regexp.MustCompile(`^[ -]*([\t\x{a0}])\s*[^\s#]`)
	conflictMarker = regexp.MustCompile(`^(<{7}|>{7}) `)
)

// syntaxErrors words the parser's error for a person, and looks for its usual causes.
func (s *source) syntaxErrors(err error) (errs Errors) {
	line, problem := s.locate(err)
	for i, text := range s.lines {
		if conflictMarker.MatchString(text) {
			return Errors{errorAt(s.file, i+1, "an unfinished merge left this conflict marker; resolve it")}
		}
		// A tab above the error was accepted, as part of a block of text.
		if match := badIndentation.FindStringSubmatch(text); match != nil && match[1] != "\t" {
			errs = append(errs, errorAt(s.file, i+1, "indented with a no-break space, as text from a web page can be; use plain spaces"))
		} else if match != nil && i+1 >= line && (errs != nil || i+1 <= line+1) {
			errs = append(errs, errorAt(s.file, i+1, "indented with a tab, which YAML forbids; use spaces"))
		}
	}
	if errs != nil {
		return errs
	}
	return Errors{errorAt(s.file, line, "not valid YAML: %s; %s", problem, syntaxCure(problem))}
}

// locate finds the line of a syntax error. The parser often names the start of
// the enclosing block, so this seeks the shortest run of lines that fails the same way.
func (s *source) locate(err error) (line int, problem string) {
	match := yamlError.FindStringSubmatch(err.Error())
	if match == nil {
		return 0, err.Error()
	}
	from, _ := strconv.Atoi(match[1]) // Without a line, the search starts at the top.
	from = min(max(from, 1), len(s.lines))
	offset := sort.Search(min(len(s.lines)-from, maxSearchedLines), func(offset int) bool {
		_, shorter := parseYAML(strings.Join(s.lines[:from+offset], "\n") + "\n")
		return shorter != nil && shorter.Error() == err.Error()
	})
	if offset == maxSearchedLines {
		offset = 0
	}
	return min(from+offset, s.lastLine()), match[2]
}

// maxSearchedLines bounds locate to ten more parses of a file.
const maxSearchedLines = 1000

// lastLine returns the number of the last line that is not blank.
func (s *source) lastLine() int {
	last := len(s.lines)
	for last > 1 && strings.TrimSpace(s.lines[last-1]) == "" {
		last--
	}
	return last
}

func syntaxCure(problem string) string {
	has := func(part string) bool { return strings.Contains(problem, part) }
	switch {
	case has("end of stream"), has("document indicator"):
		return "close the quotes, and check that the file is not cut short"
	case has("',' or"), has("node content"):
		return "close each [ and {, put a value with any of ,[]{} in quotes, and check that the file is not cut short"
	case has("escape"), has("hexdecimal"):
		return "use single quotes round a value with a backslash"
	case has("anchor"), has("alphabetic"), has("cannot start any token"):
		return "put a value that starts with any of *&@`% in quotes"
	case has("expected ':'"):
		return "write name: value, with a space after the colon, and check that the file is not cut short"
	}
	return `check the indentation, and put a value that holds ": " in quotes`
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }
