//go:build !linux

package main

import "github.com/urfave/cli/v2"

// platformCommands returns nothing: hosts and the testbed need Linux.
func platformCommands() []*cli.Command { return nil }

var powerCut func(clientFile, location string) (func(drill string) error, error)
