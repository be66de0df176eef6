package engine

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/pki"
)

// A linkedToy restarts for what its links give it. As a producer it offers its healthy nodes that
// stay, and with the setting users it has those, with one password.
type linkedToy struct{ toy }

func (l linkedToy) Goal(view *model.View, pass model.Pass) (model.Goal, error) {
	goal, err := l.toy.Goal(view, pass)
	if view.Target.Spec.Config["keep"] != "" {
		goal.Roles[0].Keep = len(pass.Nodes)
	}
	for i := range goal.Members {
		bundle := &goal.Members[i].Bundle
		for _, name := range slices.Sorted(maps.Keys(view.Target.Links)) {
			link := view.Target.Links[name]
			bundle.Live = append(bundle.Live, link.LiveFiles(name)...)
			bundle.Files = append(bundle.Files, model.File{Path: name, Text: strings.Join(link.Endpoints["client"], ",") + " " + model.Digest(link.Files)})
		}
	}
	return goal, err
}

func (linkedToy) Endpoints(view *model.View) map[string][]string {
	var staying, all []string
	for _, name := range slices.Sorted(maps.Keys(view.State.Machines)) {
		if !view.State.Members[model.NewMemberID(name, "toy")].HadData {
			continue
		}
		if all = append(all, name); slices.ContainsFunc(view.Target.Nodes, func(node model.Node) bool { return node.Name == name }) {
			staying = append(staying, name)
		}
	}
	if staying == nil {
		staying = all
	}
	return map[string][]string{"client": staying}
}

func (l linkedToy) Access(view *model.View, credentials driver.Credentials) (api.Access, []string) {
	access, _ := l.toy.Access(view, credentials)
	nodes := l.Endpoints(view)["client"]
	access.Variables = map[string]string{"TOY_NODES": strings.Join(nodes, ","), "TOY_LOGIN": credentials.User + ":" + credentials.Password}
	return access, nodes
}

func (linkedToy) Identify(view *model.View, user string) (driver.Identity, error) {
	spec := view.Target.Spec
	switch users := strings.Fields(spec.Config["users"]); {
	case len(users) == 0:
		return driver.Identity{}, api.Errorf(api.CodeInvalid, "no users")
	case !slices.Contains(users, user):
		return driver.Identity{}, api.Errorf(api.CodeNotFound, "no such user")
	}
	return driver.Identity{CommonName: user, Password: driver.Password{Ref: spec.Kafka.Users["any"].Password.Ref}}, nil
}

func newLinkFixture(t *testing.T) *fixture {
	return newFixture(t, func(options *Options) { options.Drivers[api.AppKind] = linkedToy{} })
}

// linked returns the spec of a cluster that takes inputs, with a link named after each producer.
func (f *fixture) linked(producers ...string) api.Spec {
	spec := f.spec()
	spec.Kind, spec.Links = api.AppKind, map[string]api.Link{}
	for _, producer := range producers {
		spec.Links[producer] = api.Link{Cluster: producer}
	}
	return spec
}

func (f *fixture) withUsers(users, password string) api.Spec {
	spec := f.linked()
	spec.Config["users"] = users
	spec.Kafka = &api.Kafka{Users: map[string]api.User{"any": {Password: &api.Secret{Env: "PASSWORD", Value: []byte(password)}}}}
	return spec
}

// story returns the events so far, each as its cluster and its message.
func (f *fixture) story() (lines []string) {
	for _, event := range must(f.Events(f.ctx, api.EventQuery{Limit: 1000})) {
		lines = append(lines, fmt.Sprintf("%s %s %s", event.Cluster, event.Type, event.Message))
	}
	return lines
}

// inOrder checks that the last event that begins with each text comes after that for the one before.
func (f *fixture) inOrder(texts ...string) {
	f.t.Helper()
	story, last := f.story(), -1
	for _, text := range texts {
		at := -1
		for i, line := range story {
			if strings.HasPrefix(line, text) {
				at = i
			}
		}
		if at <= last {
			f.t.Fatalf("%q is missing or too early in:\n%s", text, strings.Join(story, "\n"))
		}
		last = at
	}
}

// given returns the addresses that a consumer's first member runs with.
func (f *fixture) given(consumer string) string {
	addresses, _, _ := strings.Cut(string(f.machine(consumer, "main-1").bundle.Files["db"]), " ")
	return addresses
}

