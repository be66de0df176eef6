package kubernetes

import (
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/driver/kubernetes/node"
	"github.com/drover/drover/internal/driver/kubernetes/software"
	"github.com/drover/drover/internal/model"
)

const (
	// frontProxyPurpose names the CAs by which aggregated APIs know an API server.
	frontProxyPurpose = "front-proxy"
	frontProxyClient  = "front-proxy-client"
	// masters may do anything, whatever RBAC says.
	masters = "system:masters"

	mebibyte = 1 << 20
	// serverStopTimeout leaves room for the shutdown delay, and for a request's own limit of a minute.
	serverStopTimeout = 90 * time.Second
)

// encryption still reads secrets that were stored in the clear, as an imported backup's may be.
const encryption = `apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
  - resources: [secrets]
    providers:
      - secretbox:
          keys:
            - {name: drover-1, secret: "` + model.KeyField + `"}
      - identity: {}
`

// A program is the bundle of one of a control node's members in the making. The programs read
// CAs once, so those are in its files. They follow their own certificates, so those are live.
type program struct {
	release
	node   model.Node
	name   string
	flags  map[string]string
	bundle model.Bundle
}

// newProgram listens on the node's address alone, and lets in the clients of the cluster's CAs.
func newProgram(r release, n model.Node, name string, port int, trust model.Trust) *program {
	address := addressOf(r.view, n.Name)
	p := &program{release: r, node: n, name: name, flags: map[string]string{
		"bind-address": address, "secure-port": strconv.Itoa(port), "profiling": "false",
	}}
	p.bundle.Run.Listen = []string{driver.HostPort(address, port)}
	p.file(model.File{Path: "client-ca.crt", Trust: trust.Trusted, Secrets: driver.TrustedClients(r.view.Target.Spec.TLS)}, "client-ca-file")
	return p
}

// file adds one that is read at the start, and points flags at it.
func (p *program) file(file model.File, flags ...string) {
	p.bundle.Files = append(p.bundle.Files, file)
	for _, flag := range flags {
		p.flags[flag] = model.ConfigDir + "/" + file.Path
	}
}

// certificate adds one as the live files STEM.crt and STEM.key, and points two flags at them.
func (p *program) certificate(stem, certFlag, keyFlag string, want model.Certificate) {
	want.KeyPath, want.Renewals = stem+".key", p.view.Target.Renewals
	p.bundle.Live = append(p.bundle.Live, model.File{Path: stem + ".crt", Certificate: &want})
	p.flags[certFlag], p.flags[keyFlag] = model.LiveDir+"/"+stem+".crt", model.LiveDir+"/"+want.KeyPath
}

// member lays the user's settings over the program's own.
func (p *program) member(pkg software.Name, memory int64, settings map[string]string) model.Member {
	maps.Copy(p.flags, settings)
	p.bundle.Version = p.version.String()
	p.bundle.Software = software.Refs(p.bundle.Version, p.view.Target.Spec.Source, pkg)
	p.bundle.Run.Command, p.bundle.Run.Env = []string{pkg.Program()}, p.view.Target.Pool(p.node.Pool).Env
	for _, flag := range sortedKeys(p.flags) {
		p.bundle.Run.Command = append(p.bundle.Run.Command, "--"+flag+"="+p.flags[flag])
	}
	return model.Member{ID: model.NewMemberID(p.node.Name, p.name), Roles: []string{p.name}, Bundle: p.bundle, Memory: memory}
}

func (p *program) settings() map[string]string { return settingsOf(&p.view.Target, p.node, p.name) }

func (p *program) tokenKey() model.File {
	return model.File{Path: "service-account.key", Key: p.view.Target.Key("service-account", model.SigningKey)}
}

