package software

import "github.com/drover/drover/internal/artifact"

// Packages says how each package is obtained. The API server's comes first.
func Packages() []artifact.Package {
	return []artifact.Package{
		kubernetesRecipe(APIServer, "server"), kubernetesRecipe(ControllerManager, "server"), kubernetesRecipe(Scheduler, "server"),
		kubernetesRecipe(Kubelet, "node"), kubernetesRecipe(KubeProxy, "node"), kubectlRecipe(),
		coreDNSRecipe(), containerdRecipe(), runcRecipe(), cniRecipe(), toolsRecipe(),
		{Name: ImagePackage, File: ImageFile, Known: []string{edition}},
	}
}

// kubernetesRecipe takes the program from conda-forge's package for one part of Kubernetes.
func kubernetesRecipe(name Name, part string) artifact.Package {
	program := string(name)
	address := "v{version}/bin/{os}/{arch}/" + program
	recipe := artifact.Package{
		Name:          program,
		Program:       program,
		Within:        "server/bin",
		VersionArgs:   []string{"--version"},
		VersionPrefix: "Kubernetes ",
		Known:         []string{"1.32.3", "1.33.4", "1.34.3"},
		Stepwise:      true,
		Release: &artifact.Release{
			Base:           "https://dl.k8s.io/release",
			MirrorVariable: "DROVER_KUBERNETES_MIRROR",
			Archive:        address,
			Sums:           address + ".sha256",
			Lone:           true,
		},
		Conda: &artifact.Conda{Name: "kubernetes-" + part},
	}
	if name != APIServer {
		recipe.ShipsWith, recipe.OnDemand = string(APIServer), true
	}
	return recipe
}

// No member runs kubectl. It is fetched ahead for the people on the far side of an air gap.
func kubectlRecipe() artifact.Package {
	recipe := kubernetesRecipe(Kubectl, "client")
	recipe.VersionArgs, recipe.VersionPrefix, recipe.OnDemand = []string{"version", "--client"}, "Client Version: ", false
	return recipe
}

func coreDNSRecipe() artifact.Package {
	const module, archive = "github.com/coredns/coredns", "v{version}/coredns_{version}_{os}_{arch}.tgz"
	// The other plugins bring the libraries of several clouds, which take minutes to compile.
	var plugins []string
	for _, name := range []string{
		"bind", "cache", "errors", "forward", "health", "hosts", "kubernetes", "loadbalance", "log", "loop",
		"metrics", "ready", "reload", "rewrite", "template",
	} {
		plugins = append(plugins, module+"/plugin/"+name)
	}
	return artifact.Package{
		Name:          string(CoreDNS),
		Program:       "coredns",
		Accessory:     true,
		VersionArgs:   []string{"-version"},
		VersionPrefix: "CoreDNS-",
		Known:         []string{coreDNSVersion},
		Release: &artifact.Release{
			Base:           "https://github.com/coredns/coredns/releases/download",
			MirrorVariable: "DROVER_COREDNS_MIRROR",
			Archive:        archive,
			Sums:           archive + ".sha256",
		},
		Go: &artifact.GoModule{Path: module, Main: module + "/coremain", Imports: plugins},
	}
}

func containerdRecipe() artifact.Package {
	const archive = "v{version}/containerd-static-{version}-{os}-{arch}.tar.gz"
	programs := []string{"bin/containerd", "bin/containerd-shim-runc-v2", "bin/ctr"}
	return artifact.Package{
		Name:          string(Containerd),
		Program:       programs[0],
		Folder:        &artifact.Folder{Mark: programs[0], Keep: programs},
		Accessory:     true,
		VersionArgs:   []string{"--version"},
		VersionPrefix: "containerd github.com/containerd/containerd/v2 ",
		Known:         []string{containerdVersion},
		Release: &artifact.Release{
			Base:           "https://github.com/containerd/containerd/releases/download",
			MirrorVariable: "DROVER_CONTAINERD_MIRROR",
			Archive:        archive,
			Sums:           archive + ".sha256sum",
		},
		Apt: &artifact.Apt{Packages: []string{"containerd"}, Least: "1.6", Programs: under("usr/", programs)},
	}
}

func runcRecipe() artifact.Package {
	return artifact.Package{
		Name:          string(Runc),
		Program:       "runc",
		Accessory:     true,
		VersionArgs:   []string{"--version"},
		VersionPrefix: "runc version ",
		Known:         []string{runcVersion},
		Release: &artifact.Release{
			Base:           "https://github.com/opencontainers/runc/releases/download",
			MirrorVariable: "DROVER_RUNC_MIRROR",
			Archive:        "v{version}/runc.{arch}",
			Sums:           "v{version}/runc.sha256sum",
		},
		Apt: &artifact.Apt{Packages: []string{"runc"}, Least: "1.1", Programs: under("usr/sbin/", []string{"runc"})},
	}
}

func cniRecipe() artifact.Package {
	const archive = "v{version}/cni-plugins-{os}-{arch}-v{version}.tgz"
	plugins := []string{"bridge", "host-local", "loopback", "portmap"}
	return artifact.Package{
		Name:          string(CNI),
		Program:       plugins[0],
		Folder:        &artifact.Folder{Mark: plugins[0], Keep: plugins},
		Accessory:     true,
		VersionPrefix: "CNI bridge plugin ",
		Known:         []string{cniVersion},
		Release: &artifact.Release{
			Base:           "https://github.com/containernetworking/plugins/releases/download",
			MirrorVariable: "DROVER_CNI_MIRROR",
			Archive:        archive,
			Sums:           archive + ".sha256",
		},
		Apt: &artifact.Apt{Packages: []string{"containernetworking-plugins"}, Least: "1.0", Programs: under("usr/lib/cni/", plugins)},
	}
}

func toolsRecipe() artifact.Package {
	programs := map[string]string{
		"bin/nft": "usr/sbin/nft", "bin/conntrack": "usr/sbin/conntrack", "bin/mount": "usr/bin/mount", "bin/umount": "usr/bin/umount",
	}
	for _, name := range []string{"iptables", "ip6tables"} {
		for _, ending := range []string{"", "-save", "-restore"} {
			programs["bin/"+name+ending] = "usr/sbin/xtables-nft-multi"
		}
	}
	return artifact.Package{
		Name:        string(Tools),
		Program:     "bin/nft",
		Accessory:   true,
		VersionArgs: []string{"--version"},
		Known:       []string{edition},
		Apt: &artifact.Apt{
			Packages: []string{"nftables", "iptables", "conntrack", "mount"},
			Least:    "1.0.1",
			Programs: programs,
			Carry:    true,
			Plugins:  map[string]string{"XTABLES_LIBDIR": "xtables"},
		},
	}
}

// under says that Debian has each of the programs below one folder.
func under(folder string, programs []string) map[string]string {
	places := map[string]string{}
	for _, program := range programs {
		places[program] = folder + program
	}
	return places
}
