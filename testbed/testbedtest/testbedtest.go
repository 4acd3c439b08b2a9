// Package testbedtest gives tests the atoll binary that their testbeds run. It is internal to Atoll.
package testbedtest

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
)

// Main is a TestMain that first sets binary: to ATOLL_TEST_BINARY, so that
// several packages can share one build, or else to a build of this checkout.
func Main(m interface{ Run() int }, binary *string) {
	if *binary = os.Getenv("ATOLL_TEST_BINARY"); *binary == "" {
		dir, err := os.MkdirTemp("", "atoll-binary-")
		if err != nil {
			panic(err)
		}
		defer os.RemoveAll(dir)
		*binary = filepath.Join(dir, "atoll")
		build := exec.Command("go", "build", "-buildvcs=false", "-o", *binary, "github.com/atoll-platform/atoll")
		if output, err := build.CombinedOutput(); err != nil {
			panic(fmt.Sprintf("go build: %v\n%s", err, output))
		}
	}
	// Such tests wait much of the time. One to a core, a small machine would not finish them within the default timeout. -parallel still wins.
	if err := flag.Set("test.parallel", strconv.Itoa(max(6, runtime.GOMAXPROCS(0)))); err != nil {
		panic(err)
	}
	m.Run()
}
