//go:build !linux

package agent

// Members run only on Linux. These let the rest of Drover build elsewhere.

func (p process) awaitExit() { p.pollExit() }

func (m member) notifyChanges(func()) {}
