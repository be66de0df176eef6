package node

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/drover/drover/internal/driver/kubernetes/node/launch"
	"github.com/drover/drover/internal/driver/kubernetes/software"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/podnet"
)

const (
	launchFile = "launch.json"
	hostsDir   = "hosts"
	// Add-ons that bring a network put their files in these.
	sharedPlugins  = "/opt/cni/bin"
	sharedNetworks = "/etc/cni/net.d"
)

// Version 2 is read by every containerd from 1.6 on. The plugins that are off would take paths
// that another containerd on the host uses.
const containerdTemplate = `version = 2
root = %s
state = %s
required_plugins = ["io.containerd.grpc.v1.cri"]
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]

[grpc]
  address = %s

[plugins."io.containerd.nri.v1.nri"]
  disable = true

[plugins."io.containerd.grpc.v1.cri"]
  restrict_oom_score_adj = %t
  netns_mounts_under_state_dir = %t
  disable_apparmor = %t
%s
[plugins."io.containerd.grpc.v1.cri".cni]
  bin_dir = %s
  conf_dir = %s

[plugins."io.containerd.grpc.v1.cri".registry]
  config_path = %s

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
  runtime_type = "io.containerd.runc.v2"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]
  Root = %s
  SystemdCgroup = %t
`

func launcher(word string) []string {
	return []string{model.Self, "agent", "launch", word, inConfig(launchFile)}
}

func (m machine) containerd() model.Bundle {
	const file = "containerd.toml"
	settings := launch.Containerd{
		Command: []string{software.Containerd.Program(), "--config", inConfig(file)},
		Ctr:     software.Containerd.Path("ctr"), Health: onLoopback(containerdHealthPort),
		Plugins: software.CNI.Bin(), Hosts: inLive(hostsDir), Archives: map[string]string{},
	}
	refs := software.Refs("", m.View.Target.Spec.Source, software.Containerd, software.Runc, software.CNI, software.Tools)
	for name, source := range m.images().Archives {
		key := "images-" + name
		refs[key], settings.Archives[name] = software.ImageRef(source), path.Join(model.SoftwareDir, key, software.ImageFile)
	}
	// The kubelet's folders are claimed here, since this member's cleanup is what reaches into them.
	owns := []string{launch.ContainerdRoot, launch.ContainerdState, launch.KubeletRoot, "/var/log/pods", "/var/log/containers"}
	if m.CNI == NoCNI {
		settings.SharedPlugins, owns = sharedPlugins, append(owns, sharedPlugins, sharedNetworks)
	}
	return model.Bundle{
		Software: refs,
		Run: model.Run{
			Command: launcher("containerd"), Check: launcher("containerd-check"), Cleanup: [][]string{launcher("containerd-cleanup")},
			Env: m.env(m.proxyEnv()), Listen: []string{settings.Health}, Root: true, Parent: true, Owns: owns,
			Path: []string{software.Containerd.Bin(), software.Runc.Bin(), software.Tools.Bin()},
		},
		Files: []model.File{{Path: file, Text: m.containerdConfig()}, jsonFile(launchFile, settings)},
		Live:  m.mirrors(),
	}
}

func (m machine) containerdConfig() string {
	plugins, networks, pause := launch.PluginsLink, podnet.CNIDir(networkFolder), ""
	if m.CNI == NoCNI {
		plugins, networks = sharedPlugins, sharedNetworks
	}
	if image := m.images().Pause; image != "" {
		pause = "  sandbox_image = " + quoted(image) + "\n"
	}
	// Add-ons look for pods' namespaces in the usual place.
	return fmt.Sprintf(containerdTemplate, quoted(launch.ContainerdRoot), quoted(launch.ContainerdState), quoted(launch.Socket),
		m.Traits.Confined, m.CNI != NoCNI, m.Traits.Confined, pause, quoted(plugins), quoted(networks), quoted(launch.HostsLink),
		quoted(launch.ContainerdState+"/runc"), m.Traits.Systemd)
}

// quoted returns a TOML string, which is JSON's but for one character.
func quoted(text string) string {
	data, _ := json.Marshal(text) // Any string can be written.
	return strings.ReplaceAll(string(data), "\x7f", `\u007f`)
}

// mirrors are read at each pull. A URL whose path starts with /v2/ is taken as the root of the API.
func (m machine) mirrors() []model.File {
	var files []model.File
	mirrors := m.images().Mirrors
	for _, registry := range slices.Sorted(maps.Keys(mirrors)) {
		var text strings.Builder
		for _, mirror := range mirrors[registry] {
			address, err := url.Parse(mirror)
			fmt.Fprintf(&text, "[host.%s]\n  capabilities = [\"pull\", \"resolve\"]\n  override_path = %t\n",
				quoted(mirror), err == nil && strings.HasPrefix(address.Path, "/v2/"))
		}
		files = append(files, model.File{Path: path.Join(hostsDir, registry, "hosts.toml"), Text: text.String()})
	}
	return files
}

func (m machine) proxyEnv() map[string]string {
	proxy := m.spec().Proxy
	if proxy == nil || proxy.HTTP == "" && proxy.HTTPS == "" {
		return nil
	}
	direct := []string{"localhost", "127.0.0.0/8", m.Address, m.PodNetwork.String(), m.ServiceNetwork.String(), ".svc", "." + m.Domain}
	env := map[string]string{"HTTP_PROXY": proxy.HTTP, "HTTPS_PROXY": proxy.HTTPS, "NO_PROXY": strings.Join(append(direct, proxy.NoProxy...), ",")}
	maps.DeleteFunc(env, func(_, value string) bool { return value == "" })
	return env
}
