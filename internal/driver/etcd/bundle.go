package etcd

import (
	"net/netip"
	"slices"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
)

// The names of the packages, of their folders on a machine, and of the programs in them.
const (
	serverProgram  = "etcd"
	restoreProgram = "etcdutl"
)

const (
	// dataDir lies inside the volume, so that etcd makes it with the permissions that it wants.
	dataDir = model.VolumesDir + "/" + dataVolume + "/etcd"
	// etcd moves its log into place in one rename, and takes a member without one for new.
	walDir = dataDir + "/member/wal"

	clientCAs, peerCAs    = "client-ca.crt", "peer-ca.crt"
	serverCert, serverKey = "server.crt", "server.key"
	peerCert, peerKey     = "peer.crt", "peer.key"

	// stopTimeout leaves room for etcd's own waits: for open requests, then for a new leader.
	stopTimeout = 30 * time.Second
)

// bundle names no other member, so that a change of membership restarts nobody.
func bundle(view *model.View, node model.Node, trust model.Trust, version model.Version) model.Bundle {
	spec := view.Target.Spec
	software := func(name string) model.ArtifactRef {
		return model.ArtifactRef{Package: name, Version: version.String(), Source: spec.Source}
	}
	result := model.Bundle{
		Version:  version.String(),
		Software: map[string]model.ArtifactRef{serverProgram: software(serverProgram)},
		Run:      process(view, node),
		// etcd reads CAs once, and its own certificates at each handshake.
		Files: []model.File{
			{Path: clientCAs, Trust: trust.Trusted, Secrets: driver.TrustedClients(spec.TLS)},
			{Path: peerCAs, Trust: trust.Trusted},
		},
		Live: certificates(view, node, trust.Signer),
	}
	if restoring(view) || startsFromBackup(view, memberOf(node.Name)) {
		result.Tools = map[string]model.ArtifactRef{
			restoreProgram:      software(restoreProgram),
			model.BackupPackage: {Package: model.BackupPackage, Version: view.Target.Restore.Backup.ID},
		}
	}
	return result
}

func process(view *model.View, node model.Node) model.Run {
	spec, pool, address := view.Target.Spec, view.Target.Pool(node.Pool), driver.AddressOf(view, node.Name)
	clients := driver.AddressesOf(view, node.Name)
	run := model.Run{
		Command: []string{
			programPath(serverProgram),
			"--name=" + node.Name,
			"--data-dir=" + dataDir,
			"--listen-client-urls=" + ClientURL(clients.Bound),
			"--advertise-client-urls=" + ClientURL(clients.Given),
			"--listen-peer-urls=" + peerURL(address),
			"--initial-advertise-peer-urls=" + peerURL(address),
			"--client-cert-auth=true",
			"--trusted-ca-file=" + model.ConfigDir + "/" + clientCAs,
			"--cert-file=" + model.LiveDir + "/" + serverCert,
			"--key-file=" + model.LiveDir + "/" + serverKey,
			"--peer-client-cert-auth=true",
			"--peer-trusted-ca-file=" + model.ConfigDir + "/" + peerCAs,
			"--peer-cert-file=" + model.LiveDir + "/" + peerCert,
			"--peer-key-file=" + model.LiveDir + "/" + peerKey,
			"--peer-cert-allowed-cn=" + peerName(view),
		},
		Env:         pool.Env,
		Listen:      []string{driver.HostPort(address, clientPort), driver.HostPort(address, peerPort)},
		Volumes:     map[string]api.Volume{dataVolume: node.Volumes[dataVolume]},
		DataPath:    walDir,
		StopTimeout: stopTimeout,
	}
	if spec.Metrics != nil {
		run.Command = append(run.Command, "--listen-metrics-urls="+metricsURL(address, spec.Metrics.Port))
		run.Listen = append(run.Listen, driver.HostPort(address, spec.Metrics.Port))
	}
	run.Command = append(run.Command, settingFlags(spec, pool, node.Name)...)
	return run
}

func programPath(name string) string { return model.SoftwareDir + "/" + name + "/" + name }

// peerName is the common name that sets peers apart from the clients of the same CA, and from
// the peers of other clusters that share it. A digest keeps it within X.509's 64 characters.
func peerName(view *model.View) string { return "etcd-peer-" + model.Digest(view.Name) }

func certificates(view *model.View, node model.Node, signer model.Authority) []model.File {
	var serving, peer []string
	if address := driver.AddressOf(view, node.Name); address != "" {
		serving, peer = []string{address, driver.AddressesOf(view, node.Name).Given}, []string{address}
		// etcd checks the address that a peer calls from, and calls on loopback come from its first.
		if ip, err := netip.ParseAddr(address); err == nil && ip.Is4() && ip.IsLoopback() {
			peer = append(peer, "127.0.0.1")
		}
	}
	if tls := view.Target.Spec.TLS; tls != nil {
		serving = append(serving, tls.Names...)
	}
	// Both are also clients' certificates: etcd's HTTP gateway calls its own member with the first.
	leaf := func(path, keyPath, commonName string, names []string) model.File {
		slices.Sort(names)
		return model.File{Path: path, Certificate: &model.Certificate{
			KeyPath: keyPath, Signer: signer, CommonName: commonName, Names: slices.Compact(names),
			Server: true, Client: true, Renewals: view.Target.Renewals,
		}}
	}
	return []model.File{leaf(serverCert, serverKey, node.Name, serving), leaf(peerCert, peerKey, peerName(view), peer)}
}
