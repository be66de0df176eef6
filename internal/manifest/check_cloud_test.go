package manifest

import (
	"strings"
	"testing"
)

const inClouds = header + `providers:
  fsn: {kind: hetzner, token: {env: UNSET_TOKEN}, endpoint: "http://127.0.0.1:4000/v1", subnet: 10.42.0.0/16}
  aws: {kind: ec2, region: us-east-1, accessKey: {file: missing}, secretKey: {env: UNSET_KEY}}
  own: {kind: exec, command: ./not-written-yet, args: [-v], can: [check, power], settings: {a: b}, secrets: {token: {env: UNSET}}}
clusters:
  coord:
    kind: etcd
    version: 3.6.17
    firewall: {ssh: [192.0.2.0/24], clients: ["::/0"]}
    pools:
      bare: {count: 1, provider: own}
      east: {count: 1, provider: aws, zones: [us-east-1a], machine: {type: t3.medium, images: {us-east-1a: ami-1}, disk: 20Gi}}
      main: {count: 1, provider: fsn, zones: [fsn1], machine: {type: cx23, image: debian-12}, volumes: {data: {size: 50Gi, type: gp3}}}
`

func cloudOptions() Options {
	options := hostOptions()
	options.ProviderKinds = append(options.ProviderKinds, "hetzner", "ec2", "exec")
	return options
}

func TestCloudsNeedNoSecretAndNoProgramToBeValid(t *testing.T) {
	loaded, err := Load("-", strings.NewReader(inClouds), cloudOptions())
	if err != nil {
		t.Fatal(err)
	}
	written, _ := Marshal(loaded.Manifests[0])
	again, err := Load("-", strings.NewReader(string(written)), cloudOptions())
	if err != nil {
		t.Fatalf("%v\nin:\n%s", err, written)
	}
	wantEqual(t, again.Manifests[0], loaded.Manifests[0])
	wantEqual(t, validatorFor(t, cloudOptions())(inClouds), nil)
}

func TestOneSlipAboutCloudsGivesOneFault(t *testing.T) {
	for _, slip := range [][3]string{
		{"token: {env: UNSET_TOKEN}, ", "", "providers.fsn.token: is required"},
		{"{env: UNSET_TOKEN}", "hunter2", "providers.fsn.token: "},
		{"http://127", "http://me:hunter2@127", "providers.fsn.endpoint: holds credentials"},
		{"http://127", "127", "providers.fsn.endpoint: is not an http"},
		{"10.42.0.0/16", "10.42.0.1/16", `providers.fsn.subnet: "10.42.0.1/16" does not begin its range; did you mean "10.42.0.0/16"?`},
		{"10.42.0.0/16", "192.0.2.0/24", "providers.fsn.subnet: \"192.0.2.0/24\" is not a private"},
		{"10.42.0.0/16", "10.42.0.0/16, network: '7'", "providers.fsn.subnet: is for a network that Drover makes"},
		{"subnet: 10.42.0.0/16", "region: us-east-1", "providers.fsn.region: is for providers of the kind ec2"},
		{"region: us-east-1", "region: example.com/", "providers.aws.region: \"example.com/\" is not a region"},
		{", secretKey: {env: UNSET_KEY}", "", "providers.aws.secretKey: is required with accessKey"},
		{"accessKey: {file: missing}, ", "", "providers.aws.accessKey: is required with secretKey"},
		{"region: us-east-1", "profile: work", "providers.aws.profile: and accessKey both"},
		{"command: ./not-written-yet, ", "", "providers.own.command: is required"},
		{"check, power", "check, powr", `providers.own.can.1: unknown ability "powr"; did you mean "power"?`},
		{"192.0.2.0/24", "192.0.2.7", "firewall.ssh.0: \"192.0.2.7\" has no prefix length; write 192.0.2.7/32"},
		{`"::/0"`, "anyone", "firewall.clients.0: \"anyone\" is not a range"},
		{"provider: aws", "provider: sandbox", "pools.east.machine: is for machines in a cloud"},
		{"provider: own", "provider: sandbox, volumes: {data: {size: 1Gi}}", "pools.bare.volumes.data.size: is for machines in a cloud"},
		{"{us-east-1a: ami-1}", "{us-east-1b: ami-1}", `machine.images.us-east-1b: "us-east-1b" is not one of the pool's zones`},
		{"disk: 20Gi", "disk: 20", `machine.disk: "20" is not a size`},
		{"type: cx23", "type: cx 23", `machine.type: "cx 23" is not a name`},
		{"size: 50Gi", "size: -1Gi", `volumes.data.size: "-1Gi" is not a size`},
		{"size: 50Gi, ", "", "volumes.data.type: is that of a disk"},
		{"type: gp3", "path: /mnt", "volumes.data.path: does not go with size"},
	} {
		_, err := Load("-", strings.NewReader(strings.Replace(inClouds, slip[0], slip[1], 1)), cloudOptions())
		if err == nil || !strings.Contains(err.Error(), slip[2]) || strings.Contains(err.Error(), "\n") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q for %q gives %v, want only %s", slip[1], slip[0], err, slip[2])
		}
	}
	_, err := Load("-", strings.NewReader(header+"clusters: {a: {kind: etcd, version: 3.6.17, firewall: {ssh: [10.0.0.0/8]}}}"), cloudOptions())
	if err == nil || !strings.Contains(err.Error(), "firewall: is made by a cloud") {
		t.Errorf("a firewall with no cloud gives %v", err)
	}
}
