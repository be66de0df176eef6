package engine

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/artifact"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/store"
)

// A fullToy has all that is optional. Its one user is ann, whose password it blurts out.
type fullToy struct {
	toy
	mu sync.Mutex
	// rests counts the times that it came to rest, unless refusal is set.
	rests   int
	refusal error
}

func annsPassword() driver.Password { return driver.Password{Name: "users/ann"} }

func (t *fullToy) Packages() []artifact.Package {
	tool := t.toy.Packages()[0]
	tool.Name, tool.Program, tool.ShipsWith = "toyutl", "toyutl", "toy"
	return append(t.toy.Packages(), tool)
}

func (t *fullToy) Open(network driver.Network) driver.Session {
	return fullSession{toySession{network}, t}
}

func (*fullToy) Identify(_ *model.View, user string) (driver.Identity, error) {
	if user != "ann" {
		return driver.Identity{}, api.Errorf(api.CodeNotFound, "there is no user %q", user)
	}
	return driver.Identity{CommonName: "ann", Password: annsPassword()}, nil
}

func (t *fullToy) Access(view *model.View, credentials driver.Credentials) (api.Access, []string) {
	access, nodes := t.toy.Access(view, credentials)
	access.Variables = map[string]string{"USER": credentials.User, "PASSWORD": credentials.Password}
	return access, nodes
}

func (*fullToy) Settings(view *model.View) map[string]string {
	return map[string]string{"main-1": view.Target.Spec.Config["colour"] + " at " + view.State.Machines["main-1"].Location.Address}
}

func (t *fullToy) refuse(err error) (rests int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.refusal = err
	return t.rests
}

type fullSession struct {
	toySession
	toy *fullToy
}

func (s fullSession) Observe(ctx context.Context, view *model.View) error {
	password, err := s.network.(driver.Passwords).Password(ctx, annsPassword())
	if err != nil {
		return err
	}
	view.Facts.Values["throttle"] = fmt.Sprint(view.Target.Throttle)
	view.Facts.Warnings = []string{"ann has " + password}
	return s.toySession.Observe(ctx, view)
}

func (fullSession) Report(_ context.Context, view *model.View, status *api.Status) {
	status.Labels = view.Facts.Values
}

func (s fullSession) Rest(context.Context, *model.View) error {
	s.toy.mu.Lock()
	defer s.toy.mu.Unlock()
	if s.toy.refusal == nil {
		s.toy.rests++
	}
	return s.toy.refusal
}

func newFullFixture(t *testing.T) (*fixture, *fullToy) {
	full := &fullToy{}
	f := newFixture(t, func(options *Options) { options.Drivers["toy"] = full })
	f.do(file(specs{"a": f.spec("colour", "red", "one-file", "yes")}))
	return f, full
}

func TestAUserGetsTheirOwnCredentials(t *testing.T) {
	f, _ := newFullFixture(t)
	access := must(f.Access(f.ctx, "a", "ann"))
	password := access.Variables["PASSWORD"]
	if name := must(tls.X509KeyPair(access.Files["cert"], access.Files["key"])).Leaf.Subject.CommonName; name != "ann" || len(password) < 20 {
		t.Errorf("ann is %q, with the password %q", name, password)
	}
	if again := must(f.another().Access(f.ctx, "a", "ann")).Variables["PASSWORD"]; again != password {
		t.Errorf("the password changed to %q", again)
	}
	f.refused(second(f.Access(f.ctx, "a", "bob")), api.CodeNotFound, `no user "bob"`)
	if warnings := must(f.Status(f.ctx, "a")).Warnings; !slices.Contains(warnings, "ann has [redacted]") {
		t.Errorf("the warnings are %q", warnings)
	}
	if handed := must(f.Export(f.ctx, "shop", true)).Handover["a/passwords/users%2Fann.txt"]; string(handed) != password {
		t.Errorf("the handover has %q", handed)
	}
	for _, name := range must(filepath.Glob(filepath.Join(f.options.Home, "*"))) {
		if data, _ := os.ReadFile(name); bytes.Contains(data, []byte(password)) {
			t.Errorf("%s holds the password", name)
		}
	}
}

func TestAKeyAndItsCertificateCanShareAFile(t *testing.T) {
	f, _ := newFullFixture(t)
	both := f.machine("a", "main-1").bundle.Files["toy.pem"]
	if _, err := tls.X509KeyPair(both, both); err != nil || !bytes.HasPrefix(both, []byte("-----BEGIN PRIVATE KEY-----")) {
		t.Errorf("the file is no PKCS #8 key and then its certificate: %v", err)
	}
}

