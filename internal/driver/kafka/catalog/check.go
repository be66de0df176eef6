package catalog

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/driver/kafka/move"
	"github.com/drover/drover/internal/model"
)

const (
	longestName       = 249
	longestCommonName = 64
	// mostPartitions is what Kafka's controller creates in one request.
	mostPartitions = 10_000
)

var (
	kafkaName = regexp.MustCompile(`^[A-Za-z0-9._-]+$`)
	// Tools print spaces in a subject where Kafka has none.
	spacedComma  = regexp.MustCompile(`([^\\ ]) *, *`)
	spacedEquals = regexp.MustCompile(` *= *`)
)

// Check reports what is wrong with a spec's topics, users and live settings, once its pools and
// listeners are filled in. The form of keys, and those that Drover owns, are the caller's to check.
func Check(spec api.Spec) []api.Problem {
	r := &review{spec: spec}
	r.checkSettings("config", spec.Config, nil)
	for _, name := range sortedKeys(spec.Pools) {
		pool := spec.Pools[name]
		r.checkSettings("pools."+name+".config", pool.Config, &pool)
		for _, node := range sortedKeys(pool.Nodes) {
			r.checkSettings("pools."+name+".nodes."+node+".config", pool.Nodes[node].Config, &pool)
		}
	}
	r.checkTopics()
	r.checkUsers()
	return r.Problems
}

// A review collects the problems of one spec.
type review struct {
	driver.Review
	spec api.Spec
}

// checkSettings checks those of the cluster, or else those of a pool or one of its nodes.
func (r *review) checkSettings(path string, settings map[string]string, pool *api.Pool) {
	for _, key := range sortedKeys(settings) {
		since, dynamic := liveSince(key)
		_, rivalShared := r.spec.Config[maskedBy(key)]
		_, rivalBeside := settings[maskedBy(key)]
		switch at := path + "." + key; {
		case key == minInSync && pool != nil:
			r.Refuse(at, "Kafka takes %s only for the whole cluster or for a topic; move it to the cluster's config or a topic's", key)
		case dynamic && !knows(r.spec.Version, since):
			r.Warn(at, "Kafka has this setting only from 4.%d, and ignores it until then", since)
		case maskedBy(key) != key && (rivalShared || rivalBeside):
			r.Warn(at, "%s is declared too, and wins over this; use that key here", maskedBy(key))
		case pool != nil && !hasBrokers(*pool) && rivalShared && isLive(r.spec, key):
			r.Warn(at, "the cluster's %s applies live, and so wins over a controller's own", key)
		}
	}
}

func (r *review) checkTopics() {
	topics, keys := declared(r.spec).Topics, topicKeys()
	brokers, folded := 0, map[string]string{}
	for _, pool := range r.spec.Pools {
		if hasBrokers(pool) {
			brokers += pool.Count
		}
	}
	for _, name := range sortedKeys(topics) {
		path, topic := "kafka.topics."+name, topics[name]
		switch twin := folded[strings.ReplaceAll(name, ".", "_")]; {
		case !validName(name) || name == "." || name == "..":
			r.Refuse(path, "%q is no name for a topic; use up to %d letters, digits, dots, dashes and underscores", name, longestName)
		case slices.Contains([]string{"__consumer_offsets", "__transaction_state", "__share_group_state", "__cluster_metadata", "__remote_log_metadata"}, name):
			r.Refuse(path, "%s is Kafka's own, and cannot be declared; settings in the cluster's config shape it", name)
		case twin != "":
			r.Refuse(path, "Kafka cannot have both %s and %s, for it takes a dot and an underscore as the same; rename one", twin, name)
		}
		folded[strings.ReplaceAll(name, ".", "_")] = name
		if topic.Partitions < 1 {
			r.Refuse(path+".partitions", "topic %s needs at least 1 partition", name)
		} else if topic.Partitions > mostPartitions {
			r.Warn(path+".partitions", "Kafka adds at most %d partitions in one change; if it refuses, grow the topic in several", mostPartitions)
		}
		if topic.Replicas < 1 {
			r.Refuse(path+".replicas", "topic %s needs at least 1 replica", name)
		} else if why := tooManyReplicas(name, topic, brokers); why != "" && brokers > 0 {
			r.Refuse(path+".replicas", "%s", why)
		}
		r.checkTopicSettings(path+".config.", topic, keys)
	}
}

