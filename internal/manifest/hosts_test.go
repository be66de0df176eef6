package manifest

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

const publicKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f"

func hostOptions() Options {
	return Options{
		Kinds:         map[string]model.Rules{"etcd": fakeRules{}, "kubernetes": fakeRules{}},
		ProviderKinds: []string{"local", "sandbox", "ssh"},
	}
}

func loadOnHosts(text string) (*Loaded, error) {
	return Load("-", strings.NewReader(text), hostOptions())
}

const onHosts = header + `providers:
  booted: {kind: sandbox, systemd: true}
  rack:
    kind: ssh
    user: deploy
    key: {file: ~/.ssh/id_ed25519}
    passphrase: {env: PHRASE}
    knownHosts: ~/.ssh/known_hosts
    bastion: "me@jump.example.com:2200,inner"
    folder: /srv/drover
    hosts:
      - {address: 192.0.2.11, zone: a, labels: {disk: nvme}, hostKey: ` + publicKey + `}
      - {address: "[2001:db8::1]:2222", zone: b, clusterAddress: 198.51.100.2, user: root}
      - {address: "2001:db8::2"}
      - {address: db_1}
clusters:
  coord:
    kind: etcd
    version: 3.6.17
    sshKeys: [` + publicKey + ` me@laptop]
    pools:
      main: {count: 1, provider: rack, hosts: {disk: nvme}, zones: [a]}
  apps:
    kind: kubernetes
    version: 1.33.4
    pools:
      work: {roles: [worker], count: 3, provider: sandbox, labels: {tier: web}, taints: [{key: a, effect: NoSchedule}]}
      edge: {roles: [balancer], count: 1, provider: booted, annotations: {a: b}}
    kubernetes:
      addons: {storage: {file: storage.yaml}}
      images: {archives: {app: {path: app.tar}}, mirrors: {example.com: ["http://192.0.2.1"]}}
    balancers:
      api: {pool: edge, port: 6443, target: api}
      web: {pool: edge, port: 80, target: {pools: [work], port: 30080}}
`

func TestHostsAndBalancersAreReadAndWritten(t *testing.T) {
	dir := inFolder(t, map[string]string{".ssh/id_ed25519": "private", "storage.yaml": "kind: List"})
	t.Setenv("HOME", dir)
	loaded, err := loadOnHosts(onHosts)
	if err != nil {
		t.Fatal(err)
	}
	read := loaded.Manifests[0]
	rack, apps := read.Providers["rack"], read.Clusters["apps"]
	wantEqual(t, rack.KnownHosts, filepath.Join(dir, ".ssh/known_hosts"))
	wantEqual(t, rack.Key.Value, nil)
	wantEqual(t, apps.Kubernetes.Images.Archives["app"].Path, filepath.Join(dir, "app.tar"))
	wantEqual(t, apps.Balancers["api"].Target, api.BalancerTarget{Name: "api"})
	wantEqual(t, apps.Balancers["web"].Target, api.BalancerTarget{Pools: []string{"work"}, Port: 30080})

	validate := validatorFor(t, hostOptions())
	asYAML, _ := Marshal(read)
	asJSON, _ := json.Marshal(read)
	for _, text := range []string{onHosts, string(asYAML), string(asJSON)} {
		again, err := loadOnHosts(text)
		if err != nil {
			t.Fatalf("%v\nin:\n%s", err, text)
		}
		wantEqual(t, again.Manifests[0], read)
		wantEqual(t, validate(text), nil)
	}

	wantFaults(t, loaded.ReadSecrets(func(string) (string, bool) { return "", false }), "9:18: providers.rack.passphrase.env: the variable PHRASE is not set")
	wantEqual(t, loaded.ReadSecrets(func(string) (string, bool) { return "words", true }), nil)
	wantEqual(t, string(rack.Key.Value)+" "+string(rack.Passphrase.Value), "private words")
}

