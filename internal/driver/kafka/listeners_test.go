package kafka

import (
	"fmt"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
)

func TestOnlyListenersWithALoginArePublic(t *testing.T) {
	const private, public = "127.9.0.1", "192.0.2.1"
	spec := combined(1)
	spec.Kafka = &api.Kafka{Listeners: map[string]api.Listener{
		"certs": {Port: 9092}, "near": {Port: 9093, Advertise: "{address}"},
		"open": {Port: 9094, Security: api.SecurityTLS}, "words": {Port: 9095, Security: api.SecuritySCRAM},
	}}
	for _, c := range []struct {
		translated                   bool
		network, bound, given, names string
	}{
		{false, "", "0.0.0.0", public, private + " " + public},
		{true, "", private, public, private + " " + public},
		{false, "mine", private, private, private},
	} {
		p := newPaper(t, spec)
		machine := p.record.Cluster.State.Machines["main-1"]
		machine.Location.Public, machine.Location.Translated, machine.Provider.Network = public, c.translated, c.network
		p.record.Cluster.State.Machines["main-1"] = machine
		const listeners = "listeners=CONTROLLER://%[1]s:9090,REPLICATION://%[1]s:9091,CERTS://%[2]s:9092,NEAR://%[3]s:9093,OPEN://%[1]s:9094,WORDS://%[2]s:9095\n"
		bundle := p.bundle("main-1")
		wantText(t, bundle.Files[0].Text, "\n"+fmt.Sprintf(listeners, private, c.bound, c.bound), "advertised."+fmt.Sprintf(listeners, private, c.given, private))
		wantText(t, fmt.Sprint(bundle.Files[3].Certificate.Names), "["+c.names+"]")
		access, _ := New().Access(p.view(), driver.Credentials{})
		wantText(t, fmt.Sprint(access.Variables), "KAFKA_BOOTSTRAP_SERVERS:"+c.given+":9092", "_OPEN:"+private+":9094")
		wantText(t, fmt.Sprint(New().Endpoints(p.view()), listenerStatuses(p.view())["words"].Brokers), "words:["+c.given+":9095]", "main-1:"+c.given+":9095")
	}
}
