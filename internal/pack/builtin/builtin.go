// Package builtin holds the packages that ship with Drover. They are data and scripts, like any other.
package builtin

import "embed"

// FS has one folder for each package, under its name, and NAME-VERSION for each former version that
// was released, which manifests may still name.
//
//go:embed zookeeper valkey valkey-1.0.0
var FS embed.FS
