// Package builtin holds the packages that ship with Drover. They are data and scripts, like any other.
package builtin

import "embed"

// FS has one folder for each package, under its name.
//
//go:embed zookeeper valkey
var FS embed.FS