func (f *fixture) awaitWait(id, words string) {
	f.t.Helper()
	f.await(id, func(o api.Operation, _ []api.Event) bool {
		if o.State.Ended() {
			f.t.Fatalf("%s has ended: %v", o.Cause, o.Error)
		}
		return slices.ContainsFunc(o.Waits, func(wait api.Wait) bool { return strings.Contains(wait.Reason, words) })
	})
}

func verb(name api.Verb, cluster string) api.Command {
	return api.Command{Verb: name, Cluster: cluster}
}

func TestAConsumerIsCreatedAfterItsProducerAndDestroyedBeforeIt(t *testing.T) {
	f := newLinkFixture(t)
	plain := f.spec()
	plain.Links = map[string]api.Link{"web": {Cluster: "web"}}
	request := file(specs{"db": f.linked(), "web": f.linked("db"), "edge": plain})
	if plan := must(f.Plan(f.ctx, request)); fmt.Sprint(plan.Clusters[0].After, plan.Clusters[1].After, plan.Clusters[2].After) != "[] [web] [db]" {
		t.Errorf("the plan has the order %+v", plan.Clusters)
	}
	f.do(request)
	f.inOrder("db ended", "web step-started create main-1", "web ended", "edge step-started create main-1")
	if got := f.given("web"); got != "main-1,main-2" {
		t.Errorf("web has the addresses %q", got)
	}
	if link := must(f.store.Record(f.ctx, "edge")).Cluster.Target.Links["web"]; link.Pending() || len(link.Refs()) > 0 {
		t.Errorf("a cluster that is no package holds %+v", link)
	}
	for _, cluster := range must(f.Plan(f.ctx, request)).Clusters {
		if cluster.Action != api.PlanNone {
			t.Errorf("the same file plans %+v", cluster)
		}
	}

	for _, end := range []api.Verb{api.VerbDestroy, api.VerbAbandon} {
		f.refused(second(f.Plan(f.ctx, commands(verb(end, "web")))), api.CodeInvalid, "while it has consumers: edge")
	}
	f.refused(second(f.Plan(f.ctx, file(specs{"web": f.linked("db"), "edge": plain}))), api.CodeInvalid, "clusters.web.links.db: ", "to be deleted")
	f.do(file(specs{}), "data-loss")
	f.inOrder("edge ended", "web step-started delete main-1", "web ended", "db step-started delete main-1")
}

func TestDroppingALinkLetsTheProducerGoAfterwards(t *testing.T) {
	f := newLinkFixture(t)
	f.do(file(specs{"db": f.linked(), "web": f.linked("db")}))
	f.do(file(specs{"web": f.linked()}), "data-loss")
	f.inOrder("web step-started restart", "web ended", "db step-started delete main-1")
}

func TestBadLinksAreRefusedAtTheirPaths(t *testing.T) {
	f := newLinkFixture(t)
	f.do(file(specs{"db": f.linked(), "web": f.linked("db")}))
	other := func(clusters specs) api.Request {
		request := file(clusters)
		request.Manifest.Name = "other"
		return request
	}
	f.refused(second(f.Plan(f.ctx, other(specs{"a": f.linked("wbe")}))), api.CodeInvalid, "clusters.a.links.wbe: ", `"web"`)
	f.refused(second(f.Plan(f.ctx, other(specs{"a": f.linked("a")}))), api.CodeInvalid, "clusters.a.links.a: ", "itself")
	f.refused(second(f.Plan(f.ctx, other(specs{"a": f.linked("b"), "b": f.linked("a")}))), api.CodeInvalid, "a -> b -> a")
	f.refused(second(f.Plan(caller.In(f.ctx, "theirs"), other(specs{"a": f.linked("db")}))), api.CodeInvalid, `no cluster "db"`)
	asUser := f.linked()
	asUser.Links["db"] = api.Link{Cluster: "db", User: "ann"}
	f.refused(second(f.Plan(f.ctx, other(specs{"a": asUser}))), api.CodeInvalid, "has no users")

	f.do(other(specs{"a": f.linked("web")}))
	f.refused(second(f.Plan(f.ctx, file(specs{"db": f.linked("a"), "web": f.linked("db")}))), api.CodeInvalid, "clusters.db.links.a: ", "db -> a -> web -> db")
}

