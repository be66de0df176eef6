package catalog_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/driver/kafka/catalog"
)

// specWith returns a spec with more fields, given in JSON with ' for ".
func specWith(t *testing.T, fields string) api.Spec {
	spec := api.Spec{Version: "4.2.2", Pools: map[string]api.Pool{
		"control": {Count: 3, Roles: []string{"controller"}}, "data": {Count: 3, Roles: []string{"broker"}},
	}}
	must(t, json.Unmarshal([]byte("{"+strings.ReplaceAll(fields, "'", `"`)+"}"), &spec))
	return spec
}

func TestCheck(t *testing.T) {
	topic := func(name, more string) string {
		return fmt.Sprintf("'kafka':{'topics':{'%s':{'partitions':1,'replicas':1%s}}}", name, more)
	}
	user := func(name, fields string) string { return fmt.Sprintf("'kafka':{'users':{'%s':{%s}}}", name, fields) }
	grant := func(fields string) string { return user("u", "'grants':[{"+fields+"}]") }
	for fields, want := range map[string]string{
		topic("Orders.v1_a-b", ",'config':{'retention.ms':'1'}"): "",
		topic("a b", ""):                                                     "kafka.topics.a b: \"a b\" is no name",
		topic("..", ""):                                                      "is no name",
		topic(strings.Repeat("a", 250), ""):                                  "is no name",
		topic("__consumer_offsets", ""):                                      "Kafka's own",
		topic("t", ",'partitions':0"):                                        "kafka.topics.t.partitions: topic t needs at least 1",
		topic("t", ",'replicas':0"):                                          "kafka.topics.t.replicas: topic t needs at least 1",
		topic("t", ",'replicas':4"):                                          "topic t has 4 replicas, and the cluster would have 3 brokers",
		topic("t", ",'config':{'retension.ms':'1'}"):                         `did you mean "retention.ms"`,
		topic("t", ",'config':{'log.retention.ms':'1'}"):                     `did you mean "retention.ms"`,
		topic("t", ",'config':{'remote.copy.lag.ms':'1'}"):                   "only from Kafka 4.4",
		topic("t", ",'config':{'min.insync.replicas':'2'}"):                  "warning",
		"'version':'4.5.0'," + topic("t", ",'config':{'new.key':'1'}"):       "",
		topic("t", ",'config':{'leader.replication.throttled.replicas':''}"): "--throttle",
		"'kafka':{'topics':{'a.b':{'partitions':1,'replicas':1},'a_b':{'partitions':1,'replicas':1}}}": "both a.b and a_b",

		user("billing", "'principal':'CN=billing,O=Shop\\\\, Inc.'"): "",
		user("public", "'principal':'ANONYMOUS'"):                    "",
		user("root", ""):                                                  "reserved",
		user("drover-client", ""):                                         "reserved",
		user("data-7", ""):                                                "reserved",
		user("ANONYMOUS", ""):                                             "reserved",
		user("a,b", ""):                                                   "is no name",
		user("u", "'principal':'CN=root'"):                                "reserved",
		user("u", "'principal':'User:*'"):                                 "reserved",
		user("u", "'principal':'CN=drover node 1f'"):                      "reserved",
		user("u", "'principal':'CN = a, O = Shop'"):                       `did you mean "CN=a,O=Shop"`,
		user("u", "'password':{'env':'P'}"):                               "warning",
		"'kafka':{'users':{'a':{},'b':{'principal':'CN=a'}}}":             "users a and b would both be User:a",
		"'kafka':{'users':{'a':{}},'listeners':{'l':{'security':'tls'}}}": "no listener tells users apart",
		grant("'topic':'t','access':'raed'"):                              `grants.0.access: "raed" is no access; did you mean "read"`,
		grant("'topic':'t','access':'read','pattern':'prefix'"):           `did you mean "prefixed"`,
		grant("'topic':'pay*','access':'read'"):                           "topic: pay and pattern: prefixed",
		grant("'topic':'*','access':'read','pattern':'prefixed'"):         "leave the pattern out",
		grant("'topic':'','access':'read'"):                               "is no topic",
		grant("'topic':'t','access':'write','group':'g'"):                 "only readers",
		grant("'topic':'t','access':'read','group':'g*'"):                 "a prefix already",

		"'config':{'min.insync.replicas':'2'}":                        "",
		"'pools':{'data':{'config':{'min.insync.replicas':'2'}}}":     "pools.data.config.min.insync.replicas: Kafka takes",
		"'config':{'log.retention.ms':'1','log.retention.hours':'1'}": "log.retention.ms is declared too",
		"'config':{'log.remote.copy.lag.ms':'1'}":                     "only from 4.4",
	} {
		var got []string
		for _, problem := range catalog.Check(specWith(t, fields)) {
			got = append(got, problem.Path+": "+problem.Message+map[bool]string{true: " (warning)"}[problem.Warning])
		}
		if want == "" && len(got) > 0 || want != "" && (len(got) != 1 || !strings.Contains(got[0], want)) {
			t.Errorf("%s: got %q, want %q", fields, got, want)
		}
	}
}

