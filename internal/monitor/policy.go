package monitor

import (
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

type mode string

// The values of repair.mode.
const (
	modeOff     mode = "off"
	modeRestart mode = "restart"
	modeReplace mode = "replace"
)

const defaultAfter = 10 * time.Minute

// A policy is a spec's repair setting with its defaults.
type policy struct {
	mode  mode
	after time.Duration
}

// policyOf is for the nodes of one provider. Only a cloud's machines are replaced unasked.
func policyOf(target *model.Target, provider string) policy {
	p := policy{modeRestart, defaultAfter}
	if target.Providers[provider].OnDemand() {
		p.mode = modeReplace
	}
	var given api.Repair
	if target.Spec.Repair != nil {
		given = *target.Spec.Repair
	}
	if p.after = given.After.Or(p.after); given.Mode != "" {
		p.mode = mode(given.Mode)
	}
	return p
}
