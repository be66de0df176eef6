package kafka

import (
	"fmt"
	"reflect"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

func TestDefaults(t *testing.T) {
	given := api.Spec{Kind: "kafka", Version: "4.2.2", Kafka: &api.Kafka{}}
	before := model.Digest(given)
	spec, problems := New().Complete(given)
	want := api.Pool{Count: 3, Roles: []string{Broker, Controller}, Heap: "1Gi", Volumes: map[string]api.Volume{"data": {}, "metadata": {}}}
	if len(problems) > 0 || !reflect.DeepEqual(spec.Pools["main"], want) || spec.Kafka.Listeners["clients"] != (api.Listener{Port: 9092, Security: api.SecurityMTLS}) {
		t.Errorf("got %+v and %v", spec, problems)
	}
	if again, _ := New().Complete(spec); !reflect.DeepEqual(again, spec) || model.Digest(given) != before {
		t.Error("completing changes its argument, or a completed spec")
	}
}

func TestProblems(t *testing.T) {
	pool := func(name string, edit func(*api.Pool)) func(*api.Spec) {
		return func(spec *api.Spec) { *spec = editPool(*spec, name, edit) }
	}
	setting := func(key string) func(*api.Spec) {
		return func(spec *api.Spec) { spec.Config = map[string]string{key: "1"} }
	}
	listen := func(name string, l api.Listener) func(*api.Spec) {
		return func(spec *api.Spec) { spec.Kafka = &api.Kafka{Listeners: map[string]api.Listener{name: l}} }
	}
	advertise := func(text string) func(*api.Spec) { return listen("out", api.Listener{Port: 9092, Advertise: text}) }
	for _, test := range []struct {
		edit func(*api.Spec)
		want string
	}{
		{func(spec *api.Spec) { spec.Version = "3.9.1" }, "version Kafka 3.9.1 is too old"},
		{func(spec *api.Spec) { spec.Version = "4.9" }, "newest that Drover is tested with true"},
		{func(spec *api.Spec) { spec.Metrics = &api.Metrics{Port: 9092} }, "metrics.port port 9092 is used by listener clients"},
		{pool("control", func(p *api.Pool) { p.Count = 0 }), "at least 1 node with the role controller"},
		{pool("control", func(p *api.Pool) { p.Count = 4 }), "use an odd number true"},
		{pool("control", func(p *api.Pool) { p.Volumes = map[string]api.Volume{"d1": {}} }), "pools.control.volumes.d1 a controller keeps only"},
		{pool("data", func(p *api.Pool) { p.Roles = []string{"brokers"} }), `did you mean "broker"?`},
		{pool("data", func(p *api.Pool) { p.Heap = "1.5Gi" }), "not a heap size"},
		{pool("data", func(p *api.Pool) { p.Heap = "512" }), "not a heap size"},
		{pool("data", func(p *api.Pool) { p.Heap = "16Mi" }), "at least 128Mi"},
		{pool("data", func(p *api.Pool) { p.JVMOptions = []string{"-Xmx1g"} }), "jvmOptions.0 set the size"},
		{pool("data", func(p *api.Pool) { p.JVMOptions = []string{"-Da=1 -Db=2"} }), "not one option"},
		{pool("data", func(p *api.Pool) { p.Env = map[string]string{"KAFKA_OPTS": "x"} }), "use heap and jvmOptions"},
		{setting("a=b\nnode.id"), "not the name of a setting"},
		{setting("log.dirs"), "use the pool's volumes"},
		{setting("listener.name.clients.ssl.client.auth"), "use kafka.listeners"},
		{setting("config.providers"), "as typed"},
		{listen("controller", api.Listener{Port: 9092}), "choose another name"},
		{listen("clients", api.Listener{Port: 9091}), "used by replication"},
		{listen("clients", api.Listener{}), "0 is not a port"},
		{listen("clients", api.Listener{Port: 9092, Security: "ssl"}), "not a kind of listener"},
		{advertise("kafka.example.com:443"), "each needs an address of its own"},
		{advertise("0.0.0.0:{9000+id}"), "cannot connect to 0.0.0.0"},
		{advertise("{node},X://y"), "is not a"},
		{advertise("{name}.example.com"), "is not a host"},
		{advertise("{node}:{id+1}"), "is not a port"},
	} {
		spec := separate(3)
		test.edit(&spec)
		_, problems := New().Complete(spec)
		wantText(t, fmt.Sprint(problems), test.want)
	}
}
