//go:build e2e

package dns_test

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	wire "github.com/miekg/dns"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/internal/testenv"
)

const (
	zone, keyName = "example.test", "drover"

	// It allows no transfer, asks nobody else, and listens on loopback alone.
	namedSettings = `options {
	directory "%s"; pid-file none; session-keyfile none;
	listen-on port %s { 127.0.0.1; }; listen-on-v6 { none; };
	recursion no; dnssec-validation no; notify no; allow-transfer { none; };
};
controls { };
key "drover" { algorithm hmac-sha256; secret "%s"; };
zone "example.test" { type primary; file "zone"; update-policy { grant drover zonesub ANY; }; };
`
	zoneText = `$TTL 300
@ SOA ns admin 1 3600 600 86400 1
@ NS ns
ns A 127.0.0.1
`
)

// A bind is a test's own BIND.
type bind struct {
	t                    *testing.T
	folder, address, key string
	program              string
	process              *exec.Cmd
}

func newKey() string { return base64.StdEncoding.EncodeToString([]byte(rand.Text())) }

func startBind(t *testing.T) *bind {
	t.Helper()
	program, err := exec.LookPath("named")
	if err != nil {
		program, err = exec.LookPath("/usr/sbin/named")
	}
	testenv.Need(t, err == nil, "BIND's named is not installed")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Must(t, err)
	b := &bind{t: t, folder: t.TempDir(), address: listener.Addr().String(), key: newKey(), program: program}
	harness.Must(t, listener.Close())
	_, port, _ := net.SplitHostPort(b.address)
	harness.Must(t, os.WriteFile(filepath.Join(b.folder, "named.conf"), fmt.Appendf(nil, namedSettings, b.folder, port, b.key), 0o600))
	harness.Must(t, os.WriteFile(filepath.Join(b.folder, "zone"), []byte(zoneText), 0o600))
	t.Cleanup(b.stop)
	b.start()
	return b
}

func (b *bind) start() {
	b.t.Helper()
	b.process = exec.Command(b.program, "-g", "-4", "-n", "1", "-c", filepath.Join(b.folder, "named.conf"))
	harness.Must(b.t, b.process.Start())
	harness.Eventually(b.t, func() error {
		found, _, err := b.ask("ns."+zone, wire.TypeA)
		if err == nil && len(found) == 0 {
			return fmt.Errorf("BIND has yet to load %s", zone)
		}
		return err
	})
}

func (b *bind) stop() {
	if b.process != nil {
		_ = b.process.Process.Kill()
		_ = b.process.Wait()
		b.process = nil
	}
}

// ask is safe for any goroutine.
func (b *bind) ask(name string, kind uint16) (values []string, ttl time.Duration, err error) {
	client := wire.Client{Net: "tcp", Timeout: harness.Patience}
	answer, _, err := client.Exchange(new(wire.Msg).SetQuestion(name+".", kind), b.address)
	if err != nil {
		return nil, 0, err
	}
	for _, record := range answer.Answer {
		values = append(values, strings.TrimPrefix(record.String(), record.Header().String()))
		ttl = time.Duration(record.Header().Ttl) * time.Second
	}
	slices.Sort(values)
	return values, ttl, nil
}

func (b *bind) values(name string, kind uint16) string {
	b.t.Helper()
	values, _, err := b.ask(name, kind)
	harness.Must(b.t, err)
	return strings.Join(values, " ")
}

// edit adds and removes records as an administrator would, each written as in a zone file after + or -.
func (b *bind) edit(changes ...string) {
	b.t.Helper()
	update := new(wire.Msg).SetUpdate(zone + ".")
	for _, change := range changes {
		record, err := wire.NewRR("$ORIGIN " + zone + ".\n" + change[1:])
		harness.Must(b.t, err)
		if change[0] == '+' {
			update.Insert([]wire.RR{record})
		} else {
			update.Remove([]wire.RR{record})
		}
	}
	update.SetTsig(keyName+".", wire.HmacSHA256, 300, time.Now().Unix())
	client := wire.Client{Net: "tcp", Timeout: harness.Patience, TsigSecret: map[string]string{keyName + ".": b.key}}
	answer, _, err := client.Exchange(update, b.address)
	harness.Must(b.t, err)
	if answer.Rcode != wire.RcodeSuccess {
		b.t.Fatalf("BIND answers %s to %v", wire.RcodeToString[answer.Rcode], changes)
	}
}

func (b *bind) settings(name string) *api.DNS {
	return &api.DNS{Name: name, Zone: zone, TTL: "3s", RFC2136: &api.RFC2136{Server: b.address, KeyName: keyName, Key: &api.Secret{Env: "TSIG_KEY"}}}
}
