package catalog

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/together"
)

// What LiveSettings says.
const (
	inSync    = "in-sync"
	outOfSync = "out-of-sync"
	unknown   = "unknown"
)

// LiveSettings says of a broker's live settings whether they are in-sync, out-of-sync or unknown.
func LiveSettings(view *model.View, broker Broker) string {
	return cmp.Or(view.Facts.Values[syncKey(broker)], unknown)
}

func syncKey(broker Broker) string { return "catalog/live/" + broker.Member.Node() }

func settingResources(view *model.View, brokers []Broker, early model.Phase) []model.Resource {
	var resources []model.Resource
	for _, s := range liveSettings(&view.Target, brokers) {
		if slices.Contains(view.Target.Out, s.node()) {
			continue
		}
		id, digest := s.id(), model.Digest(s.value)
		resource := model.Resource{
			ID: id, Kind: kindSetting, Digest: digest, Phase: settingPhase(view, s, early),
			Reason: reasonFor(view, id, digest, s.key+"="+s.value+", applied live"),
			Parts:  newLedger(view.State.Resources[id], map[string]string{s.key: s.value}),
			// A dropped minimum may be what lets a roll go on. Any other setting, retention above
			// all, must hold until what replaces it is in use.
			DeleteEarly: s.key == minInSync,
		}
		if _, shared := view.Target.Spec.Config[s.key]; shared && s.broker != nil {
			resource.DependsOn = []string{setting{key: s.key}.id()}
		}
		resources = append(resources, resource)
	}
	return slices.Concat(resources, keptForAbsent(view), overrideResources(view, brokers, early))
}

// settingPhase puts a setting before the restarts, which its rejection then prevents, unless the
// brokers can take it only afterwards.
func settingPhase(view *model.View, s setting, early model.Phase) model.Phase {
	if since, _ := liveSince(s.key); since > 1 && since > oldestMinor(view) {
		return model.Between
	}
	// A thread pool's size may still be in the files that the brokers run on, and far from this one.
	_, isSize := parseSize(s.value)
	if defaultThreads(s.key) > 0 && isSize || s.broker != nil && !healthy(view, *s.broker) {
		return model.Between
	}
	return early
}

// keptForAbsent leaves the settings of nodes that are out as they are: only a broker itself
// takes a change to its own.
func keptForAbsent(view *model.View) []model.Resource {
	if len(view.Target.Out) == 0 {
		return nil
	}
	var kept []model.Resource
	for _, id := range sortedKeys(view.State.Resources) {
		stored := view.State.Resources[id]
		if _, node := splitSettingName(nameOf(stored)); stored.Kind == kindSetting && slices.Contains(view.Target.Out, node) {
			stored.Digest, stored.Phase = cmp.Or(stored.Digest, "unfinished"), model.After
			kept = append(kept, stored)
		}
	}
	return kept
}

// overrideResources are the tasks that remove dynamic values which win over the brokers' files.
func overrideResources(view *model.View, brokers []Broker, early model.Phase) []model.Resource {
	keys := map[string]bool{}
	for _, broker := range brokers {
		for _, key := range maskable(&view.Target, broker) {
			_, shared := view.State.Resources[setting{key: key}.id()]
			_, own := view.State.Resources[setting{key: key, broker: &broker}.id()]
			wasLive := defaultThreads(key) > 0 && (shared || own)
			if wasLive || view.Facts.Values[driftKey(idOf(kindOverrides, key))] != "" {
				keys[key] = true
			}
		}
	}
	var resources []model.Resource
	for _, key := range sortedKeys(keys) {
		// A value such as a retention stays until the files that take over from it are in use.
		// A thread pool's must be gone before a broker starts on a file with another size.
		id, phase := idOf(kindOverrides, key), model.After
		if defaultThreads(key) > 0 {
			phase = early
		}
		resources = append(resources, model.Resource{
			ID: id, Kind: kindOverrides, Digest: "none", Phase: phase, Task: true,
			Reason: fmt.Sprintf("a dynamic %s wins over the brokers' files, and is removed", key),
		})
	}
	return resources
}

