package console_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/daemon"
	"github.com/drover/drover/internal/sim/farm"
)

// manifestOf returns a manifest of one cluster, with more fields on its line 8.
func manifestOf(name, more string) string {
	return fmt.Sprintf("apiVersion: drover/v1\nname: %[1]s\nclusters:\n  %[1]s:\n    kind: sim\n    version: 1.0.0\n    update: {settle: 0s}\n    %s\n", name, more)
}

func TestFaultsAreShownAtTheirLines(t *testing.T) {
	editor := newSite(t, 1).as(api.RoleAdmin).get("/change")
	editor.send("/change", "manifest", strings.ReplaceAll(manifestOf("x", "pools: {main: {cuont: 3}}"), "\n", "\r\n")).
		says("Line 8:20", `did you mean "count"`, "pools: {main: {cuont: 3}}").lacks(`value="apply"`)
	// Only the engine knows this one.
	editor.send("/change", "manifest", strings.Replace(manifestOf("c-00000", ""), "name: c-00000", "name: x", 1)).says("Line 4", `belongs to the manifest "c"`)
	editor.send("/change", "manifest", "").says("holds no manifest")
	editor.send("/change", "manifest", manifestOf("x", "")+"---\n"+manifestOf("y", "")).says("one at a time")
}

func TestAStalePlanIsRefusedAndShownAfresh(t *testing.T) {
	s := newSite(t, 1)
	editor := s.as(api.RoleAdmin).get("/change?cluster=c-00000")
	text := strings.Replace(editor.find(`(?s)>\n(apiVersion.*)</textarea>`), "1.0.0", "1.0.1", 1)
	plan := editor.send("/change", "manifest", text, "overwrite", "on").says("1 to update", "version 1.0.0 1.0.1", "restart main-1")
	plan.send("/change", "do", "apply", "overwrite", "on", "manifest", strings.Replace(text, "1.0.1", "1.0.2", 1)).says("Nothing was applied", "1.0.0 1.0.2")
	plan.send("/change", "do", "apply", "overwrite", "on", "basis", "").says("Nothing was applied")

	s.finish(s.edit("c-00000", `{"labels": {"by": "another"}}`))
	before := s.operations()
	again := plan.send("/change", "do", "apply", "overwrite", "on").says("the plan is stale", "labels.by another", "version 1.0.0 1.0.1")
	if s.operations() != before {
		t.Fatal("a stale plan was applied")
	}
	again.send("/change", "do", "apply", "overwrite", "on").succeeds()
	if version := s.spec("c-00000").Version; version != "1.0.1" {
		t.Errorf("the version is %s", version)
	}
}

func TestEachRiskNeedsItsOwnConsent(t *testing.T) {
	s := newSite(t, 2)
	plan := s.as(api.RoleAdmin).get("/change").send("/change", "manifest", strings.Replace(manifestOf("x", ""), "name: x", "name: c", 1)).
		says("1 to create, 2 to delete", "I accept the risk data-loss in c-00000", "I accept the risk data-loss in c-00001").lacks(" checked")
	for _, given := range []string{"", "data-loss", "data-loss:c-00000"} {
		plan.send("/change", "do", "apply", "allow", given).says("has not been accepted")
	}
	if s.operations() != 2 {
		t.Fatal("a plan was applied without all of its consents")
	}
	plan.send("/change", "do", "apply", "allow", "data-loss:c-00000", "allow", "data-loss:c-00001").await("/", "1 cluster Nothing needs").lacks("c-00000")
}

func TestSecretsComeFromTheFormOrTheStoreAlone(t *testing.T) {
	s, file := newSite(t, 0), filepath.Join(t.TempDir(), "key")
	must(t, os.WriteFile(file, []byte("of the server"), 0o600))
	text := manifestOf("x", fmt.Sprintf("backups: {s3: {bucket: bucket, endpoint: \"http://127.0.0.1:1\", accessKey: {env: PATH}, secretKey: {file: %s}}}", file))
	const access, secret = "clusters.x.backups.s3.accessKey", "clusters.x.backups.s3.secretKey"
	v := s.as(api.RoleAdmin)
	asked := v.get("/change").send("/change", "manifest", text).says("Some secrets have no value yet", "Line 8", access, secret).lacks(`value="apply"`)
	asked.send("/change", "secret:"+access, "first-value").says("no value yet").
		send("/change", "secret:"+secret, "second-value").says("1 to create").lacks("first-value", "second-value").
		send("/change", "do", "apply").succeeds()
	stored := func() {
		t.Helper()
		value, err := s.Engine.Store().Secret(t.Context(), s.spec("x").Backups.S3.SecretKey.Ref)
		if string(value) != "second-value" {
			t.Fatalf("the secret is %q, %v", value, err)
		}
	}
	stored()
	v.get("/change").send("/change", "manifest", text).says("Nothing to change")
	v.get("/change").send("/change", "manifest", text+"    labels: {a: b}\n").send("/change", "do", "apply").succeeds()
	stored()

	folder := t.TempDir()
	must(t, os.WriteFile(filepath.Join(folder, "package.yaml"), []byte("private: content"), 0o600))
	v.get("/change").send("/change", "manifest", strings.Replace(manifestOf("y", "package: "+folder), "sim", "app", 1)).says("problem").lacks("private", `value="apply"`)
}

