package main

import "testing"

func TestOnlyACallWithEffectsAfterAnErrorIsFound(t *testing.T) {
	found, err := check(".", "./testdata/sample")
	if err != nil || len(found) != 1 || found[0].Line != 9 {
		t.Fatalf("found %v, %v; want line 9 alone", found, err)
	}
}