// A reading is what one broker says of some keys.
type reading struct {
	Broker
	configs configs
}

// serving returns those of the brokers that the cluster lists, which leaves out fenced ones.
func (c Catalog) serving(metadata *kmsg.MetadataResponse) []Broker {
	return slices.DeleteFunc(slices.Clone(c.Brokers), func(broker Broker) bool {
		return !slices.ContainsFunc(metadata.Brokers, func(listed kmsg.MetadataResponseBroker) bool { return listed.NodeID == broker.ID })
	})
}

// readBrokers asks all at once. It returns the answers that came, and why another did not.
func (c Catalog) readBrokers(ctx context.Context, brokers []Broker, keys []string) ([]reading, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	readings, errs := make([]reading, len(brokers)), make([]error, len(brokers))
	var group together.Group
	for i, broker := range brokers {
		group.Go(func() {
			name := strconv.Itoa(int(broker.ID))
			found, err := c.describe(ctx, kmsg.ConfigResourceTypeBroker, map[string][]string{name: keys})
			readings[i], errs[i] = reading{broker, found[name]}, err
		})
	}
	group.Wait()
	return slices.DeleteFunc(readings, func(r reading) bool { return r.configs == nil }), cmp.Or(errs...)
}

func (c Catalog) observeSettings(ctx context.Context, view *model.View, metadata *kmsg.MetadataResponse, found *findings) {
	brokers, settings := c.serving(metadata), liveSettings(&view.Target, c.Brokers)
	keys := map[string]bool{}
	for _, s := range settings {
		keys[s.key] = true
	}
	for _, broker := range brokers {
		for _, key := range maskable(&view.Target, broker) {
			keys[key] = true
		}
	}
	if len(keys) == 0 {
		for _, broker := range brokers {
			found.values[syncKey(broker)] = inSync
		}
		return
	}
	readings, _ := c.readBrokers(ctx, brokers, sortedKeys(keys))
	for _, r := range readings {
		found.values[syncKey(r.Broker)] = inSync
		differs := func(id, how string) {
			found.drift[id], found.values[syncKey(r.Broker)] = cmp.Or(found.drift[id], how), outOfSync
		}
		for _, s := range settings {
			if how := s.difference(&view.Target, r); how != "" {
				differs(s.id(), how)
			}
		}
		for _, key := range maskable(&view.Target, r.Broker) {
			if r.configs[key].ofBroker().set || r.configs[key].ofCluster().set {
				differs(idOf(kindOverrides, key), key+" is overridden on "+r.Member.Node())
			}
		}
	}
}

// stored returns the dynamic value at the setting's own level.
func (s setting) stored(r reading) value {
	if s.broker == nil {
		return r.configs[s.key].ofCluster()
	}
	return r.configs[s.key].ofBroker()
}

// difference says how a broker departs from the setting. It is empty if it does not.
func (s setting) difference(target *model.Target, r reading) string {
	node, entry := r.Member.Node(), r.configs[s.key]
	switch {
	case s.broker != nil && s.broker.ID != r.ID:
		return ""
	case !s.stored(r).mayBe(s.value):
		return fmt.Sprintf("%s is %s on %s, and should be %s", s.key, s.stored(r), node, s.value)
	case s.broker == nil && declaresOwn(target, r.Broker, s.key):
		return ""
	case s.broker == nil && entry.ofBroker().set:
		return fmt.Sprintf("%s is overridden with %s on %s, and should be %s", s.key, entry.ofBroker(), node, s.value)
	// For a listener's key, a broker shows what is stored and not what it uses.
	case !strings.HasPrefix(s.key, listenerPrefix) && !entry.inUse().mayBe(s.value):
		return fmt.Sprintf("%s runs with %s=%s although %s is stored", node, s.key, entry.inUse(), s.value)
	}
	return ""
}
