package kafka

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

const (
	// copiesMark holds how many replicas a topic gets when nothing says otherwise.
	copiesMark  = "copies"
	mostCopies  = 3
	copiesKind  = "copies"
	copiesValue = "copies."
	// brokersValue holds how many brokers the target had when the cluster was observed.
	brokersValue = "brokers"
)

// internalTopics gives the setting that holds each one's replica count.
func internalTopics() map[string]string {
	return map[string]string{
		"__consumer_offsets":  "offsets.topic.replication.factor",
		"__transaction_state": "transaction.state.log.replication.factor",
		"__share_group_state": "share.coordinator.state.topic.replication.factor",
	}
}

// defaultCopies is fixed when the cluster is made, so that adding brokers restarts none. It falls
// only if too few brokers are left for Kafka to make its own topics.
func defaultCopies(view *model.View) int {
	copies, err := strconv.Atoi(view.State.Marks[copiesMark])
	if err != nil {
		copies = mostCopies
	}
	return max(min(copies, countRole(view.Target.Spec.Pools, Broker)), 1)
}

func replicationDefaults(view *model.View, node model.Node) properties {
	copies := defaultCopies(view)
	inSync := strconv.Itoa(max(copies-1, 1))
	settings := properties{
		"transaction.state.log.min.isr":         inSync,
		"share.coordinator.state.topic.min.isr": inSync,
	}
	for _, key := range internalTopics() {
		settings[key] = strconv.Itoa(copies)
	}
	// From 4.4 on a broker leaves this to the controllers, and warns if it has its own.
	if version, _ := model.ParseVersion(view.Target.Spec.Version); isController(node) || version.Minor < 4 {
		settings["default.replication.factor"] = strconv.Itoa(copies)
	}
	return settings
}

// declaredCopies returns the replica count of each topic for which the spec gives one.
func declaredCopies(spec api.Spec) map[string]int {
	copies := map[string]int{}
	for topic, key := range internalTopics() {
		if count, err := strconv.Atoi(strings.TrimSpace(spec.Config[key])); err == nil && count > 0 {
			copies[topic] = count
		}
	}
	if spec.Kafka != nil {
		for name, topic := range spec.Kafka.Topics {
			copies[name] = topic.Replicas
		}
	}
	return copies
}

// observedCopies returns each topic's replica count, as noteCopies stored it.
func observedCopies(facts *model.Facts) map[string]int {
	copies := map[string]int{}
	for key, topics := range facts.Values {
		digits, ok := strings.CutPrefix(key, copiesValue)
		if count, err := strconv.Atoi(digits); ok && err == nil {
			for topic := range strings.FieldsSeq(topics) {
				copies[topic] = count
			}
		}
	}
	return copies
}

func noteCopies(facts *model.Facts, copies map[string]int) {
	byCount := map[int][]string{}
	for topic, count := range copies {
		byCount[count] = append(byCount[count], topic)
	}
	for count, topics := range byCount {
		slices.Sort(topics)
		facts.Values[copiesValue+strconv.Itoa(count)] = strings.Join(topics, " ")
	}
}

// addReplication refuses too few brokers for a topic, and keeps Kafka's own topics at a declared
// replica count, which Kafka reads only when it makes them.
func (g *goal) addReplication() error {
	view, spec := g.view, g.view.Target.Spec
	g.Marks[copiesMark] = strconv.Itoa(defaultCopies(view))
	declared, observed := declaredCopies(spec), observedCopies(&view.Facts)
	for _, topic := range slices.Sorted(maps.Keys(internalTopics())) {
		if want, have := declared[topic], observed[topic]; want > 0 && have > 0 {
			copies := strconv.Itoa(want)
			g.add(task(copiesTask(topic), copiesKind, model.Between, copies, "give each of its partitions "+copies+" replicas"))
		}
	}
	brokers, needed := countRole(spec.Pools, Broker), maps.Clone(declared)
	// Only a request to shrink is judged by what is observed. A topic that is made later holds up
	// the drain, and does not fail an operation that was approved.
	if before, err := strconv.Atoi(view.Facts.Values[brokersValue]); err == nil && brokers < before {
		needed = observed
		maps.Copy(needed, declared)
	}
	return refuseTooFew(view.Name, brokers, needed)
}

func copiesTask(topic string) string { return "replicas of " + topic }

func refuseTooFew(cluster string, brokers int, copies map[string]int) error {
	var topics, keys []string
	most := 0
	for topic, count := range copies {
		if count <= brokers {
			continue
		}
		most = max(most, count)
		if key, internal := internalTopics()[topic]; internal {
			keys = append(keys, key)
		}
		topics = append(topics, topic+" has "+strconv.Itoa(count)+" replicas")
	}
	if len(topics) == 0 {
		return nil
	}
	slices.Sort(topics)
	slices.Sort(keys)
	remedy := "Keep " + strconv.Itoa(most) + " brokers, or declare each such topic under kafka.topics with fewer replicas."
	if len(keys) > 0 {
		remedy += " For Kafka's own, lower " + strings.Join(keys, " and ") + " in config."
	}
	const shown = 12
	if len(topics) > shown {
		topics = append(topics[:shown], "and "+strconv.Itoa(len(topics)-shown)+" more have too many")
	}
	return api.Errorf(api.CodeInvalid, "%s would have too few brokers (%d): topic %s", cluster, brokers, strings.Join(topics, ", ")).WithRemedy("%s", remedy)
}
