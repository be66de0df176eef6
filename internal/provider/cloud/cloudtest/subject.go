// Package cloudtest is the one suite that every cloud and every provider must pass.
package cloudtest

import (
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/cloud/backing"
	"github.com/drover/drover/internal/provider/cloud"
)

// A Start starts an empty emulator that takes its machines and disks from the backing, and lets
// each request pass the trap. It ends with the test.
type Start func(t testing.TB, machines backing.Backing, trap *Trap) Subject

// A Subject is a cloud with its emulator.
type Subject struct {
	// New returns the cloud as a process that has just started has it, with short waits.
	New func() cloud.Cloud
	// Config leads to the emulator. Its secrets have their values, and nothing else.
	Config api.Provider
	// Refused is Config with a credential that the emulator refuses.
	Refused api.Provider

	// Zones are two that can share a network.
	Zones [2]string
	// Types are a small one and a larger, and Images are two. All are of this computer's architecture.
	Types, Images [2]string

	// Count says how many things of each kind of api.CloudItem exist, whatever their tags and however
	// reads lag. Boot disks and what the emulator started with do not count.
	Count func() map[string]int
	// Limit sets a quota: a request for more machines than this is refused. Zero lifts it.
	Limit func(machines int)
}