func TestRevisionsKeepSettingsAndStatusHasTheDriversPart(t *testing.T) {
	f, _ := newFullFixture(t)
	request := file(specs{"a": f.spec("colour", "blue")})
	request.Throttle = 4096
	f.do(request)
	history := must(f.History(f.ctx, "a"))
	if now, then := history[0].Settings["main-1"], history[1].Settings["main-1"]; now != "blue at 192.0.2.1" || then != "red at 192.0.2.1" {
		t.Errorf("the settings were %q and are %q", then, now)
	}
	if reported := must(f.Status(f.ctx, "a")).Labels["throttle"]; reported != "4096" {
		t.Errorf("the driver reported the throttle %q", reported)
	}
	request.Throttle = -1
	f.refused(second(f.Plan(f.ctx, request)), api.CodeInvalid, "throttle")
}

func TestAClusterRestsBeforeItsOperationPausesOrFails(t *testing.T) {
	f, full := newFullFixture(t)
	broken := f.spec("crash", "yes")
	id := f.begin(file(specs{"a": broken}))
	f.ends(id, api.OperationFailed)
	if rests := full.refuse(api.Errorf(api.CodeFailed, "no quorum")); rests != 1 {
		t.Errorf("after a success and a failure it has rested %d times", rests)
	}
	broken.Update.OnFailure = api.OnFailurePause
	id = f.begin(file(specs{"a": broken}))
	f.ends(id, api.OperationPaused)
	events := must(f.Events(f.ctx, api.EventQuery{Operations: []string{id}}))
	if note := events[len(events)-2].Message; !strings.Contains(note, "may still be going on: no quorum") {
		t.Errorf("before the pause came %q", note)
	}
}

func TestCancelFencesAndRestsAnOperationWithoutAnOwner(t *testing.T) {
	f, full := newFullFixture(t)
	before := f.machine("a", "main-1").epoch
	id := must(f.Submit(f.ctx, api.Submission{Request: file(specs{"a": f.spec("colour", "blue")}), Detach: true})).Operations[0].ID
	full.refuse(api.Errorf(api.CodeFailed, "no quorum"))
	f.refused(second(f.Cancel(f.ctx, id)), api.CodeFailed, "is canceled, but", "no quorum", "operation cancel "+id)
	full.refuse(nil)
	must(f.Cancel(f.ctx, id))
	if rests, epoch := full.refuse(nil), f.machine("a", "main-1").epoch; rests != 1 || epoch <= before {
		t.Errorf("it rested %d times, and the epoch went from %d to %d", rests, before, epoch)
	}

	// The same again must leave a later operation alone.
	later := f.stall()
	must(f.Cancel(f.ctx, id))
	f.unstall()
	f.ends(later, api.OperationSucceeded)
	if rests := full.refuse(nil); rests != 1 {
		t.Errorf("it rested %d times", rests)
	}
}

func TestAClusterRestsAfterItsOperationCrashedTooOften(t *testing.T) {
	f, full := newFullFixture(t)
	id := f.stall()
	f.check(f.Close())
	f = f.another()
	record := must(f.store.Record(f.ctx, "a"))
	f.check(f.store.Update(f.ctx, func(tx *store.Tx) error {
		record, events := f.failCrashed(record, api.Errorf(api.CodeFailed, "it died"), f.now())
		return tx.Save(f.ctx, record, events)
	}))
	f.ends(id, api.OperationFailed)
	f.check(f.Close())
	if rests := full.refuse(nil); rests != 1 {
		t.Errorf("it rested %d times", rests)
	}
}

func TestFetchTakesTheToolsThatShipWithTheSoftware(t *testing.T) {
	f, _ := newFullFixture(t)
	manifest := *file(specs{"a": f.spec()}).Manifest
	if alone := must(f.FetchArtifacts(f.ctx, manifest)); len(alone) != 1 {
		t.Errorf("a path without the tool gave %+v", alone)
	}
	f.check(os.WriteFile(f.program+"utl", []byte(toyProgram), 0o755))
	if both := must(f.FetchArtifacts(f.ctx, manifest)); len(both) != 2 || both[1].Package != "toyutl" {
		t.Errorf("a path with the tool gave %+v", both)
	}
}

func TestAKindWithoutUsersOrBackupsSaysSo(t *testing.T) {
	f := newFixture(t)
	spec := f.spec()
	spec.Kind = "plain"
	f.do(file(specs{"a": spec}))
	f.refused(second(f.Access(f.ctx, "a", "ann")), api.CodeInvalid, "no users for plain")
	f.refused(second(f.Plan(f.ctx, commands(api.Command{Verb: api.VerbRestore, Cluster: "a", Backup: "b"}))), api.CodeInvalid, "does not back up plain")
}