func TestAProvidersStoredSecretIsKept(t *testing.T) {
	s := newSite(t, 0, func(o *daemon.Options) { o.Engine.Providers[api.SSHProvider] = o.Engine.Providers[api.LocalProvider] })
	text := manifestOf("x", "pools: {main: {count: 1, provider: rack}}") + "providers: {rack: {kind: ssh, key: {file: ~/key}, hosts: [{address: 127.0.0.1}]}}\n"
	v := s.as(api.RoleAdmin)
	v.get("/change").send("/change", "manifest", text, "secret:providers.rack.key", "a key").send("/change", "do", "apply").succeeds()
	editor := v.get("/change?cluster=x").says("~/key")
	edited := strings.Replace(editor.find(`(?s)>\n(apiVersion.*)</textarea>`), "kind: sim", "kind: sim\n    labels: {a: b}", 1)
	editor.send("/change", "manifest", edited).says("labels.a").send("/change", "do", "apply").succeeds()
	// It must not go to a host that it was not given for.
	editor.send("/change", "manifest", strings.Replace(edited, "127.0.0.1", "127.0.0.2", 1)).says("providers.rack.key", "has no value")
}

func TestAClusterWithNoManifestCanBeEdited(t *testing.T) {
	s := newSite(t, 0)
	receipt, err := s.admin.CreateCluster(t.Context(), api.Cluster{Name: "x", Spec: farm.Spec(3)}, api.ChangeOptions{})
	must(t, err)
	s.finish(receipt.Operations[0].ID)
	s.as(api.RoleAdmin).get("/change?cluster=x").send("/change", "manifest", manifestOf("x", "labels: {a: b}")).send("/change", "do", "apply").succeeds()
	if s.spec("x").Labels["a"] != "b" {
		t.Errorf("the spec is %+v", s.spec("x"))
	}
}

func TestCommandsArePlannedAndApplied(t *testing.T) {
	s := newSite(t, 1)
	v := s.as(api.RoleAdmin)
	run := func(verb, planned string, fields ...string) {
		t.Helper()
		path := "/clusters/c-00000/" + verb
		v.get(path).send(path, fields...).says(planned).send(path, append(fields, "do", "apply")...).succeeds()
	}
	v.get("/").send("/clusters/c-00000/scale", "count", "many").says("whole number")
	run("scale", "pools.main.count 3 5", "pool", "main", "count", "5")
	run("restart", "restart main-2", "node", "main-2")
	if _, starts := s.machines.Process("c-00000", "main-2"); starts != 2 {
		t.Errorf("main-2 started %d times", starts)
	}
	run("replace", "main-6", "node", "main-1")
	v.get("/clusters/c-00000").says("main-6", "Zone a", "Leader").lacks(`id="node-main-1"`)
	v.get("/clusters/c-00000/revisions").says("Revision 2 Current", "pools.main.count 3 5", "Roll back to 1")
	run("rollback", "pools.main.count 5 3", "revision", "1")
	v.get("/").send("/clusters/c-00000/backups").says("just now")
	run("destroy", "stop", "keep", "7d")
	run("recover", "start")
	v.get("/clusters/c-00000/destroy").send("/clusters/c-00000/destroy", "do", "apply").says("has not been accepted")
	run("destroy", "1 to delete", "allow", "data-loss:c-00000")
	v.get("/clusters/c-00000").is(http.StatusNotFound)
	v.get("/").says("No clusters yet")
}

func TestAPackagesSchemaMakesAForm(t *testing.T) {
	const path = "/packages/valkey"
	s := newSite(t, 1)
	form := s.as(api.RoleAdmin).get(path).says("maxmemory-policy Default (noeviction)", "How long the primary may be silent", "cannot be changed later")
	form.send(path, "name", "c", "version", "9.1.0", "setting:port", "70000", "setting:password", "hunter2").
		says("is more than 65535", "A manifest has this name already").lacks("hunter2")
	// The engine refuses this version, before it would look for the software.
	form.send(path, "name", "cache", "version", "1.0.0", "count", "3", "setting:maxmemory", "256mb", "setting:password", "hunter2").
		says("kind: app", "name: valkey", "maxmemory: 256mb", "secrets: password:", "count: 3", "Line 6").lacks("hunter2").find(`name="sealed" value="(.+)"`)
}

func TestAConsentIsForOneClusterAndNotItsName(t *testing.T) {
	const path, consent = "/clusters/c-00000/destroy", "data-loss:c-00000"
	s := newSite(t, 1)
	v := s.as(api.RoleAdmin)
	destroy := v.get(path)
	drop := v.get("/change").send("/change", "manifest", strings.Replace(manifestOf("x", ""), "name: x", "name: c", 1))
	v.get(path).send(path, "do", "apply", "allow", consent).succeeds()
	s.finish(s.submit(api.Request{Manifest: farm.Manifest("c", 1)})...)
	before := s.operations()
	destroy.send(path, "do", "apply", "allow", consent).says("the plan is stale")
	drop.send("/change", "do", "apply", "allow", consent).says("the plan is stale")
	if s.operations() != before {
		t.Error("a later cluster was destroyed by the consent for an earlier one")
	}
}

func TestAListOfFaultsIsBounded(t *testing.T) {
	var fields strings.Builder
	for i := range 300 {
		fmt.Fprintf(&fields, "unknown%d: 1\n    ", i)
	}
	newSite(t, 0).as(api.RoleViewer).get("/change").send("/change", "manifest", manifestOf("x", fields.String())).says("100 problems", "And 200 more")
}