// apiServerMember names no other member, so that a change of membership restarts nobody. Hosts
// are the names by which the API is reached besides the node's own.
func apiServerMember(r release, n model.Node, trust model.Trust, hosts []string) model.Member {
	spec, addresses := r.view.Target.Spec, addressesOf(r.view, n.Name)
	domain := withDefaults(spec.Kubernetes).Domain
	_, services := networks(spec)
	p := newProgram(r, n, apiServer, apiPort, trust)
	p.bundle.Run.StopTimeout = serverStopTimeout
	maps.Copy(p.flags, map[string]string{
		"bind-address": addresses.Bound,
		// This is what the Service kubernetes leads pods to.
		"advertise-address":        addresses.Own,
		"service-cluster-ip-range": services.String(),
		"authorization-mode":       "Node,RBAC",
		"allow-privileged":         "true",
		// The issuer is in every token, so it must not follow the endpoint.
		"service-account-issuer":          "https://kubernetes.default.svc." + domain,
		"kubelet-preferred-address-types": "InternalIP",
		// A control node runs no kube-proxy, so it calls a Service's pods themselves.
		"enable-aggregator-routing":          "true",
		"requestheader-allowed-names":        frontProxyClient,
		"requestheader-username-headers":     "X-Remote-User",
		"requestheader-group-headers":        "X-Remote-Group",
		"requestheader-extra-headers-prefix": "X-Remote-Extra-",
		// Without these, open watches hold up a stop for a minute.
		"shutdown-send-retry-after":               "true",
		"shutdown-watch-termination-grace-period": "2s",
	})
	if ip, err := netip.ParseAddr(addresses.Own); err == nil && ip.IsLoopback() {
		p.flags["endpoint-reconciler-type"] = "none" // No Service may lead to a loopback address.
	}

	datastore, frontProxy := trust.For(etcdPurpose), trust.For(frontProxyPurpose)
	p.file(model.File{Path: "ca.crt", Trust: trust.Trusted}, "kubelet-certificate-authority")
	p.file(model.File{Path: "etcd-ca.crt", Trust: datastore.Trusted}, "etcd-cafile")
	p.file(model.File{Path: "front-proxy-ca.crt", Trust: frontProxy.Trusted}, "requestheader-client-ca-file")
	p.file(p.tokenKey(), "service-account-key-file", "service-account-signing-key-file")
	p.file(model.File{Path: "encryption.yaml", Text: encryption, Key: r.view.Target.Key("secrets", model.CipherKey)}, "encryption-provider-config")

	names := slices.Concat(hosts, []string{
		addresses.Own, addresses.Given, n.Name, services.Addr().Next().String(),
		"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc." + domain,
	})
	slices.Sort(names)
	p.certificate("server", "tls-cert-file", "tls-private-key-file",
		model.Certificate{Signer: trust.Signer, CommonName: "kube-apiserver", Names: slices.Compact(names), Server: true})
	p.certificate("etcd-client", "etcd-certfile", "etcd-keyfile",
		model.Certificate{Signer: datastore.Signer, CommonName: "kube-apiserver-etcd-client", Client: true})
	p.certificate("kubelet-client", "kubelet-client-certificate", "kubelet-client-key",
		model.Certificate{Signer: trust.Signer, CommonName: node.KubeletClient, Client: true})
	p.certificate("front-proxy-client", "proxy-client-cert-file", "proxy-client-key-file",
		model.Certificate{Signer: frontProxy.Signer, CommonName: frontProxyClient, Client: true})

	const plugins = "enable-admission-plugins"
	settings := p.settings()
	if settings[plugins] != "" {
		settings[plugins] += ","
	}
	settings[plugins] += nodeRestriction
	return p.member(software.APIServer, 512*mebibyte, settings)
}

// newElected returns a program that calls the API server on its own node, and of which one acts at a time.
func newElected(r release, n model.Node, name string, port int, trust model.Trust) *program {
	p := newProgram(r, n, name, port, trust)
	maps.Copy(p.flags, map[string]string{
		// With the lookup it would exit while the API server is away.
		"authentication-skip-lookup": "true",
		"leader-elect-retry-period":  leaseRenewal.String(),
	})
	p.certificate("member", "tls-cert-file", "tls-private-key-file", model.Certificate{
		Signer: trust.Signer, CommonName: "system:kube-" + name, Names: []string{addressOf(r.view, n.Name)}, Server: true, Client: true,
	})
	p.file(model.File{Path: "ca.crt", Trust: trust.Trusted})
	config := kubeconfig(r.view.Name,
		kubeCluster{Server: "https://" + serverAddress(r.view, n.Name), CAFile: "ca.crt"},
		kubeUser{CertFile: "../" + p.flags["tls-cert-file"], KeyFile: "../" + p.flags["tls-private-key-file"]})
	p.file(model.File{Path: "kubeconfig", Text: string(config)}, "kubeconfig", "authentication-kubeconfig", "authorization-kubeconfig")
	return p
}

func controllerManagerMember(r release, n model.Node, trust model.Trust) model.Member {
	p := newElected(r, n, controllerManager, controllerManagerPort, trust)
	maps.Copy(p.flags, map[string]string{
		"cluster-name":                    r.view.Name,
		"use-service-account-credentials": "true",
		// Pods get these CAs, through the ConfigMap kube-root-ca.crt.
		"root-ca-file":              model.ConfigDir + "/ca.crt",
		"cluster-signing-cert-file": model.LiveDir + "/signer.crt",
		"cluster-signing-key-file":  model.LiveDir + "/signer.key",
		// It makes this folder, which by default is under /usr.
		"flex-volume-plugin-dir": "flexvolume",
		// At the default of 20, making the controllers' tokens alone takes a new leader five seconds.
		"kube-api-qps": "100", "kube-api-burst": "200",
	})
	p.file(p.tokenKey(), "service-account-private-key-file")
	p.bundle.Live = append(p.bundle.Live, model.File{Path: "signer.crt", Signer: &trust.Signer}, model.File{Path: "signer.key", CAKey: &trust.Signer})
	return p.member(software.ControllerManager, 128*mebibyte, p.settings())
}

func schedulerMember(r release, n model.Node, trust model.Trust) model.Member {
	p := newElected(r, n, scheduler, schedulerPort, trust)
	return p.member(software.Scheduler, 64*mebibyte, p.settings())
}
