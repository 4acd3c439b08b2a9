package specfile

import (
	"strings"

	"go.yaml.in/yaml/v3"
)

// Files returns the files that a path stands for, as Load finds them. Its error is Errors.
func Files(path string) ([]string, error) {
	files, err := filesAt(path)
	if err != nil {
		return nil, Errors{fileError(path, err)}
	}
	return files, nil
}

// Text reads a file of any kind, in the encodings and within the size of a spec file. Errors go by the given name.
func (r Reader) Text(path, name string) (string, Errors) {
	data, err := r.ReadFile(path)
	if err != nil {
		return "", Errors{fileError(name, err)}
	}
	if len(data) > MaxFileBytes {
		return "", Errors{errorAt(name, 0, "larger than the limit of %d MiB", MaxFileBytes>>20)}
	}
	text, _, errs := decodeText(name, data)
	return text, errs
}

// Trees parses YAML or JSON that is not a spec, within the limits of one, so that its aliases are safe to expand.
func Trees(file, text string) ([]*yaml.Node, Errors) {
	src := &source{file: file, lines: strings.Split(text, "\n")}
	if errs := src.parseTrees(text); errs != nil {
		return nil, errs
	}
	if line, err := checkLimits(src.trees); err != nil {
		return nil, Errors{errorAt(file, line, "%v", err)}
	}
	return src.trees, nil
}
