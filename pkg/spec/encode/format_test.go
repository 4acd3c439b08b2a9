package encode

import (
	"strings"
	"testing"
	"unicode"

	"go.yaml.in/yaml/v3"
)

func TestWhatATerminalObeysIsEscapedAndReadsBack(t *testing.T) {
	for r := range rune(0x3000) {
		if r == '\t' || r == '\n' || !unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control) {
			continue
		}
		key, value := "a"+string(r), "é\\"+string(r)+"\nb\n"
		for name, format := range map[string]func(*yaml.Node) ([]byte, error){"YAML": YAML, "JSON": JSON} {
			text, err := format(&yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{
				{Kind: yaml.ScalarNode, Tag: "!!str", Value: key}, {Kind: yaml.ScalarNode, Tag: "!!str", Value: value},
			}})
			var back map[string]string
			if err == nil {
				err = yaml.Unmarshal(text, &back)
			}
			if err != nil || strings.ContainsRune(string(text), r) || back[key] != value {
				t.Errorf("%U as %s is %q, and reads back as %q: %v", r, name, text, back, err)
			}
		}
	}
}
