// Package version says which build of Atoll is running. It is internal to Atoll.
package version

import "runtime/debug"

// String returns the module version that Go stamped into the binary, or "devel" if there is none.
func String() string {
	info, ok := debug.ReadBuildInfo()
	if !ok || info.Main.Version == "" || info.Main.Version == "(devel)" {
		return "devel"
	}
	return info.Main.Version
}
