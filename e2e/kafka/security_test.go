//go:build e2e

package kafka_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/kafka/kafkaclient"
)

const (
	markerPassword = "marker-7c1e94b05fd2a836"
	outsidePort    = 9098
)

// listeners has one of each kind, and one that is advertised at a free port of localhost.
func listeners(t testing.TB) map[string]api.Listener {
	t.Helper()
	probe, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Must(t, err)
	defer probe.Close()
	return map[string]api.Listener{
		"clients":   {Port: 9092, Security: api.SecurityMTLS},
		"plain":     {Port: 9095, Security: api.SecurityPlaintext},
		"encrypted": {Port: 9096, Security: api.SecurityTLS},
		"passwords": {Port: 9097, Security: api.SecuritySCRAM},
		"outside":   {Port: outsidePort, Advertise: fmt.Sprintf("localhost:{%d+id}", probe.Addr().(*net.TCPAddr).Port-1)},
	}
}

// through returns a client of a listener, who trusts the cluster's CA and has no credentials.
func (c *cluster) through(listener string) kafkaclient.Access {
	c.T.Helper()
	status := c.kafka().Listeners[listener]
	via := kafkaclient.Access{Servers: strings.Split(status.Bootstrap, ",")}
	if status.Security != api.SecurityPlaintext {
		via.TLS = &tls.Config{RootCAs: c.access().TLS.RootCAs}
	}
	return via
}

func (c *cluster) asBilling(password string) kafkaclient.Access {
	c.T.Helper()
	via := c.through("passwords")
	via.User, via.Password = "billing", password
	return via
}

func requireRefused(t testing.TB, a kafkaclient.Access, who string) {
	t.Helper()
	if a.Ping(t) == nil {
		t.Errorf("%s is let in", who)
	}
}

func useListeners(c *cluster) {
	for _, name := range []string{"plain", "encrypted"} {
		harness.Must(c.T, c.through(name).Send(c.T, "audit", name))
	}
	requireSame(c.T, "the records of guests", c.access().ReadAll(c.T, "audit"), []string{"plain", "encrypted"})
	unencrypted := c.through("encrypted")
	unencrypted.TLS = nil
	requireRefused(c.T, unencrypted, "a client without TLS")
	requireRefused(c.T, c.through("clients"), "a client without a certificate")

	harness.Must(c.T, c.asBilling(markerPassword).Receive(c.T, orders, "billing-scram", "first"))
	requireError(c.T, "a wrong password", c.asBilling("wrong").Ping(c.T), kerr.SaslAuthenticationFailed)
}

// A client outside reaches the broker through a forwarded port, by a name that its certificate has.
func useAdvertisedAddress(c *cluster) {
	advertised := c.kafka().Listeners["outside"].Brokers["main-1"]
	host, port, err := net.SplitHostPort(advertised)
	harness.Must(c.T, err)
	harness.Equal(c.Home, "the advertised host", host, "localhost")
	forward(c.T, "127.0.0.1:"+port, net.JoinHostPort(c.Node("main-1").Address, fmt.Sprint(outsidePort)))

	via := c.access()
	via.Servers = []string{advertised}
	told := admin{t: c.T, client: via.Connect(c.T)}.metadata().Brokers[0]
	harness.Equal(c.Home, "the address that clients are told", net.JoinHostPort(told.Host, fmt.Sprint(told.Port)), advertised)
	harness.Must(c.T, via.Send(c.T, orders, "from-outside"))
	harness.Must(c.T, via.Receive(c.T, orders, "outside", "from-outside"))
}

// forward passes on new connections until the test ends, or stop is called.
func forward(t testing.TB, from, to string) (stop func()) {
	t.Helper()
	listener, err := net.Listen("tcp", from)
	harness.Must(t, err)
	stop = func() { listener.Close() }
	t.Cleanup(stop)
	pipe := func(to, from net.Conn) {
		defer to.Close()
		_, _ = io.Copy(to, from) // The client sees the failure.
	}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", to)
			if err != nil {
				near.Close()
				continue
			}
			go pipe(near, far)
			go pipe(far, near)
		}
	}()
	return stop
}

