package kafka

import (
	"cmp"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/driver/kafka/catalog"
	"github.com/drover/drover/internal/model"
)

const scramModule = "org.apache.kafka.common.security.scram.ScramLoginModule"

// The files of a client's folder, whose path takes the place of folderMark.
const (
	folderMark = api.FolderField + "/"
	casFile    = "ca.crt"
	certFile   = "client.crt"
	keyFile    = "client.key"
	storeFile  = "client.pem"
)

// Endpoints lists the brokers' addresses by listener, and every node's metrics if they are served.
func (*Driver) Endpoints(view *model.View) map[string][]string {
	endpoints, brokers := map[string][]string{}, servingBrokers(view)
	for _, l := range listenersOf(view.Target.Spec) {
		endpoints[l.name] = l.addresses(view, brokers)
	}
	if metrics := view.Target.Spec.Metrics; metrics != nil {
		for _, node := range existingNodes(view) {
			endpoints["metrics"] = append(endpoints["metrics"], "http://"+driver.HostPort(driver.AddressOf(view, node.Name), metrics.Port))
		}
	}
	return endpoints
}

// addresses returns where clients bootstrap: at the listener's balancers, or else at the brokers.
func (l listener) addresses(view *model.View, brokers []model.Node) []string {
	if balancers, _ := l.balancers(view); len(balancers) > 0 {
		return balancers
	}
	addresses := make([]string, len(brokers))
	for i, node := range brokers {
		addresses[i] = l.addressAt(view, node)
	}
	return addresses
}

// servingBrokers are those that have joined and are staying. Those that the target has dropped
// stand in only until the first of their successors joins.
func servingBrokers(view *model.View) []model.Node {
	joined := only(existingNodes(view), func(node model.Node) bool {
		return isBroker(node) && !view.State.Machines[node.Name].Leaving && hasJoined(view, node)
	})
	stays := staying(view)
	if kept := only(joined, func(node model.Node) bool { return stays[node.Name] }); len(kept) > 0 {
		return kept
	}
	return joined
}

// hasJoined reports whether a broker is registered, as observed or else as the marks remember it.
func hasJoined(view *model.View, node model.Node) bool {
	if group, known := view.Facts.Groups[Broker]; known {
		return group.Seats[memberOf(node.Name)] == model.Seated
	}
	return view.State.Members[memberOf(node.Name)].Joined
}

// Identify says what a declared user's credentials are made from.
func (*Driver) Identify(view *model.View, user string) (driver.Identity, error) {
	return catalog.Identify(view.Target.Spec, user)
}

// Access returns settings for librdkafka and for Java. The plain names are for the listener that
// suits the credentials best; with several, each also has names that end in its own.
func (*Driver) Access(view *model.View, credentials driver.Credentials) (api.Access, []string) {
	access := api.Access{
		ClusterID: view.ID, Example: "kcat -L",
		Variables: map[string]string{}, FileVariables: map[string]string{},
		Files: map[string][]byte{casFile: credentials.CAs},
	}
	if len(credentials.Cert) > 0 {
		access.Files[certFile], access.Files[keyFile] = credentials.Cert, credentials.Key
		access.Files[storeFile] = slices.Concat(credentials.Key, credentials.Cert)
	}
	brokers, usable := servingBrokers(view), usableListeners(view.Target.Spec, credentials)
	for i, l := range usable {
		servers := strings.Join(l.addresses(view, brokers), ",")
		kcatFile, javaFile := "kcat-"+l.name+".conf", "client-"+l.name+".properties"
		access.Files[kcatFile], access.Files[javaFile] = clientSettings(l, servers, credentials)
		name := func(suffix string) {
			access.Variables["KAFKA_BOOTSTRAP_SERVERS"+suffix] = servers
			access.FileVariables["KCAT_CONFIG"+suffix], access.FileVariables["KAFKA_CLIENT_CONFIG"+suffix] = kcatFile, javaFile
		}
		if i == 0 {
			name("")
		}
		if len(listenersOf(view.Target.Spec)) > 1 {
			name("_" + strings.ToUpper(strings.ReplaceAll(l.name, "-", "_")))
		}
	}
	return access, givenNodes(view, usable, brokers)
}

// usableListeners returns the listeners that the credentials can use, the best first: one on
// which the client is known by name, and then one that is not advertised elsewhere.
func usableListeners(spec api.Spec, credentials driver.Credentials) []listener {
	order := []api.Security{api.SecurityMTLS, api.SecuritySCRAM, api.SecurityTLS, api.SecurityPlaintext}
	if credentials.User != "" && spec.Kafka != nil && spec.Kafka.Users[credentials.User].Password != nil {
		order[0], order[1] = order[1], order[0]
	}
	usable := slices.DeleteFunc(listenersOf(spec), func(l listener) bool {
		return l.Security == api.SecuritySCRAM && credentials.Password == ""
	})
	slices.SortStableFunc(usable, func(a, b listener) int {
		return cmp.Or(cmp.Compare(slices.Index(order, a.Security), slices.Index(order, b.Security)), cmp.Compare(a.Advertise, b.Advertise))
	})
	if len(usable) == 0 {
		// The administrator has no password, and so gets in as Drover does.
		return []listener{{replicationListener, api.Listener{Port: replicationPort, Security: api.SecurityMTLS}}}
	}
	return usable
}

func clientSettings(l listener, servers string, credentials driver.Credentials) (kcat, java []byte) {
	lines := []string{"bootstrap.servers=" + servers, "security.protocol=" + l.protocol()}
	settings := properties{"bootstrap.servers": servers, "security.protocol": l.protocol()}
	if l.Security != api.SecurityPlaintext {
		lines = append(lines, "ssl.ca.location="+folderMark+casFile)
		settings["ssl.truststore.type"], settings["ssl.truststore.location"] = "PEM", folderMark+casFile
	}
	if l.Security == api.SecurityMTLS && len(credentials.Cert) > 0 {
		lines = append(lines, "ssl.certificate.location="+folderMark+certFile, "ssl.key.location="+folderMark+keyFile)
		settings["ssl.keystore.type"], settings["ssl.keystore.location"] = "PEM", folderMark+storeFile
	}
	if l.Security == api.SecuritySCRAM {
		lines = append(lines, "sasl.mechanisms="+scramMechanism, "sasl.username="+credentials.User)
		// The file has no way to write a line break, so such a password is left for the user to give.
		if !strings.ContainsAny(credentials.Password, "\r\n") {
			lines = append(lines, "sasl.password="+credentials.Password)
		}
		quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`).Replace
		settings["sasl.mechanism"] = scramMechanism
		settings["sasl.jaas.config"] = scramModule + ` required username="` + quote(credentials.User) + `" password="` + quote(credentials.Password) + `";`
	}
	return []byte(strings.Join(lines, "\n") + "\n"), []byte(settings.String())
}
