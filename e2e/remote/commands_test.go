//go:build e2e

package remote_test

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	etcd "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
)

// swap writes a key with the settings that env gives, and returns the value that it had.
func swap(c *harness.Cluster, value string) string {
	c.T.Helper()
	env := c.Env()
	config, err := transport.TLSInfo{CertFile: env["ETCDCTL_CERT"], KeyFile: env["ETCDCTL_KEY"], TrustedCAFile: env["ETCDCTL_CACERT"]}.ClientConfig()
	harness.Must(c.T, err)
	client, err := etcd.New(etcd.Config{Endpoints: strings.Split(env["ETCDCTL_ENDPOINTS"], ","), TLS: config, Logger: zap.NewNop()})
	harness.Must(c.T, err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(c.T.Context(), time.Minute)
	defer cancel()
	answer, err := client.Put(ctx, "key", value, etcd.WithPrevKV())
	harness.Must(c.T, err)
	if answer.PrevKv == nil {
		return ""
	}
	return string(answer.PrevKv.Value)
}

func TestShortCtrlCDetachesAndFollowingOutlastsAKill(t *testing.T) {
	c, server := served(t, 1)
	// The member cannot settle, so the operation lasts until the next apply.
	c.Spec.Update = api.Update{Settle: "1h", Timeout: "2h"}
	apply := c.Start(c.Applying()...)
	apply.AwaitProgress(1)
	words := strings.Fields(apply.Interrupt().Complains(harness.Interrupted, "goes on in the server", "operation watch ").Stderr)

	watch := c.Start("operation", "watch", words[len(words)-1])
	// Only an event of the operation shows that the watcher has reached the server.
	for joins := 0; !strings.Contains(c.Transcript(), "joined by") && joins < 100; joins++ {
		c.Spec.Labels["joins"] = fmt.Sprint(joins)
		c.Apply("--detach")
	}
	server.Kill()
	watch.Await("Waiting for the server")
	server.Start()
	c.Spec.Update = api.Update{Settle: "0s"}
	c.Apply()
	watch.Wait().Exits(harness.Done)
	swap(c, "first")
	c.RequireNothingToDo()
	c.Do("destroy")
	requireThinClient(c)
}

func TestFollowingOutlastsAKilledServer(t *testing.T) {
	c, server := served(t, 3)
	c.Apply()
	logs, events := c.Start("logs", "coord", "main-1", "--follow"), c.Start("events", "coord", "--follow")
	logs.AwaitOutput("ready to serve")
	events.AwaitOutput("succeeded")
	restart := c.Start(c.Doing("restart")...)
	restart.AwaitProgress(2)
	server.Kill()
	restart.Await("Waiting for the server")
	server.Start()
	restart.Wait().Exits(harness.Done)
	c.RequireAtRest()

	for follower, args := range map[*harness.Command][]string{logs: {"logs", "coord", "main-1"}, events: {"events", "coord"}} {
		whole := c.Run(args...).Stdout
		follower.AwaitOutput(fmt.Sprintf(`\Q%s\E`, whole[strings.LastIndex(strings.TrimSpace(whole), "\n"):]))
		if followed := follower.Interrupt().Exits(harness.Interrupted).Stdout; !strings.HasPrefix(followed, whole) {
			t.Errorf("%s --follow lost or repeated a line", args[0])
		}
	}
}

func TestEveryCommandWorksThroughAServer(t *testing.T) {
	c, _ := served(t, 3)
	trusted, _ := selfSigned(c.Home)
	c.Spec.TLS = &api.TLS{Trust: []*api.Secret{{Env: "ONLY_THE_COMMAND_HAS_THIS"}}}
	c.Setenv("ONLY_THE_COMMAND_HAS_THIS", string(c.Read(trusted)))
	c.Run("plan", "-f", c.File(), "--out", "saved.plan")
	c.Run("apply", "--plan", "saved.plan", "--yes", "--detach").Says("operation watch")
	c.Run("operation", "watch", "coord")
	c.Try("apply", "--plan", "saved.plan", "--yes").Complains(harness.Failed, "stale")
	c.Run("plan", "-f", c.File(), "--check")
	swap(c, "kept")

	for _, look := range [][]string{
		{"status"}, {"status", "coord"}, {"status", "-l", "env=prod"}, {"why", "coord"}, {"events"}, {"operation", "list"},
		{"operation", "show", "coord"}, {"manifest", "show", "coord"}, {"export", "coord", "--handover", "handed"}, {"__complete", "status", ""},
	} {
		c.Run(look...).Says("coord")
	}
	c.Read(c.Path("handed", "coord", "client", "client.key"))
	c.Run("history", "coord").Says("apply")
	c.Run("host", "list").Says("No cluster has a provider")
	c.Try("host", "forget-key", "192.0.2.1").Exits(harness.BadInput)
	c.Try("ssh", "coord", "main-1", "--", "true").Complains(harness.BadInput, "no login of its own")
	c.Try("status", "cord").Complains(harness.BadInput, `did you mean "coord"`)

	c.Run("artifact", "list").Says("etcd")
	c.Run("artifact", "bundle", "-f", c.File(), "--out", "etcd.bundle")
	c.Run("artifact", "import", "etcd.bundle").Says("etcd")

	backup := harness.JSON[api.Backup](c.Home, "backup", "create", "coord")
	c.Run("backup", "download", "coord", backup.ID, "snapshot.db").Says(backup.SHA256)
	c.Try("backup", "download", "coord", backup.ID, "snapshot.db").Exits(harness.BadInput)
	c.Run("backup", "delete", "coord", backup.ID, "--yes")
	imported := harness.JSON[api.Backup](c.Home, "backup", "import", "coord", "snapshot.db")
	swap(c, "lost")
	c.Try(c.Doing("backup restore", imported.ID)...).Exits(harness.Consent)
	c.Do("backup restore", imported.ID, "--allow", "data-loss")
	harness.Equal(c.Home, "the restored value", swap(c, "kept"), "kept")

	for _, change := range [][]string{
		{"node out", "main-1"}, {"node in", "main-1"}, {"replace", "main-2"}, {"rotate-certificates"}, {"defragment"}, {"stop"}, {"start"},
		{"scale", "main", "1", "--allow", "outage"}, {"rollback"}, {"destroy", "--keep", "1d"}, {"recover"},
	} {
		c.Do(change[0], change[1:]...)
	}
	c.Try(c.Doing("restart", "--timeout", "1ms")...).Complains(harness.Waiting, "operation watch")
	c.Run("operation", "cancel", "coord")
	c.Run("operation", "retry", "coord", "--yes")
	harness.Equal(c.Home, "the value after it all", swap(c, ""), "kept")

	key := c.Env()["ETCDCTL_KEY"]
	c.Run("destroy", "-f", c.File(), "--yes")
	if _, err := os.Stat(key); err == nil {
		t.Errorf("%s outlives its cluster", key)
	}
	requireThinClient(c)
}

func TestProjectsKeepTheirClientsApartOverTLS(t *testing.T) {
	h := harness.New(t)
	certificate, key := selfSigned(h)
	h.StartServer("--tls-cert", certificate, "--tls-key", key)
	h.Try("status").Complains(harness.Failed, "not trusted", "DROVER_SERVER_CA")
	h.Setenv("DROVER_SERVER_CA", certificate)
	h.Run("project", "create", "other")
	c := &harness.Cluster{Home: h, Name: "coord", Spec: smallSpec(1)}
	c.Fetch(c.Spec)
	var keys []string
	for _, project := range []string{"other", "default"} {
		h.Setenv("DROVER_PROJECT", project)
		c.Apply()
		swap(c, project)
		keys = append(keys, c.Env()["ETCDCTL_KEY"])
	}
	h.Try("ssh", "coord", "main-1", "--", "true").Complains(harness.BadInput, "no login of its own")
	h.Direct()
	keys = append(keys, c.Env()["ETCDCTL_KEY"])
	harness.Equal(h, "folders of clients' files", len(slices.Compact(slices.Sorted(slices.Values(keys)))), 3)
	h.Setenv("DROVER_PROJECT", "other")
	harness.Equal(h, "the other project's value", swap(c, ""), "other")
	c.Do("destroy")
}

// selfSigned returns the files of a server's certificate for loopback.
func selfSigned(h *harness.Home) (certificate, key string) {
	h.T.Helper()
	sample := httptest.NewTLSServer(nil)
	sample.Close()
	pair := sample.TLS.Certificates[0]
	private, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	harness.Must(h.T, err)
	return h.Write("server.crt", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]})),
		h.Write("server.key", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}))
}
