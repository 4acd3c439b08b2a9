// Command generate writes schema.json from the protos. Run it with "go generate ./pkg/spec/schema".
package main

import (
	"encoding/json"
	"io/fs"
	"log"
	"os"
	"regexp"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
)

func main() {
	data, err := generate(os.DirFS("../../../protos"))
	if err == nil {
		err = os.WriteFile("schema.json", data, 0o644)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func generate(protos fs.FS) ([]byte, error) {
	comments, err := readComments(protos)
	if err != nil {
		return nil, err
	}
	data, err := json.MarshalIndent(build(comments), "", "  ")
	return append(data, '\n'), err
}

var (
	messageLine = regexp.MustCompile(`^message (\w+) \{`)
	fieldLine   = regexp.MustCompile(`^\s+\S.* (\w+) = \d+`)
)

// readComments returns the comment above each top-level message and each of its fields.
func readComments(protos fs.FS) (map[protoreflect.FullName]string, error) {
	files, err := fs.Glob(protos, "atoll/v1/*.proto")
	if err != nil {
		return nil, err
	}
	comments := map[protoreflect.FullName]string{}
	for _, file := range files {
		source, err := fs.ReadFile(protos, file)
		if err != nil {
			return nil, err
		}
		var message protoreflect.FullName
		var words []string
		for line := range strings.Lines(string(source)) {
			if text, isComment := strings.CutPrefix(strings.TrimSpace(line), "//"); isComment {
				words = append(words, strings.Fields(text)...)
				continue
			}
			if match := messageLine.FindStringSubmatch(line); match != nil {
				message = protoreflect.FullName("atoll.v1." + match[1])
				comments[message] = strings.Join(words, " ")
			} else if match := fieldLine.FindStringSubmatch(line); match != nil {
				comments[message.Append(protoreflect.Name(match[1]))] = strings.Join(words, " ")
			}
			words = nil
		}
	}
	return comments, nil
}
