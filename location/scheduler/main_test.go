package scheduler_test

import (
	"flag"
	"testing"
)

// TestMain fixes the property tests' seed. Pass -rapid.seed=N to try another, or 0 for a random one.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	m.Run()
}