// Each user can do what is granted and nothing else, with the credentials that env gives.
func enforceGrants(c *cluster) {
	t, shop, billing := c.T, c.access("--user", "shop"), c.access("--user", "billing")
	harness.Must(t, shop.Send(t, orders, "sold"))
	harness.Must(t, billing.Receive(t, orders, "billing-1", "sold"))
	harness.Equal(c.Home, "the name with which a user who has a password logs in", billing.User, "billing")
	// This is over mtls. Kafka 4 refuses the SCRAM of librdkafka before 2.6.1, which Debian 12's kcat has.
	shop.Kcat(t, "sold-by-kcat\n", "-P", "-t", orders)
	harness.Must(t, billing.Receive(t, orders, "billing-kcat", "sold-by-kcat"))

	requireError(t, "writing outside the prefix", shop.Send(t, "audit", "no"), kerr.TopicAuthorizationFailed)
	requireError(t, "reading another topic", billing.Receive(t, "audit", "billing-2", "none"), kerr.TopicAuthorizationFailed)
	requireError(t, "reading in another group", billing.Receive(t, orders, "other", "sold"), kerr.GroupAuthorizationFailed)
	harness.Equal(c.Home, "a reader can write", billing.Send(t, orders, "no") == nil, false)
	harness.Equal(c.Home, "a writer can read", shop.Receive(t, orders, "shop", "sold") == nil, false)
	harness.Equal(c.Home, "a guest can write", c.through("plain").Send(t, orders, "no") == nil, false)
	c.Try("env", c.Name, "--user", "biling").Complains(harness.BadInput, "billing")
}

// A new password ends the old one, and a user who is dropped loses every grant. Nothing restarts.
func changeUsers(c *cluster) {
	pids, shop := c.PIDs(), c.access("--user", "shop")
	c.Setenv("BILLING_PASSWORD", markerPassword+"-next")
	delete(c.Spec.Kafka.Users, "shop")
	c.Apply()
	harness.Must(c.T, c.asBilling(markerPassword+"-next").Ping(c.T))
	requireRefused(c.T, c.asBilling(markerPassword), "the old password")
	harness.Equal(c.Home, "a dropped user can write", shop.Send(c.T, orders, "no") == nil, false)
	c.requireConverged()
	c.RequireUntouched(pids)
}

// served returns the certificate that the broker presents.
func served(t testing.TB, a kafkaclient.Access) *x509.Certificate {
	t.Helper()
	conn, err := (&tls.Dialer{Config: a.TLS}).DialContext(kafkaclient.Bounded(t), "tcp", a.Servers[0])
	harness.Must(t, err)
	defer conn.Close()
	return conn.(*tls.Conn).ConnectionState().PeerCertificates[0]
}

// Every listener presents a new certificate, and clients need no new settings.
func rotateCertificates(c *cluster) {
	old := c.access()
	before := served(c.T, old)
	c.Do("rotate-certificates", "--allow", "outage")
	for name, via := range map[string]kafkaclient.Access{"clients": old, "encrypted": c.through("encrypted"), "passwords": c.through("passwords")} {
		harness.Equal(c.Home, name+" presents the old certificate", served(c.T, via).Equal(before), false)
	}
	harness.Must(c.T, old.Send(c.T, orders, "renewed"))
	c.requireConverged()
}

// Halfway through a change of CA old and new clients work, and at its end only the new.
func rotateCA(c *cluster) {
	old := c.access()
	c.Do("rotate-certificates", "--ca", "--allow", "outage")
	both := c.access()
	harness.Must(c.T, old.Send(c.T, orders, "old"))
	harness.Must(c.T, both.Send(c.T, orders, "both"))

	c.Do("rotate-certificates", "--finish", "--allow", "outage")
	harness.Must(c.T, both.Send(c.T, orders, "finished"))
	requireRefused(c.T, old, "a client who trusts only the old CA")
	old.TLS.RootCAs = both.TLS.RootCAs
	requireRefused(c.T, old, "a certificate of the old CA")
	harness.Equal(c.Home, "kcat reads", slices.Contains(c.access().ReadAll(c.T, orders), "finished"), true)
	c.requireConverged()
}

// A user's password shows in no output, log, saved plan or command line, and in no file but the user's own.
func keepSecrets(c *cluster, commandLines string) {
	c.Run("plan", "-f", c.File(), "--out", "saved.plan")
	for _, question := range []string{"status", "why", "events", "history", "export", "operation show"} {
		c.Run(append(strings.Fields(question), c.Name, "-o", "json")...)
	}
	harness.Equal(c.Home, "the broker has a log", len(harness.JSON[struct{ Lines []string }](c.Home, "logs", c.Name, "main-1").Lines) > 0, true)
	harness.Equal(c.Home, "Kafka's command line was sampled", strings.Contains(commandLines, "kafka.Kafka"), true)
	requireAbsent := func(place string, content []byte) {
		for _, trace := range []string{markerPassword, base64.StdEncoding.EncodeToString([]byte(markerPassword[:21]))} {
			if bytes.Contains(content, []byte(trace)) {
				c.T.Errorf("the password shows in %s", place)
			}
		}
	}
	requireAbsent("the output", []byte(c.Transcript()))
	requireAbsent("a command line", []byte(commandLines))
	requireAbsent("the saved plan", c.Read(c.Path("saved.plan")))
	harness.Must(c.T, filepath.WalkDir(c.Dir, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case path == filepath.Join(c.Dir, "clients"):
			return fs.SkipDir
		case err == nil && entry.Type().IsRegular() && !strings.HasSuffix(path, "index"): // Indexes are large and sparse.
			requireAbsent(path, c.Read(path))
		}
		return err
	}))
}
