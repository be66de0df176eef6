//go:build e2e

package harness

// EndCommands kills those that still run, so that a test can go on after a subtest has failed.
func (h *Home) EndCommands() {
	for _, command := range h.commands {
		command.Kill()
	}
}

// Dump logs what explains a subtest's failure, before the next one changes it.
func (h *Home) Dump() { h.dump() }
