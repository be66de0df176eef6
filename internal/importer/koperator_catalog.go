package importer

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/api"
)

// claim refuses a second topic or user of a name, and returns its path.
func (k *kafkaDraft) claim(what, name string, from *field) string {
	path := k.path + ".kafka." + what + "s." + name
	if first, taken := k.origins[path]; taken {
		from.refuse("the %s %s is also at %s; import one of them", what, name, placeOf(first.from))
	}
	k.trace(path, from)
	return path
}

func (k *kafkaDraft) addTopic(object *field) {
	spec := object.get("spec")
	name := spec.get("name").required()
	if object.get("metadata", "name").peek() == name {
		object.get("metadata", "name").settle()
	} else {
		object.get("metadata", "name").drop("a topic goes by its name in Kafka, %s", name)
	}
	path := k.claim("topic", name, spec.get("name"))
	k.spec.Kafka.Topics[name] = api.Topic{
		Partitions: k.orBrokerDefault(spec.get("partitions"), "num.partitions"),
		Replicas:   k.orBrokerDefault(spec.get("replicationFactor"), "default.replication.factor"),
		Config:     k.offer(path+".config", entriesOf(spec.get("config"))),
	}
	k.trace(path+".partitions", spec.get("partitions"))
	k.trace(path+".replicas", spec.get("replicationFactor"))
}

// orBrokerDefault reads a number for which -1 leaves it to a setting of the brokers.
func (k *kafkaDraft) orBrokerDefault(from *field, setting string) int {
	if number := from.number(); number != -1 && from.isSet() {
		return number
	}
	number, err := strconv.Atoi(k.spec.Config[setting])
	if err != nil {
		number = 1
	}
	from.change("a topic states its own number, so it has %d, the brokers' %s", number, setting)
	return number
}

func (k *kafkaDraft) addUser(object *field) {
	spec, name := object.get("spec"), object.get("metadata", "name").required()
	path := k.claim("user", name, object.get("metadata", "name"))
	var user api.User
	if !spec.get("createCert").flag(true) {
		user.Principal = "CN=" + name
	}
	for i, given := range spec.get("topicGrants").items() {
		grant := api.TopicGrant{Topic: given.get("topicName").required(), Access: given.get("accessType").required()}
		switch pattern := given.get("patternType"); pattern.text() {
		case "", "literal":
		case "any", "match":
			pattern.change("Kafka has this pattern only for finding grants, so the grant is literal")
		default:
			grant.Pattern = pattern.text()
		}
		user.Grants = append(user.Grants, grant)
		k.trace(path+".grants."+strconv.Itoa(i), given)
	}
	k.spec.Kafka.Users[name] = user
}

// confineAnonymous keeps out the clients without a name whom an authorizer kept out. Unless a user
// stands for them, Drover lets them do anything.
func (k *kafkaDraft) confineAnonymous(config *field) {
	const anonymous = "ANONYMOUS"
	settings := propertiesOf(config).Map()
	open := slices.ContainsFunc(slices.Collect(maps.Values(k.spec.Kafka.Listeners)), func(listener api.Listener) bool {
		return listener.Security == api.SecurityPlaintext || listener.Security == api.SecurityTLS
	})
	if !open || settings[authorizerSetting] == "" || strings.Contains(settings["super.users"], "User:"+anonymous) {
		return
	}
	name := unique(k.spec.Kafka.Users, "anonymous-clients")
	k.spec.Kafka.Users[name] = api.User{Principal: anonymous}
	k.trace(k.path+".kafka.users."+name, config)
	config.part(authorizerSetting).note(Placeholder, "clients of plaintext and tls listeners are the user %s; give it the grants that they need", name)
}