func TestLinksBetweenTheManifestsOfOneCommand(t *testing.T) {
	f := newLinkFixture(t)
	consumers := file(specs{"web": f.linked("db")})
	consumers.Manifest.Name, consumers.Beside = "front", map[string]api.Outline{"shop": {"db": nil}}
	id := f.begin(consumers)
	f.awaitWait(id, "db, which does not exist")
	f.do(file(specs{"db": f.linked()}))
	f.ends(id, api.OperationSucceeded)

	drop := file(specs{})
	drop.Beside = map[string]api.Outline{"front": {}}
	id = must(f.Submit(f.ctx, api.Submission{Request: drop, Allow: []string{"data-loss"}})).Operations[0].ID
	f.awaitWait(id, "web links to db")
	if why := must(f.Why(f.ctx, "db")); len(why.Waits) != 1 || !strings.Contains(why.Waits[0].Remedy, "Destroy web") {
		t.Errorf("why says %+v", why)
	}
	f.do(commands(verb(api.VerbDestroy, "web")))
	f.ends(id, api.OperationSucceeded)
}

func TestAConsumerFailsIfItsProducerNeverServes(t *testing.T) {
	f := newLinkFixture(t)
	accepted := must(f.Submit(f.ctx, api.Submission{Request: file(specs{"db": f.spec("crash", "yes"), "web": f.linked("db")})}))
	if cause := f.ends(accepted.Operations[1].ID, api.OperationFailed).Error; !strings.Contains(cause.Remedy, "drover why db") {
		t.Errorf("web failed with %v", cause)
	}
	if machines := must(f.store.Record(f.ctx, "web")).Cluster.State.Machines; len(machines) > 0 {
		t.Errorf("web has the machines %v", machines)
	}
	f.do(file(specs{"db": f.spec(), "web": f.linked("db")}))
}

func TestAConsumerFollowsBeforeAnAddressGoes(t *testing.T) {
	f := newLinkFixture(t)
	f.do(file(specs{"db": f.linked(), "web": f.linked("db"), "idle": f.linked("db")}))
	f.do(commands(verb(api.VerbStop, "idle")))
	scale := commands(api.Command{Verb: api.VerbScale, Cluster: "db", Pool: "main", Count: 3})
	if followers := must(f.Plan(f.ctx, scale)).Clusters[0].Followers; !slices.Contains(followers, "web") {
		t.Errorf("the plan has the followers %v", followers)
	}
	key := f.machine("web", "main-1").bundle.Live["links/db/key"]
	f.do(scale)
	if got := f.given("web"); got != "main-1,main-2,main-3" || !bytes.Equal(key, f.machine("web", "main-1").bundle.Live["links/db/key"]) {
		t.Errorf("after the producer's own operation, web has %q, or another key", got)
	}
	f.do(commands(api.Command{Verb: api.VerbReplace, Cluster: "db", Node: "main-1"}))
	f.inOrder("db step-started start main-4", "web accepted began: follow db", "web ended", "db step-started stop main-1")
	f.do(commands(verb(api.VerbStart, "idle")))
	if got := f.given("idle"); got != "main-2,main-3,main-4" {
		t.Errorf("a consumer that was stopped has %q", got)
	}
}

func TestTheLastAddressStaysUntilTheConsumerHasAnother(t *testing.T) {
	f := newLinkFixture(t)
	db, web := f.linked(), f.linked("db")
	db.Pools, web.Config["keep"] = map[string]api.Pool{"main": {Count: 1}}, "all"
	f.do(file(specs{"db": db, "web": web}))
	id := f.begin(commands(api.Command{Verb: api.VerbReplace, Cluster: "db", Node: "main-1"}))
	f.awaitWait(id, "web still holds the last address that would go, and it is waiting for consent")

	// Neither the end of the process nor a new one lets the address go.
	f.check(f.Close())
	f = f.another()
	must(f.Retry(f.ctx, id, nil))
	f.await(id, func(api.Operation, []api.Event) bool {
		return !must(f.store.Record(f.ctx, "web")).Operation.Interrupted
	})
	if state := f.machine("db", "main-1").process.State; state != model.ProcessRunning {
		t.Fatalf("the last address is %s", state)
	}
	f.do(file(specs{"db": db, "web": web}), "outage")
	f.ends(id, api.OperationSucceeded)
	f.inOrder("web ended", "db step-started stop main-1")
}

