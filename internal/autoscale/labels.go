package autoscale

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/store"
)

// The states of an alert.
const (
	firing   = "firing"
	resolved = "resolved"
)

// field returns what an alert says under the first of the names that it has. A rule's author
// chooses the annotations, while labels also come from the metric, so those come second. The
// prefix drover_ wins over both, for when a name is taken.
func field(alert api.Alert, names ...string) string {
	value := cmp.Or(alert.Annotations["drover_"+names[0]], alert.Labels["drover_"+names[0]])
	for _, from := range []map[string]string{alert.Annotations, alert.Labels} {
		for _, name := range names {
			value = cmp.Or(value, from[name])
		}
	}
	return tidy(value)
}

// tidy keeps what others will read on their terminals to a short line.
func tidy(text string) string {
	const longest = 100
	runes := slices.DeleteFunc([]rune(strings.TrimSpace(text)), func(r rune) bool { return !unicode.IsPrint(r) })
	return string(runes[:min(len(runes), longest)])
}

// actionOf takes Koperator's commands too. It returns nothing for an alert that asks for nothing.
func actionOf(alert api.Alert) (api.ScalingAction, error) {
	switch word := field(alert, "action", "command"); word {
	case "":
		return "", nil
	case string(api.AddNode), "scale-up", "scale-out", "upScale":
		return api.AddNode, nil
	case string(api.RemoveNode), "scale-down", "scale-in", "downScale":
		return api.RemoveNode, nil
	case string(api.GrowVolume), "resizePvc":
		return api.GrowVolume, nil
	default:
		return "", fmt.Errorf("%q is no action; use %s, %s or %s", word, api.AddNode, api.RemoveNode, api.GrowVolume)
	}
}

// wishOf works out what an alert asks of a cluster.
func wishOf(alert api.Alert, action api.ScalingAction, spec api.Spec) (wish store.HeardAlert, err error) {
	wish = store.HeardAlert{Name: nameOf(alert), Action: action}
	pools := scaledPools(spec)
	if wish.Pool, err = choose("pool", "autoscale", poolOf(alert, spec), sortedKeys(pools)); err != nil || action != api.GrowVolume {
		return wish, err
	}
	pool := pools[wish.Pool]
	if pool.Autoscale.VolumeMax == "" {
		return wish, fmt.Errorf("pool %s has no autoscale.volumeMax, so its volumes may not grow", wish.Pool)
	}
	sized := slices.DeleteFunc(sortedKeys(pool.Volumes), func(name string) bool { return pool.Volumes[name].Size == "" })
	if wish.Volume, err = choose("volume", "a size", field(alert, "volume"), sized); err != nil {
		return wish, err
	}
	if by := field(alert, "incrementBy"); by != "" {
		if wish.By, err = api.Size(by).GiB(); err != nil {
			return wish, fmt.Errorf("incrementBy: %w", err)
		}
	}
	return wish, nil
}

// poolOf takes a Koperator group for the pool that drover import makes of it, unless one has its very name.
func poolOf(alert api.Alert, spec api.Spec) string {
	named := field(alert, "pool", "brokerConfigGroup")
	if _, exists := spec.Pools[named]; exists || named != field(alert, "brokerConfigGroup") {
		return named
	}
	if named == "default" {
		return "brokers"
	}
	return strings.NewReplacer("_", "-", ".", "-").Replace(strings.ToLower(named))
}

func nameOf(alert api.Alert) string { return cmp.Or(tidy(alert.Labels["alertname"]), "without a name") }

// choose returns the one that is named, or else the only one.
func choose(what, quality, named string, choices []string) (string, error) {
	switch {
	case len(choices) == 0:
		return "", fmt.Errorf("there is no %s with %s", what, quality)
	case slices.Contains(choices, named):
		return named, nil
	case named != "":
		return "", fmt.Errorf("there is no %s %q with %s; %s", what, named, quality, model.Suggest(named, choices))
	case len(choices) > 1:
		return "", fmt.Errorf("give it the label or annotation %s, as one of %s", what, strings.Join(choices, ", "))
	}
	return choices[0], nil
}
