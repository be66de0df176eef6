package kafka

import (
	"fmt"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
)

func TestAValueStaysOneValue(t *testing.T) {
	got := properties{"a": " x\nsuper.users=User:eve\r\\", "b": "é😀\t#"}.String()
	if want := `a=\ x\u000asuper.users=User:eve\u000d\\` + "\n" + `b=\u00e9\ud83d\ude00\u0009#` + "\n"; got != want {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
}

func TestWhatEachRoleIsGiven(t *testing.T) {
	spec := editPool(separate(3), "data", func(pool *api.Pool) { pool.Heap, pool.JVMOptions = "2Gi", []string{"-XX:+UseZGC"} })
	spec.Metrics = &api.Metrics{Port: 9404}
	spec.Config = map[string]string{"auto.create.topics.enable": "false", "log.retention.ms": "1000", "delegation.token.secret.key": "hunter2"}
	spec.Kafka = &api.Kafka{Listeners: map[string]api.Listener{
		"clients": {Port: 9092}, "far-off": {Port: 9093, Security: api.SecuritySCRAM, Advertise: "{node}.example.com:{19000+id}"},
	}}
	p := newPaper(t, spec)
	broker, controller := p.bundle("data-2"), p.bundle("control-1")
	wantText(t, broker.Files[0].Text, "node.id=5\n", "broker.rack=b\n", "auto.create.topics.enable=false", "!log.retention.ms", "!127.9.0.1", "!ANONYMOUS",
		"advertised.listeners=REPLICATION://127.9.0.5:9091,CLIENTS://127.9.0.5:9092,FAR-OFF://data-2.example.com:19005\n",
		"FAR-OFF:SASL_SSL", "offsets.topic.replication.factor=3", "listener.name.clients.ssl.truststore.location=config/client-ca.crt")
	wantText(t, controller.Files[0].Text, "\nlisteners=CONTROLLER://127.9.0.1:9090\n", "!CLIENTS", "!broker.rack")
	wantText(t, strings.Join(broker.Run.Command, " "), "-Xmx2048m", "agent.jar=127.9.0.5:9404:", "-XX:+UseZGC -cp")
	wantText(t, fmt.Sprint(broker.Files[3].Certificate.Names), "[127.9.0.5 data-2.example.com]")
	wantText(t, New().Settings(p.view())["data-2"], "node.id=5", "# Set live\nlog.retention.ms=1000", "!hunter2")
}

func TestAnonymousClientsAreLimitedOnceTheyAreDeclared(t *testing.T) {
	spec := combined(1)
	spec.Kafka = &api.Kafka{Listeners: map[string]api.Listener{"open": {Port: 9092, Security: api.SecurityPlaintext}}}
	wantText(t, newPaper(t, spec).bundle("main-1").Files[0].Text, ";User:ANONYMOUS")
	spec.Kafka.Users = map[string]api.User{"guest": {Principal: anonymous}}
	wantText(t, newPaper(t, spec).bundle("main-1").Files[0].Text, "!ANONYMOUS")
}

func TestOnlyFoundersAreFormattedAsVoters(t *testing.T) {
	starts := func(step model.Step) bool { return step.Action == model.Start }
	boot := func(p *paper, node string) (model.Boot, string) {
		boot, err := New().Boot(p.view(), memberOf(node))
		must(t, err)
		return boot, fmt.Sprint(boot.Args, boot.Init)
	}
	p := newPaper(t, separate(3))
	if old, _ := boot(p, "control-1"); len(old.Init)+len(old.Prepare) > 0 {
		t.Errorf("a member with data would be formatted: %+v", old)
	}
	clear(p.record.Cluster.State.Members)
	_, first := boot(p, "control-1")
	_, second := boot(p, "control-2")
	_, broker := boot(p, "data-1")
	if first != second {
		t.Errorf("the founders disagree:\n%s\n%s", first, second)
	}
	wantText(t, first, "--initial-controllers=1@127.9.0.1:9090:", ",3@127.9.0.3:9090:", "!4@")
	wantText(t, broker, "--no-initial-controllers", "servers=127.9.0.1:9090,127.9.0.2:9090,127.9.0.3:9090]")

	p, newer := newPaper(t, separate(3)), separate(3)
	newer.Version = "4.3.2"
	p.reach(file(newer))
	p.runUntil(command(api.VerbReplace, "control-1"), starts)
	_, joiner := boot(p, "control-4")
	wantText(t, joiner, "--no-initial-controllers", "--release-version=4.2 ", "--cluster-id="+clusterID(p.view()))

	p = newPaper(t, withVolumes(separate(1), "d1"))
	p.runUntil(file(withVolumes(separate(1), "d1", "d2")), func(step model.Step) bool { return step.Action == model.Restart })
	grown, _ := boot(p, "data-1")
	wantText(t, fmt.Sprint(grown.Init, grown.Prepare)+string(grown.Files["add-volumes.properties"]), "[] [[", "--ignore-formatted", "volumes/d2", "!volumes/d1")
}

func TestAccessChoosesTheListenerThatKnowsTheClient(t *testing.T) {
	spec := combined(3)
	spec.Kafka = &api.Kafka{
		Listeners: map[string]api.Listener{"a-open": {Port: 9092, Security: api.SecurityPlaintext}, "sasl": {Port: 9093, Security: api.SecuritySCRAM}},
		Users:     map[string]api.User{"billing": {}},
	}
	p := newPaper(t, spec)
	access, nodes := New().Access(p.view(), driver.Credentials{User: "billing", Password: `a"b\c`})
	if got := access.Variables["KAFKA_BOOTSTRAP_SERVERS"]; got != "127.9.0.1:9093,127.9.0.2:9093,127.9.0.3:9093" || len(nodes) != 3 {
		t.Errorf("the servers are %s of %v", got, nodes)
	}
	wantText(t, string(access.Files[access.FileVariables["KCAT_CONFIG"]]), `sasl.password=a"b\c`+"\n", "ssl.ca.location={{folder}}/ca.crt")
	wantText(t, string(access.Files[access.FileVariables["KAFKA_CLIENT_CONFIG"]]), `password="a\\"b\\\\c";`)
	wantText(t, string(access.Files[access.FileVariables["KCAT_CONFIG_A_OPEN"]]), "PLAINTEXT", "!ssl", "!sasl")

	delete(spec.Kafka.Listeners, "a-open")
	access, _ = New().Access(newPaper(t, spec).view(), driver.Credentials{Cert: []byte("cert"), Key: []byte("key")})
	wantText(t, string(access.Files[access.FileVariables["KCAT_CONFIG"]]), ":9091", "ssl.key.location")
}
