package etcd

import "github.com/drover/drover/internal/artifact"

// Packages says how etcd is obtained, and etcdutl, which only a restore needs.
func (*Driver) Packages() []artifact.Package {
	known := []string{"3.5.37", "3.6.17", "3.7.4"}
	release := &artifact.Release{
		Base:           "https://github.com/etcd-io/etcd/releases/download",
		MirrorVariable: "DROVER_ETCD_MIRROR",
		Archive:        "v{version}/etcd-v{version}-{os}-{arch}.tar.gz",
		Sums:           "v{version}/SHA256SUMS",
	}
	return []artifact.Package{{
		Name:          "etcd",
		Program:       "etcd",
		VersionArgs:   []string{"--version"},
		VersionPrefix: "etcd Version:",
		Known:         known,
		Stepwise:      true,
		Release:       release,
		Go:            &artifact.GoModule{Path: "go.etcd.io/etcd/server/v3", Main: "go.etcd.io/etcd/server/v3"},
	}, {
		Name:          "etcdutl",
		Program:       "etcdutl",
		ShipsWith:     "etcd",
		VersionArgs:   []string{"version"},
		VersionPrefix: "etcdutl version:",
		Known:         known,
		Release:       release,
		Go:            &artifact.GoModule{Path: "go.etcd.io/etcd/etcdutl/v3", Main: "go.etcd.io/etcd/etcdutl/v3"},
	}}
}
