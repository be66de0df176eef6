//go:build e2e

package dns_test

import (
	"strings"
	"testing"

	wire "github.com/miekg/dns"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
)

func setDNS(c *harness.Cluster, dns *api.DNS) {
	front := c.Spec.Balancers["front"]
	front.DNS = dns
	c.Spec.Balancers["front"] = front
}

func TestOthersRecordsAreLeftAlone(t *testing.T) {
	c, server, dns := inBind(t, 1)
	server.edit("+taken 60 A 192.0.2.1", "+pointer 60 CNAME taken", `+_drover.claimed 60 TXT "drover cluster=another"`,
		"+* 60 A 192.0.2.2", `+* 60 TXT "any"`, `+mail 60 TXT "v=spf1 -all"`)
	setDNS(c, nil)
	c.Apply()
	setDNS(c, dns)
	for label, complaint := range map[string]string{
		"taken": "did not make (192.0.2.1)", "pointer": "did not make (CNAME", "claimed": "belongs to another cluster",
	} {
		dns.Name = label + "." + zone
		c.Try(c.Applying()...).Complains(harness.Failed, complaint, "undone")
	}
	harness.Equal(c.Home, "the taken name", server.values("taken."+zone, wire.TypeA), "192.0.2.1")
	harness.Equal(c.Home, "the claim", server.values("_drover.claimed."+zone, wire.TypeTXT), `"drover cluster=another"`)

	// Neither a wildcard nor another type of record is in the way.
	dns.Name, dns.Aliases = name, []string{"mail." + zone}
	c.Apply()
	harness.Equal(c.Home, "the addresses", server.values(name, wire.TypeA), addressesOf(c, "edge-1"))
	harness.Equal(c.Home, "records beside the note", strings.Contains(server.values(note, wire.TypeTXT), "any"), false)
	server.edit("+mail 60 AAAA 2001:db8::1")
	c.RequireNothingToDo()
	c.Do("destroy")
	harness.Equal(c.Home, "what is left", server.values("mail."+zone, wire.TypeTXT)+server.values("mail."+zone, wire.TypeAAAA), `"v=spf1 -all"2001:db8::1`)
	harness.Equal(c.Home, "the wildcard", server.values(name, wire.TypeA), "192.0.2.2")
}

func TestDriftRenamingAndDropping(t *testing.T) {
	c, server, dns := inBind(t, 1)
	dns.Aliases = []string{"*.Apps." + zone + "."}
	c.Apply()
	address := addressesOf(c, "edge-1")
	harness.Equal(c.Home, "the alias", server.values("shop.apps."+zone, wire.TypeA), address)

	for _, drift := range [][]string{
		{"-coord 3 A " + address}, {"+coord 3 A 192.0.2.9"}, {"-coord 3 A " + address, "+coord 4 A " + address}, {"-_drover.coord 3 TXT note"},
	} {
		drift[0] = strings.Replace(drift[0], "TXT note", "TXT "+server.values(note, wire.TypeTXT), 1)
		server.edit(drift...)
		harness.Equal(c.Home, "drift after "+drift[0], c.Status().Drifted, true)
		requireOrder(t, c.AsPlanned(c.Applying()...), "ensure dns/"+name)
		harness.Equal(c.Home, "the addresses", server.values(name, wire.TypeA), address)
	}

	backup := harness.JSON[api.Backup](c.Home, "backup", "create", c.Name, "--yes")
	c.Do("backup restore", backup.ID, "--allow", "data-loss")
	harness.Equal(c.Home, "env after a restore", c.Env()["ETCDCTL_ENDPOINTS"], "https://"+name+":2379")

	dns.Name, dns.Aliases = "store."+zone, nil
	requireOrder(t, c.AsPlanned(c.Applying()...), "ensure dns/"+dns.Name, "remove dns/"+name)
	harness.Equal(c.Home, "what is left", server.values(name, wire.TypeA)+server.values(note, wire.TypeTXT)+server.values("shop.apps."+zone, wire.TypeA), "")
	harness.Equal(c.Home, "env", c.Env()["ETCDCTL_ENDPOINTS"], "https://"+dns.Name+":2379")
	startClient(c, server, 0).finish()

	setDNS(c, nil)
	c.Apply().Says("once given the addresses of " + dns.Name)
	harness.Equal(c.Home, "what is left", server.values(dns.Name, wire.TypeA), "")
	harness.Equal(c.Home, "env", c.Env()["ETCDCTL_ENDPOINTS"], "https://"+address+":2379")
	c.RequireNothingToDo()
}

func TestABadKeyOrALostServerHasAWayOut(t *testing.T) {
	c, server, dns := inBind(t, 1)
	wrong := newKey()
	c.Setenv("TSIG_KEY", wrong)
	c.Try(c.Applying()...).Complains(harness.Failed, "the DNS server "+server.address+" does not accept the key drover")
	c.Setenv("TSIG_KEY", "not base64!")
	c.Try(c.Applying()...).Complains(harness.Failed, "is not in base64")
	c.Setenv("TSIG_KEY", server.key)
	c.Apply()

	server.stop()
	c.Run("status", c.Name).Says("the records of " + name + " cannot be checked")
	c.RequireNothingToDo()
	replacing := c.Start(c.Doing("replace", "edge-1")...)
	replacing.Await("the DNS server " + server.address + " does not answer")
	c.Run("why", c.Name).Says("dns.manual")
	replacing.Kill()
	dns.Manual = true
	c.Apply()
	harness.Equal(c.Home, "env", c.Env()["ETCDCTL_ENDPOINTS"], "https://"+name+":2379")

	server.start()
	dns.Manual = false
	c.Apply()
	harness.Equal(c.Home, "the addresses", server.values(name, wire.TypeA), addressesOf(c, "edge-2"))

	server.stop()
	c.Try(c.Doing("destroy")...).Complains(harness.Failed, server.address, "--abandon")
	harness.Equal(c.Home, "machines", len(c.Machines()), 0)
	c.Do("destroy", "--abandon").Says("left behind: dns/" + name)
	c.RequireEmpty()
	for _, secret := range []string{wrong, server.key, "not base64!"} {
		if strings.Contains(c.Transcript(), secret) {
			t.Error("a key was printed")
		}
	}
}
