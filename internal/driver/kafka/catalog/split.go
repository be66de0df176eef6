package catalog

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// FileSettings returns the declared settings that belong in a node's file, and so need a restart.
// A node that is only a controller takes no live setting of its own, so its pool's all go there.
func FileSettings(spec api.Spec, pool api.Pool, node string) map[string]string {
	settings := map[string]string{}
	for key, text := range spec.Config {
		if !isLive(spec, key) {
			settings[key] = text
		}
	}
	for key, text := range ownSettings(pool, node) {
		if !hasBrokers(pool) || !isLive(spec, key) {
			settings[key] = text
		}
	}
	return settings
}

// ownSettings returns those of a node and its pool.
func ownSettings(pool api.Pool, node string) map[string]string {
	settings := map[string]string{}
	maps.Copy(settings, pool.Config)
	maps.Copy(settings, pool.Nodes[node].Config)
	return settings
}

func hasBrokers(pool api.Pool) bool {
	return len(pool.Roles) == 0 || slices.Contains(pool.Roles, "broker")
}

// isLive reports whether the spec's brokers take a key without a restart.
func isLive(spec api.Spec, key string) bool {
	since, live := liveSince(key)
	return live && knows(spec.Version, since) && (defaultThreads(key) == 0 || threadsStayNear(spec, key))
}

// knows reports whether a version has the keys that came with a minor of Kafka 4.
func knows(version string, minor int) bool {
	parsed, err := model.ParseVersion(version)
	return err != nil || parsed.Major > 4 || parsed.Minor >= minor
}

// threadsStayNear reports whether every declared size of a thread pool is one step from those
// beneath it. A starting broker goes from its file to the dynamic sizes in one step, and if that
// is too far it ignores all of its dynamic settings, retention included.
func threadsStayNear(spec api.Spec, key string) bool {
	beneath := []int{defaultThreads(key)}
	near := func(text string) bool {
		size, ok := parseSize(text)
		// The broker is left to reject what is no size, which then restarts nothing.
		return !ok || !slices.ContainsFunc(beneath, func(from int) bool { return stepTowards(from, size) != size })
	}
	shared, isShared := spec.Config[key]
	if !near(shared) {
		return false
	}
	if size, ok := parseSize(shared); ok {
		beneath = append(beneath, size)
	}
	for _, pool := range spec.Pools {
		for _, text := range valuesIn(pool, key) {
			if hasBrokers(pool) && !near(text) || !hasBrokers(pool) && isShared {
				return false
			}
		}
	}
	return true
}

// valuesIn returns what a pool and its nodes declare for a key.
func valuesIn(pool api.Pool, key string) []string {
	var texts []string
	if text, ok := pool.Config[key]; ok {
		texts = append(texts, text)
	}
	for _, node := range pool.Nodes {
		if text, ok := node.Config[key]; ok {
			texts = append(texts, text)
		}
	}
	return texts
}

func parseSize(text string) (int, bool) {
	size, err := strconv.Atoi(strings.TrimSpace(text))
	return size, err == nil && size > 0
}

// stepTowards returns the size nearest to goal that a thread pool can take in one change.
func stepTowards(from, goal int) int { return min(max(goal, from/2), from*2) }

// A setting is one live key, of the cluster or of one broker.
type setting struct {
	key, value string
	// broker is nil for the cluster's.
	broker *Broker
}

func (s setting) node() string {
	if s.broker == nil {
		return ""
	}
	return s.broker.Member.Node()
}

func (s setting) id() string {
	if s.broker == nil {
		return idOf(kindSetting, s.key)
	}
	return idOf(kindSetting, s.key+" on "+s.node())
}

func splitSettingName(name string) (key, node string) {
	key, node, _ = strings.Cut(name, " on ")
	return key, node
}

// liveSettings lists what a target declares: the cluster's settings, and then each broker's.
func liveSettings(target *model.Target, brokers []Broker) []setting {
	var all []setting
	add := func(declared map[string]string, broker *Broker) {
		for _, key := range sortedKeys(declared) {
			if isLive(target.Spec, key) {
				all = append(all, setting{key, declared[key], broker})
			}
		}
	}
	add(target.Spec.Config, nil)
	for i, broker := range brokers {
		add(ownSettings(target.Pool(broker.Pool), broker.Member.Node()), &brokers[i])
	}
	return all
}

// declaresOwn reports whether a broker has a live value of its own for the key.
func declaresOwn(target *model.Target, broker Broker, key string) bool {
	_, own := ownSettings(target.Pool(broker.Pool), broker.Member.Node())[key]
	return own && isLive(target.Spec, key)
}

// maskable returns the keys whose dynamic values would win over a broker's file, and that the
// target does not declare as live.
func maskable(target *model.Target, broker Broker) []string {
	var keys []string
	for key := range FileSettings(target.Spec, target.Pool(broker.Pool), broker.Member.Node()) {
		key = maskedBy(key)
		_, dynamic := liveSince(key)
		_, shared := target.Spec.Config[key]
		wanted := shared && isLive(target.Spec, key) || declaresOwn(target, broker, key)
		if !wanted && (dynamic || key == "metric.reporters" || strings.HasPrefix(key, listenerPrefix)) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}