func TestFileSettings(t *testing.T) {
	const data, control = "'pools':{'data':{'roles':['broker'],", "'pools':{'control':{'roles':['controller'],"
	for _, test := range []struct{ fields, broker, controller string }{
		{"'config':{'log.retention.ms':'1','min.insync.replicas':'2','listener.name.a.max.connections':'9'}", "", ""},
		{"'config':{'num.partitions':'2'}," + data + "'nodes':{'data-1':{'config':{'num.partitions':'3'}}}}}", "num.partitions:3", "num.partitions:2"},
		{"'config':{'ssl.cipher.suites':'x'}", "ssl.cipher.suites:x", "ssl.cipher.suites:x"},
		{control + "'config':{'message.max.bytes':'1'}}}", "", "message.max.bytes:1"},
		{"'config':{'num.io.threads':'16'}," + data + "'config':{'num.io.threads':'8'}}}", "", ""},
		{"'config':{'num.io.threads':'many'}", "", ""},
		{"'config':{'num.io.threads':'17'}", "num.io.threads:17", "num.io.threads:17"},
		{"'config':{'num.io.threads':'4'}," + data + "'config':{'num.io.threads':'16'}}}", "num.io.threads:16", "num.io.threads:4"},
		{"'config':{'num.io.threads':'4'}," + control + "'config':{'num.io.threads':'32'}}}", "num.io.threads:4", "num.io.threads:32"},
	} {
		spec := specWith(t, test.fields)
		got := fmt.Sprint(catalog.FileSettings(spec, spec.Pools["data"], "data-1"), catalog.FileSettings(spec, spec.Pools["control"], "control-1"))
		if want := fmt.Sprintf("map[%s] map[%s]", test.broker, test.controller); got != want {
			t.Errorf("%s: got %s, want %s", test.fields, got, want)
		}
	}
}

func TestSameValue(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"TRUE", "true"}: true, {" +05", "5"}: true, {".00001", "1.0E-5"}: true, {"1000000", "1.0E6"}: true, {"a, b", "a,b"}: true,
		{"9223372036854775807", "9223372036854775806"}: false, {"gzip", "GZIP"}: false, {"", "0"}: false, {"a,b", "a"}: false,
	} {
		if catalog.SameValue(pair[0], pair[1]) != want {
			t.Errorf("%q: want %v", pair, want)
		}
	}
}

func TestIdentify(t *testing.T) {
	const users = "'users':{'own':{},'given':{'password':{'ref':'r1'}},'outside':{'principal':'CN=a,O=b'}}"
	scram := specWith(t, "'kafka':{'listeners':{'l':{'security':'scram'}},"+users+"}")
	mtls := specWith(t, "'kafka':{"+users+"}")
	for _, test := range []struct {
		spec api.Spec
		user string
		want driver.Identity
		code api.Code
	}{
		{spec: mtls, user: "own", want: driver.Identity{CommonName: "own"}},
		{spec: scram, user: "own", want: driver.Identity{CommonName: "own", Password: driver.Password{Name: "kafka-user-own"}}},
		{spec: scram, user: "given", want: driver.Identity{CommonName: "given", Password: driver.Password{Ref: "r1"}}},
		{spec: scram, user: "outside", want: driver.Identity{Password: driver.Password{Name: "kafka-user-outside"}}},
		{spec: mtls, user: "outside", code: api.CodeInvalid},
		{spec: mtls, user: "nobody", code: api.CodeNotFound},
	} {
		got, err := catalog.Identify(test.spec, test.user)
		if got.CommonName != test.want.CommonName || got.Password != test.want.Password || (err != nil || test.code != "") && !api.HasCode(err, test.code) {
			t.Errorf("%s: got %v and %v", test.user, got, err)
		}
	}
}
