package main

import (
	"os"
	"strings"
	"testing"

	committed "github.com/atoll-platform/atoll/pkg/spec/schema"
)

func TestCommittedSchemaIsCurrentAndDescribesEveryField(t *testing.T) {
	want, err := generate(os.DirFS("../../../../protos"))
	if err != nil {
		t.Fatal(err)
	}
	if strings.ReplaceAll(committed.JSON(), "\r\n", "\n") != string(want) {
		t.Error(`schema.json is out of date; run "go generate ./pkg/spec/schema"`)
	}
	if strings.Contains(string(want), `"description": ""`) {
		t.Error("a field of a spec has no comment in its .proto file")
	}
}
