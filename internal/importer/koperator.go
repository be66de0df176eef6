package importer

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/api"
)

// What Koperator does where a file is silent.
const (
	koperatorVersion     = "3.4.1"
	koperatorMetricsPort = 9020
)

// A kafkaDraft is one cluster, under the name that its topics and users know it by.
type kafkaDraft struct {
	*draft
	name, namespace string
	path            string
	spec            api.Spec
}

func (d *draft) addKoperator(clusters, topics, users []*field) {
	var drafts []*kafkaDraft
	namespaces := map[string][]string{}
	for _, object := range clusters {
		name := object.get("metadata", "name").peek()
		namespaces[name] = append(namespaces[name], object.get("metadata", "namespace").peek())
	}
	for _, object := range clusters {
		name, namespace := object.get("metadata", "name"), object.get("metadata", "namespace").peek()
		wish := name.required()
		if slices.ContainsFunc(namespaces[wish], func(other string) bool { return other != namespace }) && namespace != "" {
			wish += "-" + namespace
			name.change("it is called %s, since another namespace has a cluster of its name", toLabel(wish))
		}
		k := d.newKafka(wish, name)
		k.name, k.namespace = name.peek(), namespace
		k.readCluster(object)
		drafts = append(drafts, k)
	}
	for _, object := range topics {
		d.clusterOf(object, &drafts).addTopic(object)
	}
	for _, object := range users {
		d.clusterOf(object, &drafts).addUser(object)
	}
	for i, object := range clusters {
		drafts[i].readLimits(object.get("spec", "alertManagerConfig"))
		drafts[i].confineAnonymous(object.get("spec", "readOnlyConfig"))
	}
	for _, k := range drafts {
		d.manifest.Clusters[strings.TrimPrefix(k.path, "clusters.")] = k.spec
	}
}

func (d *draft) newKafka(name string, from *field) *kafkaDraft {
	path := d.claimCluster(name, from)
	return &kafkaDraft{draft: d, name: name, path: path, spec: api.Spec{
		Kind: "kafka", Version: d.options.Oldest("kafka"),
		Kafka: &api.Kafka{Listeners: map[string]api.Listener{}, Topics: map[string]api.Topic{}, Users: map[string]api.User{}},
	}}
}

// clusterOf finds the cluster of a topic or user. One that no file describes gets the default layout.
func (d *draft) clusterOf(object *field, drafts *[]*kafkaDraft) *kafkaDraft {
	reference := object.get("spec", "clusterRef", "name")
	name := reference.required()
	namespace := cmp.Or(object.get("spec", "clusterRef", "namespace").text(), object.get("metadata", "namespace").peek())
	namesakes := slices.DeleteFunc(slices.Clone(*drafts), func(k *kafkaDraft) bool { return k.name != name })
	if i := slices.IndexFunc(namesakes, func(k *kafkaDraft) bool { return k.namespace == namespace }); i >= 0 {
		return namesakes[i]
	}
	if len(namesakes) > 1 || len(namesakes) == 1 && namespace != "" && namesakes[0].namespace != "" {
		reference.refuse("no file has the KafkaCluster %s of the namespace %q; import its file too, or correct clusterRef.namespace", name, namespace)
	}
	if len(namesakes) > 0 {
		return namesakes[0]
	}
	k := d.newKafka(name, reference)
	reference.change("no file has the KafkaCluster %s, so it gets the default layout; to carry it over, import its file too", name)
	*drafts = append(*drafts, k)
	return k
}

func (k *kafkaDraft) readCluster(object *field) {
	spec := object.get("spec")
	k.spec.Labels = k.offer(k.path+".labels", entriesOf(object.get("metadata", "labels")))
	k.readVersion(spec)
	k.spec.Config = k.offer(k.path+".config", slices.Concat(kafkaSettings(spec.get("readOnlyConfig")), kafkaSettings(spec.get("clusterWideConfig"))))
	k.readListeners(spec.get("listenersConfig"))
	k.readBrokers(spec)
	if limit := spec.get("rollingUpgradeConfig", "concurrentBrokerRestartCountPerRack").number(); limit > 0 {
		k.spec.Update.MaxParallel = api.Share(strconv.Itoa(limit))
	}
	if monitoring := spec.get("monitoringConfig"); monitoring.isSet() {
		k.spec.Metrics = &api.Metrics{Port: koperatorMetricsPort}
		monitoring.change("Drover's own exporter serves metrics on port %d, with its own rules", koperatorMetricsPort)
	}
}

// readVersion takes it from the cluster's image, whose tag is SCALA-KAFKA or KAFKA.
func (k *kafkaDraft) readVersion(spec *field) {
	image, version := spec.get("clusterImage"), koperatorVersion
	if image.isSet() {
		name, _, _ := strings.Cut(image.text(), "@")
		version = ""
		if found := regexp.MustCompile(`:v?(?:2\.1\d[-_])?(\d+\.\d+\.\d+)[^/:]*$`).FindStringSubmatch(name); found != nil {
			version = found[1]
		}
	}
	if k.spec.Version = k.version("kafka", version, image); k.spec.Version == version {
		image.change("only its version carries over; Drover runs Apache's own build of Kafka %s", version)
	}
	k.trace(k.path+".version", image)
}

func (k *kafkaDraft) readListeners(config *field) {
	// Nodes speak to each other on these.
	names := map[string]bool{"controller": true, "replication": true}
	ports := map[int]bool{9090: true, 9091: true, koperatorMetricsPort: true}
	for _, listener := range slices.Concat(config.get("internalListeners").items(), config.get("externalListeners").items()) {
		if listener.get("usedForControllerCommunication").flag(false) {
			listener.drop("controllers have a listener of their own, with mutual TLS")
			continue
		}
		if inner := listener.get("usedForInnerBrokerCommunication"); inner.flag(false) {
			inner.change("the listener stays for clients, and brokers replicate over one of their own, with mutual TLS")
		}
		given, port := listener.get("name"), listener.get("containerPort")
		name := unique(names, toLabel(given.required()), toLabel(given.peek())+"-clients")
		if name != given.peek() {
			given.change("it is called %s, since its name is taken or is not a DNS label", name)
		}
		number := port.number()
		for ports[number] {
			number++
		}
		if number != port.number() {
			port.change("it is %d, since its port is taken", number)
		}
		names[name], ports[number] = true, true
		k.spec.Kafka.Listeners[name] = api.Listener{Port: number, Security: securityOf(listener)}
		k.trace(k.path+".kafka.listeners."+name, listener)
		listener.get("config").drop("%s", reasonFor("ingressController"))
	}
}

func securityOf(listener *field) api.Security {
	switch kind := listener.get("type"); kind.oneOf("ssl", "plaintext", "sasl_plaintext", "sasl_ssl") {
	case "plaintext":
		return api.SecurityPlaintext
	case "sasl_plaintext", "sasl_ssl":
		kind.change("it takes SCRAM-SHA-512 over TLS, the one SASL mechanism that Drover sets up; declare its users under kafka.users")
		return api.SecuritySCRAM
	}
	switch auth := listener.get("sslClientAuth"); auth.oneOf("required", "requested", "none") {
	case "none":
		return api.SecurityTLS
	case "requested":
		auth.change("clients must show a certificate; for none, set the listener's security to tls")
	}
	return api.SecurityMTLS
}
