package etcd

import (
	"reflect"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

func TestCompleteMakesOmittedAndExplicitEqual(t *testing.T) {
	want := map[string]api.Pool{"main": {Count: 3, Roles: []string{"etcd"}, Volumes: map[string]api.Volume{"data": {}}}}
	for _, pools := range []map[string]api.Pool{nil, {"main": {Count: 3}}, want} {
		before := model.Clone(pools)
		spec, problems := New().Complete(api.Spec{Version: "3.6.17", Pools: pools})
		if len(problems) != 0 || !reflect.DeepEqual(spec.Pools, want) {
			t.Errorf("%v became %v, with %v", pools, spec.Pools, problems)
		}
		if !reflect.DeepEqual(pools, before) {
			t.Errorf("the argument became %v", pools)
		}
	}
}

func TestCompleteProblems(t *testing.T) {
	config := func(key, value string) api.Spec { return api.Spec{Config: map[string]string{key: value}} }
	pool := func(pool api.Pool) api.Spec { return api.Spec{Pools: map[string]api.Pool{"p": pool}} }
	for _, test := range []struct {
		spec       api.Spec
		path, says string
		warning    bool
	}{
		{spec: config("no-such-setting", "left for etcd to refuse")},
		{spec: config("log-outputs", "etcd.log,stderr")},
		{spec: config("initial-election-tick-advance", "false")},
		{spec: api.Spec{Version: "3.6", Config: map[string]string{"experimental-memory-mlock": "true"}}},
		{spec: pool(api.Pool{Count: 1, Zones: []string{"a"}, Env: map[string]string{"ETCD_LOG_LEVEL": "warn", "NAME": "x"}})},
		{spec: pool(api.Pool{Count: 5, Zones: []string{"a", "b", "c"}})},

		{spec: api.Spec{Version: "3.4.30"}, path: "version", says: "use 3.5 or newer"},
		{spec: api.Spec{Kafka: &api.Kafka{}}, path: "kafka", says: "kind kafka"},
		{spec: pool(api.Pool{Count: 3, Heap: "1Gi"}), path: "pools.p.heap", says: "Java"},
		{spec: pool(api.Pool{Count: 3, JVMOptions: []string{"-ea"}}), path: "pools.p.jvmOptions", says: "Java"},
		{spec: api.Spec{Version: "4.0"}, path: "version", says: "no etcd 4.0"},
		{spec: api.Spec{Version: "3.8.0"}, path: "version", says: "newer than 3.7", warning: true},
		{spec: api.Spec{Metrics: &api.Metrics{Port: 2380}}, path: "metrics.port", says: "2381"},
		{spec: config("data-dir", "/x"), path: "config.data-dir", says: "volumes.data.path"},
		{spec: config("initial-cluster-token", "x"), path: "config.initial-cluster-token", says: "count"},
		{spec: config("discovery-srv", "x"), path: "config.discovery-srv", says: "count"},
		{spec: config("listen-metrics-urls", "x"), path: "config.listen-metrics-urls", says: "metrics.port"},
		{spec: config("trusted-ca-file", "x"), path: "config.trusted-ca-file", says: "tls.trust"},
		{spec: config("force-new-cluster", "true"), path: "config.force-new-cluster", says: "backup restore"},
		{spec: config("log-outputs", "etcd.log"), path: "config.log-outputs", says: "add stderr"},
		{spec: config("--snapshot-count", "1"), path: "config.--snapshot-count", says: `mean "snapshot-count"`},
		{spec: config("ETCD_LOG_LEVEL", "warn"), path: "config.ETCD_LOG_LEVEL", says: `mean "log-level"`},
		{spec: config("name=x", ""), path: "config.name=x", says: "not the name of a setting"},
		{spec: config("cors", "a\x00"), path: "config.cors", says: "NUL"},
		{spec: config("experimental-memory-mlock", "true"), path: "config.experimental-memory-mlock", says: "(memory-mlock)"},
		{spec: config("unsafe-no-fsync", "true"), path: "config.unsafe-no-fsync", says: "power cut", warning: true},
		{spec: pool(api.Pool{}), path: "pools.p.count", says: "at least 1"},
		{spec: pool(api.Pool{Count: 4}), path: "pools.p.count", says: "odd number", warning: true},
		{spec: pool(api.Pool{Count: 9}), path: "pools.p.count", says: "more than 7", warning: true},
		{spec: pool(api.Pool{Count: 3, Zones: []string{"a", "b"}}), path: "pools.p.zones", says: "zone a holds 2", warning: true},
		{spec: pool(api.Pool{Count: 3, Roles: []string{"broker"}}), path: "pools.p.roles.0", says: "no role"},
		{spec: pool(api.Pool{Count: 3, Volumes: map[string]api.Volume{"wal": {}}}), path: "pools.p.volumes.wal", says: `"data"`},
		{spec: pool(api.Pool{Count: 3, Env: map[string]string{"ETCD_CONFIG_FILE": "x"}}), path: "pools.p.env.ETCD_CONFIG_FILE", says: "under config"},
		{spec: pool(api.Pool{Count: 3, Nodes: map[string]api.Tuning{"p-1": {Config: map[string]string{"name": "x"}}}}), path: "pools.p.nodes.p-1.config.name", says: "POOL-N"},
	} {
		if test.spec.Version == "" {
			test.spec.Version = "3.7.4"
		}
		_, problems := New().Complete(test.spec)
		if test.path == "" {
			if len(problems) != 0 {
				t.Errorf("%+v: %v", test.spec, problems)
			}
		} else if len(problems) != 1 || problems[0].Path != test.path || problems[0].Warning != test.warning || !strings.Contains(problems[0].Message, test.says) {
			t.Errorf("want %s to say %q, got %+v", test.path, test.says, problems)
		}
	}
}
