package plan

import (
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

const (
	defaultSettle  = 2 * time.Second
	defaultTimeout = 5 * time.Minute
)

// Settle returns how long a changed member must stay healthy.
func Settle(spec api.Spec) time.Duration { return spec.Update.Settle.Or(defaultSettle) }

// Timeout returns how long a changed member may go without progress.
func Timeout(spec api.Spec) time.Duration { return spec.Update.Timeout.Or(defaultTimeout) }

// complete checks a spec and gives it one form for each meaning, so that spelling out a default
// is no change.
func complete(rules model.Rules, spec api.Spec) (api.Spec, []string, error) {
	spec, problems := rules.Complete(startPools(spec))
	var warnings []string
	var faults []api.Problem
	for _, problem := range problems {
		if problem.Warning {
			warnings = append(warnings, problem.Path+": "+problem.Message)
		} else {
			faults = append(faults, problem)
		}
	}
	spec = model.Clone(spec)
	nodes := 0
	for name, pool := range spec.Pools {
		if pool.Provider == api.LocalProvider {
			pool.Provider = ""
		}
		slices.Sort(pool.Roles)
		spec.Pools[name] = pool
		nodes += min(pool.Count, api.MaxNodes+1)
	}
	if nodes > api.MaxNodes {
		faults = append(faults, api.Problem{Path: "pools", Message: "a cluster has at most " + count(api.MaxNodes, "node")})
	}
	if len(faults) > 0 {
		return spec, nil, &api.Error{Code: api.CodeInvalid, Message: "the spec is not valid", Problems: faults}
	}
	respell(&spec.Update.Settle)
	respell(&spec.Update.Timeout)
	if spec.Repair != nil {
		respell(&spec.Repair.After)
	}
	if spec.Backups != nil {
		respell(&spec.Backups.Every)
		respell(&spec.Backups.KeepFor)
	}
	dropDefaults(&spec)
	return spec, warnings, nil
}

// respell writes a duration in its shortest usual form, so that 600s and 10m are one value.
func respell(duration *api.Duration) {
	span, err := duration.Parse()
	if err != nil {
		return
	}
	text := span.String()
	for _, zero := range []string{"m0s", "h0m"} {
		if strings.HasSuffix(text, zero) {
			text = text[:len(text)-2]
		}
	}
	*duration = api.Duration(text)
}

func dropDefaults(spec *api.Spec) {
	if Settle(*spec) == defaultSettle {
		spec.Update.Settle = ""
	}
	if Timeout(*spec) == defaultTimeout {
		spec.Update.Timeout = ""
	}
	if spec.Update.OnFailure == api.OnFailureRollback {
		spec.Update.OnFailure = ""
	}
	if tls := spec.TLS; tls != nil && tls.CA == nil && len(tls.Trust) == 0 && len(tls.Names) == 0 {
		spec.TLS = nil
	}
}

func invalid(path, message string) *api.Error {
	return &api.Error{Code: api.CodeInvalid, Message: "the spec is not valid", Problems: []api.Problem{{Path: path, Message: message}}}
}
