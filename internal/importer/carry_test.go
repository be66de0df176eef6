package importer_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/importer"
)

// imported returns the cluster a, and the notes as one text.
func imported(t *testing.T, input string) (api.Spec, string) {
	t.Helper()
	mustConvert(t, input)
	made, notes, err := importer.Import([]string{"-"}, strings.NewReader(input), "", options())
	if err != nil {
		t.Fatal(err)
	}
	return made.Clusters["a"], fmt.Sprint(notes)
}

func TestJavaStartsWithTheOptionsThatCarryOver(t *testing.T) {
	const others = "-XX:+UseG1GC -XX:+UseConcMarkSweepGC -XX:+PrintGCDateStamps -Xloggc:/logs/gc -XX:HeapDumpPath=/dumps"
	for size, want := range map[string]string{"2g": "2Gi", "512M": "512Mi", "2097152k": "2048Mi", "1000000000": "954Mi"} {
		spec, notes := imported(t, kafkaCluster("name: a", "brokers: [{id: 0, brokerConfig: {kafkaHeapOpts: '-Xmx"+size+" "+others+"'}}]"))
		if pool := spec.Pools["brokers"]; pool.Heap != want || !slices.Equal(pool.JVMOptions, []string{"-XX:+UseG1GC"}) {
			t.Errorf("-Xmx%s gives %s and %v, want %s and only G1", size, pool.Heap, pool.JVMOptions, want)
		}
		for _, dropped := range []string{"UseConcMarkSweepGC", "PrintGCDateStamps", "Xloggc", "HeapDumpPath"} {
			if !strings.Contains(notes, dropped+": dropped") {
				t.Errorf("%s is not reported in %s", dropped, notes)
			}
		}
	}
}

func TestAnonymousClientsGainNothing(t *testing.T) {
	const guarded = "authorizer.class.name=kafka.security.authorizer.AclAuthorizer"
	for _, test := range []struct {
		config, listener string
		confined         bool
	}{
		{guarded, "plaintext", true},
		{guarded, "ssl, sslClientAuth: none", true},
		{guarded, "ssl", false},
		{guarded + `\nsuper.users=User:ANONYMOUS`, "plaintext", false},
		{"", "plaintext", false},
	} {
		spec, _ := imported(t, kafkaCluster("name: a", `brokers: [{id: 0}], readOnlyConfig: "`+test.config+
			`", listenersConfig: {internalListeners: [{name: in, containerPort: 9092, type: `+test.listener+`}]}`))
		if confined := spec.Kafka.Users["anonymous-clients"].Principal == "ANONYMOUS"; confined != test.confined {
			t.Errorf("%+v gives the users %+v", test, spec.Kafka.Users)
		}
	}
}

func TestBoundsKeepEnoughBrokersForTheTopics(t *testing.T) {
	const brokers = "brokers: [{id: 0}, {id: 1}, {id: 2, readOnlyConfig: broker.rack=b}], "
	spec, _ := imported(t, kafkaCluster("name: a", brokers+"alertManagerConfig: {downScaleLimit: 1, upScaleLimit: 6}")+
		kafkaTopic("", "replicationFactor: 2, clusterRef: {name: a}"))
	if pool := spec.Pools["brokers"]; pool.Autoscale == nil || *pool.Autoscale != (api.Autoscale{Min: 2, Max: 6}) || len(pool.Nodes) > 0 {
		t.Errorf("got the bounds %+v and the nodes %+v, want 2 to 6 and none", pool.Autoscale, pool.Nodes)
	}
	_, notes := imported(t, kafkaCluster("name: a", brokers+"alertManagerConfig: {upScaleLimit: 9999}"))
	if !strings.Contains(notes, "alertManagerConfig: dropped") || strings.Contains(notes, "alertManagerConfig: changed") {
		t.Errorf("bounds that are refused should only be reported as dropped: %s", notes)
	}
}

func TestAWideAndLargeClaudieCluster(t *testing.T) {
	pool := func(name, region, size string) string {
		return fmt.Sprintf("\n    - {name: %s, providerSpec: {name: h, region: %s}, %s, serverType: cpx22, image: debian-12}", name, region, size)
	}
	spec, _ := imported(t, `apiVersion: claudie.io/v1beta1
kind: InputManifest
metadata: {name: wide}
spec:
  providers: [{name: h, providerType: hetzner, secretRef: {name: h}}]
  kubernetes: {clusters: [{name: a, version: 1.34.3, pools: {control: [lead], compute: [near, far]}}]}
  nodePools:
    dynamic:`+pool("lead", "hel1", "count: 3")+pool("near", "fsn1", "autoscaler: {min: 0, max: 255}")+pool("far", "ash", "count: 1"))
	got := fmt.Sprintln(spec.Pools["lead"].Provider, spec.Pools["near"].Provider, spec.Pools["far"].Provider, spec.Kubernetes.PodNetwork)
	if want := "h h h-ash 10.244.0.0/15\n"; got != want {
		t.Errorf("the providers and the pods' network are %s, want %s", got, want)
	}
}
