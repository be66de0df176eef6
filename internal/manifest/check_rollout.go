package manifest

import (
	"net/url"
	"reflect"
	"regexp"
	"strings"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

const (
	maxWaves    = 100
	maxWebhooks = 10
	// maxEntries bounds each list of selectors, default windows and blackouts.
	maxEntries  = 1000
	taskOrPatch = "a change is either a task or fields to merge, and not both; make two rollouts"
)

// CheckRollout makes the checks of LoadRollout on one that came by another way, and returns its
// patch, which is empty for a task.
func CheckRollout(spec api.RolloutSpec, options Options) (Patch, error) {
	var p Patch
	err := collect("rollout", options, func(c *checker) {
		if _, isTask := spec.Change["task"]; isTask && len(spec.Change) > 1 {
			c.failf("change.task", "%s", taskOrPatch)
		} else if !isTask && len(spec.Change) > 0 {
			var err error
			if p, err = ParsePatch(string(encode(spec.Change))); err != nil {
				c.under("change", api.AsError(err))
			}
		}
		c.rollout(spec, p)
	})
	return p, err
}

// CheckCalendar makes the checks of LoadCalendar on one that came by another way.
func CheckCalendar(calendar api.Calendar) error {
	return collect("calendar", Options{}, func(c *checker) { c.calendar(calendar) })
}

func collect(what string, options Options, check func(*checker)) error {
	invalid, c := api.Errorf(api.CodeInvalid, "the %s is not valid", what), newChecker(options)
	c.faulted, c.yield = &pathSet{}, func(problem api.Problem) bool {
		invalid.Problems = append(invalid.Problems, problem)
		return len(invalid.Problems) < maxFaults
	}
	if check(c); invalid.Problems == nil {
		return nil
	}
	return invalid
}

// under reports an error whose problems' paths start at a field.
func (c *checker) under(path string, err *api.Error) {
	for _, problem := range err.Problems {
		c.failf(join(path, problem.Path), "%s", problem.Message)
	}
	if len(err.Problems) == 0 {
		c.failf(path, "%s", err.Message)
	}
}

func (c *checker) rollout(spec api.RolloutSpec, patch Patch) {
	if spec.APIVersion != api.Version {
		c.failf("apiVersion", "%s", wrongAPIVersion(spec.APIVersion))
	}
	c.label("rollout", spec.Name, maxLabel)
	c.change(spec.Change, patch)
	spec.Change = nil
	c.values("", reflect.ValueOf(&spec))
	if len(spec.Select.Include) == 0 {
		c.failf("select.include", "needs an entry; write [{}] to mean every cluster")
	}
	c.selectors("select.include", spec.Select.Include)
	c.selectors("select.exclude", spec.Select.Exclude)
	c.waves(spec.Waves)
	if _, err := api.Share(spec.FailureBudget).Of(1); err != nil && strings.TrimSuffix(spec.FailureBudget, "%") != "0" {
		c.failf("failureBudget", "%q is neither a count nor a percentage from 0%% to 100%%", clip(spec.FailureBudget))
	}
	if spec.Windows != "" {
		c.oneOf("windows", "value", string(spec.Windows), []string{string(api.WindowsRespect), string(api.WindowsIgnore)})
	}
	if _, err := time.Parse(time.RFC3339, spec.Start); spec.Start != "" && err != nil {
		c.failf("start", "%q is not a time with its offset from UTC; write one such as 2027-01-09T02:00:00Z", clip(spec.Start))
	}
	for i, entry := range spec.Allow {
		risk, cluster, narrowed := strings.Cut(entry, ":")
		c.oneOf(indexed("allow", i), "risk", risk, []string{string(api.RiskDataLoss), string(api.RiskOutage), string(api.RiskIrreversible)})
		if narrowed && cluster == "" {
			c.failf(indexed("allow", i), "lacks a cluster's name after the colon")
		}
	}
	c.atMost("notify", len(spec.Notify), maxWebhooks)
	for i, hook := range spec.Notify {
		c.webAddress(indexed("notify", i)+".webhook", hook.URL)
	}
}

func (c *checker) atMost(path string, count, most int) {
	if count > most {
		c.failf(path, "has %d entries; use at most %d", count, most)
	}
}

// change checks what can be known to be wrong without a cluster.
func (c *checker) change(change api.Amendment, patch Patch) {
	if _, isTask := change["task"]; isTask {
		c.oneOf("change.task", "task", string(change.Task()), []string{
			string(api.TaskRestart), string(api.TaskReboot), string(api.TaskRotateCertificates), string(api.TaskBackup), string(api.TaskFinalize),
		})
		return
	}
	if len(patch.edits) == 0 && !c.faulted.touches("change") {
		c.failf("change", "changes nothing; write the fields to set, as in {version: 3.7.4}, or {task: restart}")
	}
	for _, e := range patch.edits {
		path := "change." + strings.Join(e.keys, ".")
		if !e.value.IsValid() {
			continue
		}
		c.values(path, e.value)
		switch text := e.value.Elem().String(); path {
		case "change.version":
			if _, err := model.ParseVersion(clip(text)); err != nil {
				c.failf(path, "%v", err)
			}
		case "change.maintenance.zone":
			c.timeZone(path, text)
		}
	}
}

func (c *checker) timeZone(path, name string) {
	c.maintenance(strings.TrimSuffix(path, ".zone"), api.Maintenance{Zone: name})
}

func (c *checker) selectors(path string, selectors []api.Selector) {
	c.atMost(path, len(selectors), maxEntries)
	for i, selector := range selectors {
		path := indexed(path, i)
		if selector.Kind != "" {
			c.oneOf(path+".kind", "kind", selector.Kind, c.options.kinds())
		}
		for field, expression := range inOrder(map[string]string{
			"name": selector.Name, "project": selector.Project, "version": selector.Version, "provider": selector.Provider, "zone": selector.Zone,
		}) {
			if _, err := regexp.Compile(expression); err != nil {
				c.failf(path+"."+field, "%q is not a regular expression (%s); to match any text, write .*",
					clip(expression), clip(strings.TrimPrefix(err.Error(), "error parsing regexp: ")))
			}
		}
	}
}

func (c *checker) waves(waves []api.WaveSpec) {
	c.atMost("waves", len(waves), maxWaves)
	for i, wave := range waves {
		path := indexed("waves", i)
		_, err := api.Share(wave.Size).Of(1)
		switch {
		case wave.Size == api.RestOfFleet && i < len(waves)-1:
			c.failf(path+".size", "takes all that are left, so wave %d would be empty; put it last", i+2)
		case wave.Size != api.RestOfFleet && (err != nil || wave.Size == ""):
			c.failf(path+".size", "%q is not a size; write a count of at least 1, a percentage from 1%% to 100%%, or rest", clip(wave.Size))
		}
		if wave.Gate != nil {
			c.gate(path+".gate", *wave.Gate)
		}
	}
}

func (c *checker) gate(path string, gate api.Gate) {
	switch {
	case c.faulted.touches(path):
	case gate.URL != "" && gate.Prometheus == "" && gate.Query == "":
		c.webAddress(path+".url", gate.URL)
	case gate.URL == "" && gate.Prometheus != "" && gate.Query != "":
		c.webAddress(path+".prometheus", gate.Prometheus)
	default:
		c.failf(path, "a gate is {url: URL} or {prometheus: URL, query: QUERY}")
	}
}

// webAddress never quotes the URL, which may hold a token.
func (c *checker) webAddress(path, text string) {
	address, err := url.Parse(text)
	if err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Hostname() == "" {
		c.failf(path, "is not an http:// or https:// address")
	} else if address.User != nil {
		c.failf(path, "holds credentials; use the secret beside it")
	}
}

func (c *checker) calendar(calendar api.Calendar) {
	if calendar.APIVersion != api.Version {
		c.failf("apiVersion", "%s", wrongAPIVersion(calendar.APIVersion))
	}
	c.values("", reflect.ValueOf(&calendar))
	c.atMost("defaults", len(calendar.Defaults), maxEntries)
	c.atMost("blackouts", len(calendar.Blackouts), maxEntries)
	for i, entry := range calendar.Defaults {
		c.maintenance(indexed("defaults", i), api.Maintenance{Zone: entry.Zone, Windows: entry.Windows})
	}
	for i, entry := range calendar.Blackouts {
		path := indexed("blackouts", i)
		c.timeZone(path+".zone", entry.Zone)
		c.date(path+".from", entry.From)
		if entry.To == "" {
			continue
		}
		if c.date(path+".to", entry.To); entry.To < entry.From && !c.faulted.touches(path+".from") {
			c.failf(path+".to", "is before the first day, %s", clip(entry.From))
		}
	}
}

func (c *checker) date(path, text string) {
	const first, last = 1970, 9000
	if day, err := time.Parse(time.DateOnly, text); err != nil || day.Year() < first || day.Year() > last {
		c.failf(path, "%q is not a date; write YYYY-MM-DD", clip(text))
	}
}
