package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTheSchemaAndTheReferenceAreCurrentAndDescribeEveryField(t *testing.T) {
	const root = "../../../.."
	files, err := generate(root)
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range files {
		committed, err := os.ReadFile(filepath.Join(root, name))
		if err != nil || strings.ReplaceAll(string(committed), "\r\n", "\n") != want {
			t.Errorf("%s is out of date; run scripts/generate", name)
		}
		if strings.Contains(want, `"description": ""`) {
			t.Error("a field of a spec has no comment in its .proto file")
		}
	}
}
