// Package scenarios holds the tests that keep Atoll's promises. Each runs a
// testbed of real processes, acts on it through the command line, and checks what
// the pods really answer. It is internal to Atoll, and has no code but its tests.
package scenarios
