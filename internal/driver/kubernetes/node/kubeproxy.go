package node

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/driver/kubernetes/software"
	"github.com/drover/drover/internal/model"
)

// kubeProxyUser has its rights from the API server's own policy.
const kubeProxyUser = "system:kube-proxy"

func (m machine) kubeProxyMetrics() string {
	if m.View.Target.Spec.Metrics != nil {
		return driver.HostPort(m.Address, KubeProxyMetricsPort)
	}
	return onLoopback(KubeProxyMetricsPort)
}

func (m machine) kubeProxy() model.Bundle {
	health := driver.HostPort(m.Address, kubeProxyHealthPort)
	// Node ports on loopback would need route_localnet, which lets neighbours reach all of loopback.
	flags := map[string]string{"proxy-mode": "iptables", "iptables-localhost-nodeports": "false"}
	if m.Traits.Confined {
		flags["oom-score-adj"], flags["conntrack-max-per-core"] = "0", "0"
	}
	maps.Copy(flags, m.settings(KubeProxy))
	maps.Copy(flags, map[string]string{
		"kubeconfig": inConfig(kubeconfigFile), "hostname-override": m.node.Name, "bind-address": m.Address,
		"cluster-cidr": m.PodNetwork.String(), "healthz-bind-address": health, "metrics-bind-address": m.kubeProxyMetrics(),
	})
	command := []string{software.KubeProxy.Program()}
	for _, name := range slices.Sorted(maps.Keys(flags)) {
		command = append(command, "--"+name+"="+flags[name])
	}
	return model.Bundle{
		Version:  m.Version,
		Software: software.Refs(m.Version, m.View.Target.Spec.Source, software.KubeProxy, software.Tools),
		Run: model.Run{
			Command: command, Cleanup: [][]string{{software.KubeProxy.Program(), "--cleanup"}},
			Env: m.env(nil), Listen: []string{health, m.kubeProxyMetrics()}, Path: []string{software.Tools.Bin()}, Root: true,
		},
		Files: []model.File{kubeconfig(), m.trust()},
		Live:  []model.File{m.client(kubeProxyUser)},
	}
}

// checkKubeProxy says what is wrong with a setting, if anything.
func checkKubeProxy(name, value string) error {
	if name == "" || name[0] == '-' || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-") != "" {
		return fmt.Errorf("%q is not the name of a setting; use kube-proxy's flags without the dashes in front, such as proxy-mode", name)
	}
	switch name {
	case "kubeconfig", "master", "hostname-override", "bind-address", "healthz-bind-address", "healthz-port":
		return fmt.Errorf("%s cannot be set: Drover connects kube-proxy to its node and to the API; remove it", name)
	case "metrics-bind-address", "metrics-port":
		return fmt.Errorf("%s cannot be set: use the cluster's metrics", name)
	case "cluster-cidr":
		return fmt.Errorf("%s cannot be set: use kubernetes.podNetwork", name)
	case "config", "write-config-to", "cleanup", "init-only", "version", "help", "h":
		return fmt.Errorf("%s cannot be set: kube-proxy would exit, or ignore its other settings; remove it", name)
	case "proxy-mode":
		if value != "iptables" && value != "nftables" {
			return fmt.Errorf("%q is not a mode that Drover brings the tools for; choose iptables or nftables", value)
		}
	}
	if strings.ContainsRune(value, 0) {
		return errors.New("the value holds a NUL character, which cannot be passed to a program; remove it")
	}
	return nil
}
