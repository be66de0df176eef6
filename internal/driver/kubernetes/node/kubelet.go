package node

import (
	"maps"
	"slices"

	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/driver/kubernetes/kube"
	"github.com/drover/drover/internal/driver/kubernetes/node/launch"
	"github.com/drover/drover/internal/driver/kubernetes/software"
	"github.com/drover/drover/internal/model"
)

const clientsFile = "clients.crt"

// kubelet must restart for a new serving certificate: it goes on showing the old one to clients that
// call it by its address, as API servers do.
func (m machine) kubelet() model.Bundle {
	const file = "kubelet.json"
	user := "system:node:" + m.node.Name
	return model.Bundle{
		Version:  m.Version,
		Software: software.Refs(m.Version, m.View.Target.Spec.Source, software.Kubelet, software.Tools),
		Run: model.Run{
			Command: []string{
				software.Kubelet.Program(), "--config=" + inConfig(file), "--kubeconfig=" + inConfig(kubeconfigFile),
				"--hostname-override=" + m.node.Name, "--node-ip=" + m.Address,
			},
			Listen: []string{driver.HostPort(m.Address, KubeletPort), onLoopback(kubeletHealthPort)},
			// The helpers that serve some mounts must outlive it.
			Env: m.env(nil), Path: []string{software.Tools.Bin()}, Root: true, Parent: true,
		},
		Files: []model.File{
			jsonFile(file, m.kubeletConfig()), kubeconfig(), m.trust(),
			m.certificate(servingFile, model.Certificate{CommonName: user, Names: []string{m.node.Name, m.Address}, Server: true}),
		},
		Live: []model.File{
			m.client(user, "system:nodes"),
			{Path: clientsFile, Trust: m.Trust.Trusted, Secrets: driver.TrustedClients(m.View.Target.Spec.TLS)},
		},
	}
}

// downAndRenews reports whether the kubelet is unhealthy, and runs on all that it should but its
// certificates. Those may have expired on every worker, so no guard may hold up its restart.
func (m machine) downAndRenews() bool {
	const lookBack = 8
	facts := m.View.Facts.Members[model.NewMemberID(m.node.Name, Kubelet)]
	if facts.Health != model.Unhealthy {
		return false
	}
	target, bundle, running := &m.View.Target, m.kubelet(), facts.Process.Restart
	bundle.Restarts = target.Restarts[""] + target.Restarts[m.node.Name]
	serving := bundle.Files[slices.IndexFunc(bundle.Files, func(file model.File) bool { return file.Certificate != nil })].Certificate
	for serving.Renewals > max(target.Renewals-lookBack, 0) {
		if serving.Renewals--; bundle.Digests().Restart == running {
			return true
		}
	}
	return false
}

func (m machine) kubeletConfig() kube.Object {
	config := m.kubeletDefaults()
	settings := m.settings(Kubelet)
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		_ = setKubelet(config, name, settings[name]) // Check has refused any that fails.
	}
	maps.Copy(config, kube.Object{
		"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
		"address": m.Address, "port": KubeletPort, "readOnlyPort": 0, "healthzBindAddress": localhost, "healthzPort": kubeletHealthPort,
		"tlsCertFile": servingFile, "tlsPrivateKeyFile": servingFile,
		"authentication": kube.Object{
			"anonymous": kube.Object{"enabled": false},
			"webhook":   kube.Object{"enabled": true},
			"x509":      kube.Object{"clientCAFile": besideLive(clientsFile)},
		},
		"authorization":            kube.Object{"mode": "Webhook"},
		"containerRuntimeEndpoint": "unix://" + launch.Socket,
		"cgroupDriver":             m.cgroupDriver(),
		"clusterDomain":            m.Domain,
	})
	return config
}

func (m machine) cgroupDriver() string {
	if m.Traits.Systemd {
		return "systemd"
	}
	return "cgroupfs"
}

// kubeletDefaults are those that a setting may replace.
func (m machine) kubeletDefaults() kube.Object {
	config := kube.Object{
		"clusterDNS": []string{DNSAddress(m.ServiceNetwork).String()},
		"resolvConf": m.Traits.ResolvConf,
		// Pods get no swap, so the host may keep its own.
		"failSwapOn":   false,
		"failCgroupV1": m.Traits.CgroupV2,
		// Nothing would remove these from the host.
		"makeIPTablesUtilChains": false,
		"volumePluginDir":        launch.KubeletRoot + "/volume-plugins",
		// These are the kubelet's own, which it would drop if a setting named only one.
		"evictionHard": kube.Object{
			"memory.available": "100Mi", "nodefs.available": "10%", "nodefs.inodesFree": "5%",
			"imagefs.available": "15%", "imagefs.inodesFree": "5%",
		},
	}
	// A confined host shares its disk too, so how full that is says nothing of the node.
	if m.Traits.Confined {
		maps.Copy(config, kube.Object{
			"oomScoreAdj": 0, "imageGCHighThresholdPercent": 100,
			"evictionHard": kube.Object{"memory.available": "100Mi", "nodefs.available": "100Mi", "imagefs.available": "100Mi"},
		})
	}
	return config
}
