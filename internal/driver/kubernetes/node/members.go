package node

import (
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"path"
	"strconv"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/driver/haproxy"
	"github.com/drover/drover/internal/model"
)

// The ports on a worker's address.
const (
	KubeletPort          = 10250
	kubeProxyHealthPort  = 10256
	KubeProxyMetricsPort = 10249
	CoreDNSMetricsPort   = 9153
)

// The ports on its loopback.
const (
	kubeletHealthPort    = 10248
	networkHealthPort    = 10270
	containerdHealthPort = 10271
	coreDNSHealthPort    = 10272
	coreDNSReadyPort     = 10273
	coreDNSLivePort      = 10274
	apiProxyPort         = 10275
	apiProxyStatusPort   = 10276
)

const (
	localhost = "127.0.0.1"
	mebibyte  = 1 << 20
)

// Ports names, by TCP port, what a worker binds.
func Ports() map[int]string {
	return map[int]string{
		KubeletPort: Kubelet, kubeletHealthPort: Kubelet, kubeProxyHealthPort: KubeProxy, KubeProxyMetricsPort: KubeProxy,
		networkHealthPort: "the pod network", containerdHealthPort: Containerd,
		CoreDNSMetricsPort: CoreDNS, coreDNSHealthPort: CoreDNS, coreDNSReadyPort: CoreDNS, coreDNSLivePort: CoreDNS,
		apiProxyPort: APIProxy, apiProxyStatusPort: APIProxy,
	}
}

func onLoopback(port int) string { return driver.HostPort(localhost, port) }

// A machine is one node with all that its bundles depend on.
type machine struct {
	Input
	node model.Node
	pool api.Pool
	model.Location
}

func (in Input) machine(node model.Node) machine {
	return machine{Input: in, node: node, pool: in.View.Target.Pool(node.Pool), Location: in.location(node)}
}

// Members returns this package's members of every node.
func Members(in Input) ([]model.Member, error) {
	var members []model.Member
	peers := in.peers()
	for _, node := range in.Nodes {
		if !in.networked(node) {
			continue
		}
		m := in.machine(node)
		if err := m.fit(); err != nil {
			return nil, err
		}
		// The kernel does the work of the network and of kube-proxy, and containers outlive containerd.
		members = append(members, m.member(Network, m.network(peers), true, 20*mebibyte))
		if !IsWorker(node) {
			continue
		}
		members = append(members,
			m.member(APIProxy, in.apiProxyBundle(), true, 20*mebibyte),
			m.member(CoreDNS, m.coreDNS(), true, 60*mebibyte),
			m.member(KubeProxy, m.kubeProxy(), true, 50*mebibyte),
			m.member(Containerd, m.containerd(), true, 70*mebibyte),
			// A new kubelet takes pods for unready until it has probed them, so it waits for a drain
			// wherever they have another node to go to.
			m.member(Kubelet, m.kubelet(), len(in.workers()) == 1 || m.downAndRenews(), 90*mebibyte),
		)
	}
	return members, nil
}

func (m machine) member(name string, bundle model.Bundle, inPlace bool, memory int64) model.Member {
	return model.Member{ID: model.NewMemberID(m.node.Name, name), Roles: []string{name}, Bundle: bundle, InPlace: inPlace, Memory: memory}
}

