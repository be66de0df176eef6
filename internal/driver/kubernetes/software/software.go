// Package software names the programs that Kubernetes nodes run, and says how each is obtained.
package software

import (
	"path"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/artifact"
	"github.com/drover/drover/internal/model"
)

// A Name is a package's. Its paths hold when it is also the key in Bundle.Software.
type Name string

// Kubernetes' own programs, each a package, which have the cluster's version and source.
const (
	APIServer         Name = "kube-apiserver"
	ControllerManager Name = "kube-controller-manager"
	Scheduler         Name = "kube-scheduler"
	Kubelet           Name = "kubelet"
	KubeProxy         Name = "kube-proxy"
	Kubectl           Name = "kubectl"
)

// The packages that serve them, whose versions Drover chooses.
const (
	CoreDNS Name = "coredns"
	// Containerd also has ctr and containerd-shim-runc-v2. It is 1.6 or any later release, all of
	// which read version 2 of its settings.
	Containerd Name = "containerd"
	Runc       Name = "runc"
	// CNI has the plugins bridge, host-local, loopback and portmap.
	CNI Name = "cni-plugins"
	// Tools has iptables and ip6tables with their -save and -restore, nft, conntrack, mount and umount.
	Tools Name = "node-tools"
)

// An image archive is the file ImageFile in a package of its own.
const (
	ImagePackage = "image-archive"
	ImageFile    = "images.tar"
)

// A change to one of these restarts the members that have the package. The source release gives
// that very version, and apt gives its own.
const (
	coreDNSVersion    = "1.14.7"
	containerdVersion = "2.3.8"
	runcVersion       = "1.5.1"
	cniVersion        = "1.9.1"
	// edition stands in for the version of a package that has none.
	edition = "1.0.0"
)

// Ref names the package for a cluster with this version of Kubernetes and this source.
func (n Name) Ref(version string, source *api.Source) model.ArtifactRef {
	own := map[Name]string{CoreDNS: coreDNSVersion, Containerd: containerdVersion, Runc: runcVersion, CNI: cniVersion, Tools: edition}
	if fixed, accessory := own[n]; accessory {
		return model.ArtifactRef{Package: string(n), Version: fixed, Source: artifact.AccessorySource(source)}
	}
	return model.ArtifactRef{Package: string(n), Version: version, Source: source}
}

// Refs returns a Bundle.Software with the named packages.
func Refs(version string, source *api.Source, names ...Name) map[string]model.ArtifactRef {
	refs := make(map[string]model.ArtifactRef, len(names))
	for _, name := range names {
		refs[string(name)] = name.Ref(version, source)
	}
	return refs
}

// Bin returns the folder of the package's programs, from the member's folder, as Run.Path takes it.
func (n Name) Bin() string {
	if n == Containerd || n == Tools {
		return path.Join(model.SoftwareDir, string(n), "bin")
	}
	return path.Join(model.SoftwareDir, string(n))
}

// Program returns the path, from the member's folder, of the program that the package is named after.
func (n Name) Program() string { return n.Path(string(n)) }

// Path returns the path, from the member's folder, of one of the package's programs.
func (n Name) Path(program string) string { return path.Join(n.Bin(), program) }

// ImageRef names an image archive.
func ImageRef(source *api.Source) model.ArtifactRef {
	return model.ArtifactRef{Package: ImagePackage, Version: edition, Source: source}
}
