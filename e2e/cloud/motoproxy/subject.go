package motoproxy

import (
	"net/http/httptest"
	"runtime"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/cloud/backing"
	"github.com/drover/drover/internal/provider/cloud"
	"github.com/drover/drover/internal/provider/cloud/cloudtest"
	"github.com/drover/drover/internal/provider/ec2"
	"github.com/drover/drover/internal/testenv/moto"
)

// Lag is Start's, and is what the Subject's cloud allows for.
const Lag = 15 * time.Millisecond

// Start is a cloudtest.Start, with a proxy that lags, throttles and pages.
func Start(t testing.TB, machines backing.Backing, trap *cloudtest.Trap) cloudtest.Subject {
	return New(t, machines, Options{Lag: Lag, Modify: Lag, ThrottleEvery: 13, PageSize: 2}).Serve(trap)
}

// Serve listens on loopback until the test ends.
func (p *Proxy) Serve(trap *cloudtest.Trap) cloudtest.Subject {
	server := httptest.NewServer(trap.Wrap(p))
	p.t.Cleanup(server.Close)
	config := api.Provider{
		Kind: api.EC2Provider, Endpoint: server.URL, Region: moto.Region,
		AccessKey: &api.Secret{Value: []byte(moto.AccessKey)}, SecretKey: &api.Secret{Value: []byte(moto.SecretKey)},
	}
	refused := config
	refused.SecretKey = &api.Secret{Value: []byte("marker-of-a-wrong-secret-key")}
	types := [2]string{"t3.small", "t3.large"}
	if runtime.GOARCH == "arm64" {
		types = [2]string{"t4g.small", "t4g.large"}
	}
	return cloudtest.Subject{
		New:    func() cloud.Cloud { return ec2.New(ec2.Options{Lag: Lag, Poll: Lag / 2}) },
		Config: config, Refused: refused,
		Zones: [2]string{moto.Region + "a", moto.Region + "b"}, Types: types, Images: [2]string{"debian-12", "debian-13"},
		Count: p.Count, Limit: p.Limit,
	}
}

// Count is as in cloudtest.Subject. A gateway counts as a network while it is in no VPC.
func (p *Proxy) Count() map[string]int {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	counts := map[string]int{
		api.ItemMachine: p.countMachines(), api.ItemVolume: 0,
		api.ItemFirewall: len(p.having(groups, "", "")), api.ItemNetwork: len(p.having(vpcs, "", "")),
	}
	for _, volume := range p.having(volumes, "", "") {
		if volume.get("attachmentSet/item/deleteOnTermination") != "true" {
			counts[api.ItemVolume]++
		}
	}
	for _, gateway := range p.having(gateways, "", "") {
		if gateway.get("attachmentSet/item/vpcId") == "" {
			counts[api.ItemNetwork]++
		}
	}
	return counts
}