// fit refuses a node that could not run pods.
func (m machine) fit() error {
	name := m.node.Name
	if m.local(m.node) || m.Folder != "" && !m.Traits.Root {
		return api.Errorf(api.CodeInvalid, "pool %s has the role worker, which needs root on a host of its own, and provider %s gives %s none",
			m.node.Pool, m.node.Provider, name).
			WithRemedy("Use the provider sandbox, or an ssh provider whose user is root or may use sudo")
	}
	if address, err := netip.ParseAddr(m.Address); m.Folder != "" && (err != nil || !address.Is4()) {
		return api.Errorf(api.CodeInvalid, "the address of %s, %q, is not an IPv4 address, which the pod network needs", name, m.Address).
			WithRemedy("Give its host's IPv4 address for the cluster's traffic in provider %s", m.node.Provider)
	} else if m.PodNetwork.Contains(address) || m.ServiceNetwork.Contains(address) {
		return api.Errorf(api.CodeInvalid, "the address of %s, %s, lies in the cluster's pod or service network", name, address).
			WithRemedy("Choose a kubernetes.podNetwork and kubernetes.serviceNetwork that no host uses")
	}
	if _, ok := PodRange(m.PodNetwork, m.node.Slot); !ok {
		return api.Errorf(api.CodeInvalid, "kubernetes.podNetwork %s has no /24 left for %s; every node takes one, also while it is being replaced",
			m.PodNetwork, name).
			WithRemedy("Use fewer nodes, or make a cluster with a larger pod network")
	}
	return nil
}

// Boot says how to start one of Members. What only a Node's registration needs goes here, so that
// changing it restarts nothing.
func Boot(in Input, id model.MemberID) (model.Boot, error) {
	if id.Name() != Kubelet {
		return model.Boot{}, nil
	}
	node, err := in.node(id.Node())
	if err != nil {
		return model.Boot{}, err
	}
	return model.Boot{Args: in.wish(node).registration()}, nil
}

func (in Input) node(name string) (model.Node, error) {
	for _, node := range in.Nodes {
		if node.Name == name {
			return node, nil
		}
	}
	return model.Node{}, api.Errorf(api.CodeInternal, "the cluster has no node %s", name)
}

func (in Input) apiProxy() haproxy.Proxy {
	service := haproxy.Service{ReadyPath: "/readyz"}
	for _, server := range in.Servers {
		// In a plan a new node has only a name, which must count, or the reload would not be shown.
		host, digits, _ := net.SplitHostPort(server.Address)
		port, _ := strconv.Atoi(digits)
		service.Backends = append(service.Backends, haproxy.Backend{
			Name: server.Node, ID: in.View.State.Machines[server.Node].Node.Ordinal, Address: host, Port: port,
		})
	}
	return haproxy.Proxy{
		Status:    onLoopback(apiProxyStatusPort),
		Frontends: []haproxy.Frontend{{Name: "api", Address: localhost, Port: apiProxyPort, Service: service}},
	}
}

// apiProxyBundle restarts the proxy after each new set of certificates. Its clients would go on
// showing their former ones, which may have expired or be about to lose their CA, for as long as
// five minutes on the connections that they have.
func (in Input) apiProxyBundle() model.Bundle {
	bundle := in.apiProxy().Bundle()
	issue := fmt.Sprintln(model.Digest(in.Trust.Signer), in.View.Target.Renewals)
	bundle.Files = append(bundle.Files, model.File{Path: "certificates-issued", Text: issue})
	return bundle
}

// env returns the pool's variables over some defaults.
func (m machine) env(defaults map[string]string) map[string]string {
	env := map[string]string{}
	maps.Copy(env, defaults)
	maps.Copy(env, m.pool.Env)
	return env
}

// settings returns the node's config under a prefix, without it.
func (m machine) settings(prefix string) map[string]string {
	settings := map[string]string{}
	for _, layer := range []map[string]string{m.View.Target.Spec.Config, m.pool.Config, m.pool.Nodes[m.node.Name].Config} {
		for key, value := range layer {
			if name, found := strings.CutPrefix(key, prefix+"."); found {
				settings[name] = value
			}
		}
	}
	return settings
}

// jsonFile is how values reach YAML readers too, since JSON has no way for text to be anything else.
func jsonFile[T any](name string, content T) model.File {
	text, err := json.MarshalIndent(content, "", "  ")
	if err != nil {
		panic(err) // Only a type that is not plain data can get here.
	}
	return model.File{Path: name, Text: string(text) + "\n"}
}

func inConfig(name string) string { return path.Join(model.ConfigDir, name) }

func inLive(name string) string { return path.Join(model.LiveDir, name) }