func TestAProducerDoesNotWaitForConsentThatItCanDoWithout(t *testing.T) {
	f := newLinkFixture(t)
	web := f.linked("db")
	web.Config["keep"] = "all"
	f.do(file(specs{"db": f.linked(), "web": web}))
	f.do(commands(api.Command{Verb: api.VerbScale, Cluster: "db", Pool: "main", Count: 3}))
	f.inOrder("db note web has not taken the new endpoints", "db ended succeeded")
}

func TestTheOldCAStaysUntilTheConsumerHasTheNew(t *testing.T) {
	f := newLinkFixture(t)
	web := f.linked("db")
	web.Config["keep"] = "all"
	f.do(file(specs{"db": f.linked(), "web": web}))
	f.do(commands(verb(api.VerbRotateCA, "db")))
	id := f.begin(commands(verb(api.VerbFinishRotation, "db")))
	f.awaitWait(id, "web still holds the CA")
	if signer := must(f.store.Record(f.ctx, "db")).Cluster.State.Trust.Signer; signer.Generation != 1 {
		t.Fatalf("db has moved on to %v", signer)
	}
	follow := must(f.Operations(f.ctx, "web"))[0]
	must(f.Retry(f.ctx, follow.ID, []string{"outage"}))
	f.ends(follow.ID, api.OperationSucceeded)
	f.ends(id, api.OperationSucceeded)

	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(f.machine("db", "main-1").bundle.Files["ca.crt"])
	cert := must(pki.ParseCertificates(f.machine("web", "main-1").bundle.Live["links/db/cert"]))[0]
	f.check(second(cert.Verify(x509.VerifyOptions{Roots: roots, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})))
}

func TestAConsumerGetsItsOwnUserSealed(t *testing.T) {
	f := newLinkFixture(t)
	f.refused(second(f.Plan(f.ctx, file(specs{"db": f.withUsers("ann", "x"), "web": f.linked("db")}))), api.CodeInvalid, `as the user "web"`)
	for _, password := range []string{"first-secret", "second-secret"} {
		request := file(specs{"db": f.withUsers("web", password), "web": f.linked("db")})
		plan := must(f.Plan(f.ctx, request))
		f.do(request)
		if env := string(f.machine("web", "main-1").bundle.Live["links/db/env"]); !strings.Contains(env, "TOY_LOGIN='web:"+password+"'") {
			t.Errorf("web has the settings %s", env)
		}
		record := must(f.store.Record(f.ctx, "web"))
		redactor := must(f.ring(record.Cluster).Redactor(f.ctx, viewOf(record)))
		if seen := fmt.Sprint(plan, record.Cluster.Target, f.story(), redactor.Text("a log with "+password)); strings.Contains(seen, password) {
			t.Errorf("the password shows in %s", seen)
		}
	}
	edit := api.Command{Verb: api.VerbEdit, Cluster: "db", Patch: `{"config": {"users": "ann"}}`}
	f.refused(second(f.Plan(f.ctx, commands(edit))), api.CodeInvalid, `as the user "web"`)
}

func TestLinkedClustersAreKeptRecoveredAndPurgedInOrder(t *testing.T) {
	f := newLinkFixture(t)
	f.do(file(specs{"db": f.linked(), "web": f.linked("db")}))
	keep := func(name string) api.Command { return api.Command{Verb: api.VerbDestroy, Cluster: name, Keep: "1d"} }
	f.refused(second(f.Plan(f.ctx, commands(keep("db")))), api.CodeInvalid, "consumers: web")
	f.do(commands(keep("db"), keep("web")))
	f.inOrder("web ended", "db step-started stop main-1")
	f.refused(second(f.Plan(f.ctx, commands(verb(api.VerbPurge, "db")))), api.CodeInvalid, "consumers: web")
	f.refused(second(f.Plan(f.ctx, commands(verb(api.VerbRecover, "web")))), api.CodeInvalid, "drover recover db")
	f.do(commands(verb(api.VerbRecover, "db")))
	f.do(commands(verb(api.VerbRecover, "web")))
	if got := f.given("web"); got != "main-1,main-2" {
		t.Errorf("web has %q", got)
	}
	f.do(commands(keep("web")))
	f.do(commands(keep("db")))
	f.do(commands(verb(api.VerbPurge, "db"), verb(api.VerbPurge, "web")))
	if left := must(f.store.Links(f.ctx)); len(left) > 0 || len(f.yard.machines) > 0 {
		t.Errorf("the links %v and %d machines are left", left, len(f.yard.machines))
	}
}
