package settings

import (
	"time"

	"github.com/drover/drover/api"
)

// Monitor says how a server watches clusters. The zero value holds the defaults.
type Monitor struct {
	// Interval is the time between two checks of a cluster.
	Interval time.Duration
	// Connections is the most that are kept open between checks.
	Connections int
	// RepairLimit is the most repairs that begin in the whole fleet in ten minutes.
	RepairLimit int
}

// The defaults of Monitor.
const (
	DefaultMonitorInterval    = time.Minute
	DefaultMonitorConnections = 256
	DefaultRepairLimit        = 30
)

// Check judges the values as flags gave them.
func (m Monitor) Check() error {
	const shortest, longest = 100 * time.Millisecond, 24 * time.Hour
	switch {
	case m.Interval < shortest || m.Interval > longest:
		return api.Errorf(api.CodeInvalid, "--monitor-interval must be from 100ms to 24h, not %s", m.Interval)
	case m.Connections < 1:
		return api.Errorf(api.CodeInvalid, "--monitor-connections must be at least 1, not %d", m.Connections)
	case m.RepairLimit < 1:
		return api.Errorf(api.CodeInvalid, "--repair-limit must be at least 1, not %d", m.RepairLimit).
			WithRemedy("To stop a cluster's repair, set its repair.mode to off, or run drover hold.")
	}
	return nil
}