func (r *review) checkTopicSettings(path string, topic api.Topic, keys map[string]int) {
	const newestMinor = 4
	for _, key := range sortedKeys(topic.Config) {
		since, known := keys[key]
		short := strings.TrimPrefix(key, "log.")
		_, shortKnown := keys[short]
		switch {
		case move.Sets(key):
			r.Refuse(path+key, "Drover sets this while replicas move; use --throttle")
		case !known && shortKnown:
			r.Refuse(path+key, "that is the brokers' name for it; did you mean %q?", short)
		case !known && !knows(r.spec.Version, newestMinor+1):
			r.Refuse(path+key, "Kafka has no such setting for topics; %s", model.Suggest(key, sortedKeys(keys)))
		case !knows(r.spec.Version, since):
			r.Refuse(path+key, "topics have this setting only from Kafka 4.%d", since)
		}
	}
	if least, err := strconv.Atoi(topic.Config[minInSync]); err == nil && topic.Replicas > 0 && least > topic.Replicas {
		r.Warn(path+minInSync, "it is more than the topic's %s, so no broker that holds one can restart without an outage", count(topic.Replicas, "replica"))
	}
}

func validName(name string) bool { return len(name) <= longestName && kafkaName.MatchString(name) }

func (r *review) checkUsers() {
	users := declared(r.spec).Users
	scram := hasListener(r.spec, api.SecuritySCRAM)
	known := scram || hasListener(r.spec, api.SecurityMTLS)
	owners := map[string]string{}
	for _, name := range sortedKeys(users) {
		path, user := "kafka.users."+name, users[name]
		switch {
		case !validName(name):
			r.Refuse(path, "%q is no name for a user; use letters, digits, dots, dashes and underscores", name)
		case reserved(r.spec, name) || name == anonymous:
			r.Refuse(path, "the name %s is reserved, as are root, ANONYMOUS, drover-* and the names of nodes; choose another", name)
		case user.Principal == "" && len(name) > longestCommonName:
			r.Refuse(path, "a certificate has room for a name of %d characters; choose a shorter one", longestCommonName)
		case !known && principalOf(user.Principal) != principalPrefix+anonymous:
			r.Warn(path, "no listener tells users apart, so these grants have no effect; add one with the security mtls or scram")
		}
		if user.Password != nil && !scram {
			r.Warn(path+".password", "no listener has the security scram, so the password is not used")
		}
		r.checkPrincipal(path+".principal", user.Principal)
		for _, principal := range principalsOf(r.spec, name, user) {
			if owner, taken := owners[principal]; taken {
				r.Refuse(path, "users %s and %s would both be %s; join their grants under one", owner, name, principal)
			}
			owners[principal] = name
		}
		for i, grant := range user.Grants {
			r.checkGrant(fmt.Sprintf("%s.grants.%d.", path, i), grant)
		}
	}
}

func (r *review) checkPrincipal(path, subject string) {
	name := strings.TrimPrefix(principalOf(subject), principalPrefix)
	switch tight := tighten(subject); {
	case subject == "":
	case name == "" || strings.ContainsFunc(subject, unicode.IsControl):
		r.Refuse(path, "%q is no principal; give the certificate's subject, such as CN=billing,O=Shop", subject)
	case tight != subject:
		r.Refuse(path, "Kafka writes a subject without these spaces, and would never match it; did you mean %q?", tight)
	case reserved(r.spec, name):
		r.Refuse(path, "the principal %s is reserved, as are root, drover-* and the names of nodes", name)
	}
}

func tighten(subject string) string {
	return strings.TrimSpace(spacedEquals.ReplaceAllString(spacedComma.ReplaceAllString(subject, "$1,"), "="))
}

func (r *review) checkGrant(path string, grant api.TopicGrant) {
	if grant.Access != accessRead && grant.Access != accessWrite {
		r.Refuse(path+"access", "%q is no access; %s", grant.Access, model.Suggest(grant.Access, []string{accessRead, accessWrite}))
	}
	if patterns := []string{patternLiteral, patternPrefixed}; grant.Pattern != "" && !slices.Contains(patterns, grant.Pattern) {
		r.Refuse(path+"pattern", "%q is no pattern; %s", grant.Pattern, model.Suggest(grant.Pattern, patterns))
	}
	switch stem, starred := strings.CutSuffix(grant.Topic, wildcard); {
	case grant.Topic == wildcard && grant.Pattern == patternPrefixed:
		r.Refuse(path+"pattern", "* stands for all topics by itself; leave the pattern out")
	case starred && validName(stem):
		r.Refuse(path+"topic", "for all topics that start alike, write topic: %s and pattern: prefixed", stem)
	case grant.Topic != wildcard && !validName(grant.Topic):
		r.Refuse(path+"topic", "%q is no topic; give a name, the start of one, or * for all", grant.Topic)
	}
	switch stem, starred := strings.CutSuffix(grant.Group, wildcard); {
	case grant.Group != "" && grant.Access == accessWrite:
		r.Refuse(path+"group", "only readers join groups; remove it, or add a grant with the access read")
	case starred && stem != "":
		r.Refuse(path+"group", "a group is a prefix already; write %q", stem)
	}
}
