package console_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/drover/drover/api"
)

func TestTheFleetIsCountedSearchedAndFiltered(t *testing.T) {
	s := newSite(t, 4)
	v := s.as(api.RoleViewer)
	v.get("/").says("4 clusters Nothing needs a person", "4 Healthy", "sim 1.0.0 4")
	s.finish(s.edit("c-00001", `{"version": "1.10.0", "labels": {"env": "Prod_1"}}`), s.edit("c-00002", `{"version": "1.9.0", "repair": {"mode": "off"}}`))
	s.finish(s.submit(api.Request{Commands: []api.Command{{Verb: api.VerbStop, Cluster: "c-00003"}}})...)
	s.machines.Crash("c-00002", "main-2")
	s.edit("c-00000", `{"config": {"broken": "yes"}}`)
	v.await("/", "Needs attention Failed c-00000")
	v.await("/", "2 Healthy 1 Degraded 1 Stopped").says("Degraded c-00002", "sim 1.10.0 1 1.9.0 1 1.0.0 2")
	for query, want := range map[string]string{
		"q=ENV%3Dprod+sim": "1", "q=d_1": "1", "q=c_0": "", "q=%25": "", "q=0003": "3", "kind=sim": "0123", "kind=etcd": "", "version=1.9.0": "2",
		"health=healthy": "01", "health=stopped": "3", "only=attention": "02", "only=busy": "", "after=c-00001": "23",
	} {
		got := ""
		for _, row := range strings.Split(v.get("/?"+query).is(http.StatusOK).html, `id="cluster-c-0000`)[1:] {
			got += row[:1]
		}
		if got != want {
			t.Errorf("%s lists %q, and not %q", query, got, want)
		}
	}
	first, err := s.admin.Overview(t.Context(), api.OverviewQuery{Page: api.Page{Limit: 3}})
	if err != nil || len(first.Clusters) != 3 || first.Next != "c-00002" {
		t.Errorf("the first page is %+v, %v", first, err)
	}
}

func TestAnOperationShowsItsWaitAndCanBeCanceledAndRetried(t *testing.T) {
	s := newSite(t, 1)
	v := s.as(api.RoleOperator)
	s.machines.Cut("c-00000", "main-3", true)
	path := "/operations/" + s.edit("c-00000", `{"config": {"a": "b"}}`)
	v.await("/", "Needs attention Waiting c-00000")
	v.get("/clusters/c-00000").says("Waiting", "Timeline")
	v.get(path).says("Waiting", "main-3").send(path + "/cancel")
	canceled := v.await(path, "Canceled").lacks("/cancel")
	s.machines.Cut("c-00000", "main-3", false)
	retried := canceled.send(path + "/retry")
	retried.succeeds()
	v.get(retried.path).says("main-1 done:", "main-2 done:", "main-3 done:", "restart")
	v.get("/clusters/c-00000/logs?node=main-2").says("main-2 is running")
	v.get("/clusters/c-00000/logs?node=%3Cb%3Ex").says("<b>x").lacks("<b>x")
}

func TestARolloutIsSteered(t *testing.T) {
	const path = "/rollouts/all"
	s := newSite(t, 4)
	v := s.as(api.RoleOperator)
	s.rollout("config", `{"broken": "yes"}`, api.WaveSpec{Size: "2", Parallel: "2", Approval: true}, api.WaveSpec{Size: api.RestOfFleet, Approval: true})
	waiting := v.await(path, "Wave 1 waits for approval").says("It changes 2 clusters", "c-00000 : pending", "Wave 2")
	v.get("/").says("Needs attention Approval all")
	waiting.send(path+"/pause").says("all Paused").send(path+"/resume").await(path, "Wave 1 waits for approval")
	waiting.send(path + "/approve").says("Approved by operator")
	waiting.send(path + "/approve")
	failed := v.await(path, "Failures by cause 2 ").says("c-00000 c-00001", "Needs approval")
	v.get(path + "?cluster=c-00001").says("Failed c-00001 Wave 1")
	failed.send(path + "/retry").is(http.StatusOK)
	v.await(path, "Failures by cause 2 ")
	if targets, err := s.admin.RolloutTargets(t.Context(), "all", api.TargetQuery{}); err != nil || targets[0].Attempts != 2 || targets[2].Attempts != 0 {
		t.Errorf("the targets are %+v, %v", targets, err)
	}
	failed.send(path+"/cancel").await(path, "all Canceled").lacks("/approve", "/pause")
}

func TestAnAdminSeesTokensAndUsage(t *testing.T) {
	s := newSite(t, 1)
	v := s.as(api.RoleAdmin)
	v.get("/admin/tokens").send("/admin/tokens", "name", "no spaces", "role", "viewer").says("name has 1 to 128")
	secret := v.get("/admin/tokens").send("/admin/tokens", "name", "bob", "role", "operator", "lifetime", "1d").find(`id="secret">(\w+)<`)
	s.signIn(secret).get("/").says("bob operator").lacks("/admin/tokens")
	v.get("/admin/tokens").says("bob Active operator default").lacks(secret)
	v.get("/admin/audit").says("create-token", "sign-in console Done bob operator")
	v.get("/admin/usage").says("Node-hours", "c-00000")
	v.get("/admin/usage?format=csv").says("default,c-00000,")
	v.get("/admin/usage?from=2001-01-01&to=2001-01-31").says("Nothing was used")
	v.get("/admin/usage?from=soon").says("A day is written as")
}

func TestAnApprovalIsForOneRolloutAndNotItsName(t *testing.T) {
	const path = "/rollouts/all"
	s := newSite(t, 1)
	v, wave := s.as(api.RoleOperator), api.WaveSpec{Size: "1", Approval: true}
	s.rollout("task", `"restart"`, wave)
	earlier := v.await(path, "Wave 1 waits for approval")
	earlier.send(path+"/cancel").await(path, "all Canceled")
	s.rollout("config", `{"a": "b"}`, wave)
	v.await(path, "Wave 1 waits for approval")
	earlier.send(path + "/approve").is(http.StatusConflict).says("an earlier rollout")
	v.get(path).says("Wave 1 waits for approval").send(path + "/approve").says("Approved by operator")
}

func TestARetryAsksForTheConsentThatItLacks(t *testing.T) {
	const consent = "outage:x"
	s := newSite(t, 0)
	v := s.as(api.RoleAdmin)
	v.get("/change").send("/change", "manifest", manifestOf("x", "pools: {main: {count: 2}}")).send("/change", "do", "apply").succeeds()
	s.machines.Cut("x", "main-2", true)
	accepted, err := s.admin.Submit(t.Context(), api.Submission{
		Request: api.Request{Commands: []api.Command{{Verb: api.VerbEdit, Cluster: "x", Patch: `{"config": {"a": "b"}}`}}}, Allow: []string{consent},
	})
	must(t, err)
	path := "/operations/" + accepted.Operations[0].ID
	canceled := v.await(path, "Waiting").send(path+"/cancel").await(path, "Canceled")
	s.machines.Cut("x", "main-2", false)
	asked := canceled.send(path+"/retry").says("I accept the risk outage in x", "cannot hold").lacks(" checked", "--allow")
	asked.send(path+"/retry", "allow", "data-loss:x").says("I accept the risk outage in x")
	asked.send(path+"/retry", "allow", consent).succeeds()
}