// Each case replaces one piece of a good manifest.
func TestOneSlipAboutHostsGivesOneFault(t *testing.T) {
	const pool = "count: 1, provider: rack, hosts: {disk: nvme}, zones: [a]"
	for _, slip := range [][3]string{
		{"systemd: true", "user: me", "4:27: providers.booted.user: is for providers of the kind ssh, and this one is sandbox"},
		{"folder: /srv/drover", "systemd: true", "12:5: providers.rack.systemd: is for providers of the kind sandbox"},
		{"kind: sandbox, systemd: true", "kind: ssh, hosts: []", "4:23: providers.booted.hosts: is required"},
		{"    key: {file: ~/.ssh/id_ed25519}\n", "", "8:5: providers.rack.passphrase: goes with key"},
		{"user: deploy", "user: -oProxyCommand=x", "7:5: providers.rack.user: does not name a user"},
		{"user: root", `user: "a\nb"`, "15:80: providers.rack.hosts.1.user: does not name a user"},
		{"/srv/drover", "srv", `12:5: providers.rack.folder: "srv" is on each host`},
		{"/srv/drover", "/srv/$(id)", `12:5: providers.rack.folder: "/srv/$(id)" is not a plain path`},
		{"/srv/drover", "/srv/../etc", `12:5: providers.rack.folder: "/srv/../etc" is not a plain path`},
		{"/srv/drover", "//", "12:5: providers.rack.folder: is the whole host"},
		{",inner", ",", `11:5: providers.rack.bastion: "" is not a host's address`},
		{"me@jump", "me:hunter2@jump", "11:5: providers.rack.bastion: what is before the @ does not name a user"},
		{"db_1", `"192.0.2.11:22"`, "17:10: providers.rack.hosts.3.address: the host 192.0.2.11 is listed twice"},
		{"db_1", "root@db", "17:10: providers.rack.hosts.3.address: holds a user"},
		{"db_1", "192.0.2.256", `17:10: providers.rack.hosts.3.address: "192.0.2.256" is not a host's address`},
		{"db_1", `"db;id"`, `17:10: providers.rack.hosts.3.address: "db;id" is not a host's address`},
		{"db_1", `"ssh://db"`, `17:10: providers.rack.hosts.3.address: "ssh://db" is not a host's address`},
		{"db_1", `"db:0"`, `17:10: providers.rack.hosts.3.address: "0" is not a port`},
		{"db_1", "db, clusterAddress: 198.51.100.2", "17:23: providers.rack.hosts.3.clusterAddress: 198.51.100.2 is also the cluster address of"},
		{"db_1", "db, clusterAddress: 0.0.0.0", `17:23: providers.rack.hosts.3.clusterAddress: "0.0.0.0" is not the IP address of a host`},
		{"db_1", "db, zone: a b", `17:23: providers.rack.hosts.3.zone: "a b" is not a zone's name`},
		{"db_1", "db, hostKey: db " + publicKey, "17:23: providers.rack.hosts.3.hostKey: has something before the key"},
		{"db_1", "db, hostKey: SHA256:abc", "17:23: providers.rack.hosts.3.hostKey: is not a public key"},
		{"[" + publicKey + " me@laptop]", `["` + publicKey + `\n` + publicKey + `"]`, "22:15: clusters.coord.sshKeys.0: must be one line"},
		{"[" + publicKey, `[command="id" ` + publicKey, "22:15: clusters.coord.sshKeys.0: has something before the key"},
		{"[" + publicKey, "[BEGIN OPENSSH PRIVATE KEY hunter2", "22:15: clusters.coord.sshKeys.0: is a private key"},
		{pool, "count: 1", "22:5: clusters.coord.sshKeys: a local node is a folder on this computer"},
		{"provider: rack", "provider: sandbox", "24:43: clusters.coord.pools.main.hosts: chooses among the hosts of an ssh provider"},
		{"hosts: {disk: nvme}", "hosts: {dsik: nvme}", `24:48: clusters.coord.pools.main.hosts.dsik: no host of rack has this label; did you mean "disk"?`},
		{"hosts: {disk: nvme}", "hosts: {disk: ssd}", `24:48: clusters.coord.pools.main.hosts.disk: no host of rack has the value "ssd" for it; choose from nvme`},
		{"zones: [a]", "zones: [a, b]", `24:72: clusters.coord.pools.main.zones.1: no host that the pool can use is in the zone "b"`},
		{"zones: [a]", "labels: {a: b}", "24:61: clusters.coord.pools.main.labels: is for clusters of the kind kubernetes, and this one is etcd"},
		{"version: 3.6.17", "version: 3.6.17\n    kubernetes: {cni: none}", "22:5: clusters.coord.kubernetes: is for clusters of the kind kubernetes"},
		{"provider: booted, ", "", "30:7: clusters.apps.pools.edge.provider: the pool is local and work is not"},
		{"{path: app.tar}", "{url: 'https://example.com/a'}", "33:27: clusters.apps.kubernetes.images.archives.app.sha256: is required with url"},
		{"target: api", "target: [api]", "35:37: clusters.apps.balancers.api.target: a target is a name"},
	} {
		_, err := loadOnHosts(strings.Replace(onHosts, slip[0], slip[1], 1))
		if err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gives %v", slip[1], err)
			continue
		}
		wantFaults(t, err, slip[2])
	}
}

func TestTooFewHostsGiveAWarning(t *testing.T) {
	for _, slip := range [][3]string{
		{"count: 1, provider: rack", "count: 3, provider: rack", "24:14: clusters.coord.pools.main.count: needs 3 hosts, one for each node, and rack has 1"},
		{"count: 3, provider: sandbox", "count: 4, provider: rack", "24:14: clusters.coord.pools.main.count: needs 1 host, and other pools take 4 of the 4"},
	} {
		loaded, err := loadOnHosts(strings.Replace(onHosts, slip[0], slip[1], 1))
		if err != nil {
			t.Fatal(err)
		}
		wantFaults(t, Faults(loaded.Warnings), slip[2])
	}
}
