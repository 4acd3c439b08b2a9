// Command typecheck checks that a program would compile for other platforms. It reads
// the source and generates no code, which takes a fraction of the time of a cross-build.
//
//	typecheck DIR OS/ARCH...
package main

import (
	"log"
	"os"
	"strings"

	"golang.org/x/tools/go/packages"
)

func main() {
	if len(os.Args) < 3 {
		log.Fatal("usage: typecheck DIR OS/ARCH...")
	}
	for _, platform := range os.Args[2:] {
		system, architecture, _ := strings.Cut(platform, "/")
		loaded, err := packages.Load(&packages.Config{
			Mode: packages.LoadAllSyntax &^ packages.NeedTypesInfo,
			Dir:  os.Args[1],
			Env:  append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system, "GOARCH="+architecture),
		}, ".")
		if err != nil {
			log.Fatalf("%s: %v", platform, err)
		}
		if packages.PrintErrors(loaded) > 0 {
			log.Fatalf("it does not compile for %s", platform)
		}
	}
}
