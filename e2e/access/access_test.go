//go:build e2e

// Package access_test runs a real server for several tenants.
package access_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

func etcd(h *harness.Home) *harness.Cluster {
	spec := api.Spec{
		Kind: "etcd", Version: "3.6.17", Source: &api.Source{Kind: api.SourceRegistry}, Update: api.Update{Settle: "0s"},
		Pools: map[string]api.Pool{"main": {Count: 1}},
	}
	h.Fetch(spec)
	return &harness.Cluster{Home: h, Name: "coord", Spec: spec}
}

func token(h *harness.Home, name string, flags ...string) string {
	h.T.Helper()
	printed := h.Run(append([]string{"token", "create", name}, flags...)...).Stdout
	harness.Equal(h, "the words on standard output", len(strings.Fields(printed)), 1)
	return strings.TrimSpace(printed)
}

func TestShortATenantGetsWhatItIsAllowed(t *testing.T) {
	h := harness.New(t)
	c := etcd(h)
	operator := token(h, "deploy", "--role", "operator", "--project", "shop")
	h.Try("server", "--listen", "0.0.0.0:0").Complains(harness.BadInput, "--tls-cert")
	server := h.StartServer()
	viewer, stranger := token(h, "look", "--role", "viewer", "--project", "shop"), token(h, "other", "--role", "operator")
	as := func(token string) { h.Setenv("DROVER_TOKEN", token) }
	h.Setenv("DROVER_PROJECT", "shop")

	as(viewer)
	h.Run("plan", "-f", c.File()).Says("coord", "only an admin may use the local provider")
	as(operator)
	h.Try(c.Applying()...).Complains(harness.Failed, "project change shop --allow-provider local")
	h.Try("project", "change", "shop", "--allow-provider", "local").Complains(harness.Failed, "needs the role admin")
	as(server.Token)
	h.Run("project", "change", "shop", "--allow-provider", "local,sandbox", "--max-nodes", "2")
	h.Run("project", "change", "shop", "--withdraw", "sandbox", "--max-clusters", "1")
	as(operator)
	c.Apply()
	h.Run("project", "show").Says("1 cluster, 1 node", "providers local\n")
	h.Try(c.Doing("scale", "main", "3")...).Complains(harness.Failed, "a quota of 2 for nodes")
	c.Env()

	as(viewer)
	h.Run("whoami").Says("viewer in shop")
	h.Run("status", c.Name)
	h.Try("env", c.Name).Complains(harness.Failed, "needs the role operator")
	as(stranger)
	h.Try("status", c.Name).Complains(harness.Failed, "not one of your projects")
	as(server.Token)
	h.Try("project", "delete", "shop").Complains(harness.Failed, "still has clusters")
	h.Run("token", "revoke", "deploy")
	h.Run("token", "list").Says("revoked")
	as(operator)
	h.Try("status").Complains(harness.Failed, "revoked")

	server.Stop()
	h.Direct()
	harness.Equal(h, "the first project's clusters", len(h.Clusters()), 0)
	h.Setenv("DROVER_PROJECT", "shop")
	c.Do("destroy")
	var log []string
	for _, entry := range harness.JSON[api.AuditPage](h, "audit").Entries {
		who, _, _ := strings.Cut(entry.Who, ":")
		log = append(log, who+" "+entry.Action+" "+string(entry.Outcome))
	}
	for _, want := range []string{"local create-token done", "deploy submit refused", "deploy create done", "deploy access done", "look access refused", "local destroy done"} {
		harness.Equal(h, want+" is in "+strings.Join(log, ", "), slices.Contains(log, want), true)
	}
	h.RequireEmpty()
}
