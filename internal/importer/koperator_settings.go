package importer

import (
	"slices"
	"strings"

	"github.com/magiconair/properties"
)

const authorizerSetting = "authorizer.class.name"

// kafkaSettings reads a field that holds a properties file, less the settings that cannot carry over.
func kafkaSettings(from *field) (entries []entry) {
	parsed := propertiesOf(from)
	for _, key := range parsed.Keys() {
		value, _ := parsed.Get(key)
		if reason := unfitSetting(key, value); reason != "" {
			from.part(key).note(Dropped, "%s", reason)
		} else {
			entries = append(entries, entry{key, strings.TrimSpace(value), from.part(key)})
		}
	}
	return entries
}

func propertiesOf(from *field) *properties.Properties {
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	parsed, err := loader.LoadBytes([]byte(from.text()))
	if err != nil {
		from.refuse("is not a properties file; write one NAME=VALUE on each line") // The error may quote a secret.
		return properties.NewProperties()
	}
	return parsed
}

// unfitSetting says why a setting is left out although the checks would let it pass.
func unfitSetting(key, value string) string {
	switch {
	case strings.HasPrefix(key, "cruise.control.") || strings.Contains(value, "cruisecontrol"):
		return reasonFor("cruiseControlConfig")
	case strings.HasPrefix(key, "zookeeper."):
		return "Kafka 4 runs without ZooKeeper"
	case key == authorizerSetting:
		return "Drover always runs Kafka's own authorizer; grant access under kafka.users"
	case key == "principal.builder.class":
		return "a client is known by its certificate's subject, or its SCRAM user"
	case looksSecret(key):
		return "it may hold a secret, and a manifest's config is shown in plans"
	case strings.HasPrefix(key, "sasl.") || strings.Contains(key, ".sasl."):
		return "Drover sets up SASL itself, on listeners with the security scram"
	case strings.HasPrefix(value, "${"):
		return "Drover sets up no config provider to fill it in; give the value itself"
	case strings.HasSuffix(key, ".class") || strings.HasSuffix(key, ".class.name") || strings.HasSuffix(key, ".reporters"):
		if !strings.HasPrefix(value, "org.apache.kafka.") {
			return "its class came from the image; to keep it, give the cluster a source that has it in libs"
		}
	case slices.Contains([]string{
		"inter.broker.protocol.version", "log.message.format.version", "log.message.timestamp.difference.max.ms",
		"log.message.downconversion.enable", "offsets.commit.required.acks", "broker.id.generation.enable",
		"reserved.broker.max.id", "control.plane.listener.name", "leader.imbalance.per.broker.percentage",
	}, key):
		return "Kafka 4 no longer has this setting"
	}
	return ""
}

// looksSecret goes by a setting's or a variable's name, or the whole of an option.
func looksSecret(name string) bool {
	name = strings.ToLower(name)
	return strings.HasSuffix(name, "key") || strings.HasSuffix(name, "token") ||
		slices.ContainsFunc([]string{"passw", "secret", "credential", "jaas.config", "token=", "key="}, func(word string) bool { return strings.Contains(name, word) })
}
