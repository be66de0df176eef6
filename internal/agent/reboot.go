package agent

import (
	"context"

	"github.com/drover/drover/api"
)

// Reboot implements host.Agent.
func (a agent) Reboot(context.Context, int) error {
	return api.Errorf(api.CodeInvalid, "the machine in %s cannot be rebooted", a.dir)
}

// Authorize implements host.Agent.
func (a agent) Authorize(context.Context, []string) error {
	return api.Errorf(api.CodeInvalid, "the machine in %s cannot have login keys", a.dir)
}
