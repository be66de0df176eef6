package engine

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/pki"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/testenv"
)

const (
	platform   = runtime.GOOS + "/" + runtime.GOARCH
	toyProgram = "#!/bin/sh\necho toy 1.2.3\n"
	// giveUp only keeps a broken test from hanging.
	giveUp = time.Minute
)

// accept returns a connection to the member, which greets a client that its files trust.
func (m *toyMachine) accept() net.Conn {
	near, far := net.Pipe()
	pair, _ := tls.X509KeyPair(m.bundle.Live["toy.crt"], m.bundle.Live["toy.key"])
	config := &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: x509.NewCertPool()}
	config.ClientCAs.AppendCertsFromPEM(m.bundle.Files["ca.crt"])
	go func() {
		defer far.Close()
		// A pipe has no buffer, so two sides that both object would wait for each other.
		_ = far.SetDeadline(time.Now().Add(5 * time.Second))
		_, _ = tls.Server(far, config).Write([]byte("!"))
	}()
	return near
}

// A fixture is an engine on a real home, with toy machines.
type fixture struct {
	*Engine
	t       *testing.T
	ctx     context.Context
	yard    *yard
	options Options
	program string
}

func newFixture(t *testing.T, adjust ...func(*Options)) *fixture {
	t.Parallel()
	dir := t.TempDir()
	f := &fixture{t: t, yard: &yard{machines: map[string]*toyMachine{}}, program: filepath.Join(dir, "toy")}
	f.check(os.WriteFile(f.program, []byte(toyProgram), 0o755))
	f.options = Options{
		Home: filepath.Join(dir, "home"), Cache: filepath.Join(dir, "cache"), Database: testenv.Database(t),
		Drivers:   map[string]driver.Driver{"toy": toy{}, "plain": plainToy{toy{}}},
		Providers: map[string]provider.Provider{api.LocalProvider: f.yard},
	}
	for _, change := range adjust {
		change(&f.options)
	}
	// Starting PostgreSQL does not count.
	ctx, cancel := context.WithTimeout(t.Context(), giveUp)
	t.Cleanup(cancel)
	f.ctx = ctx
	t.Cleanup(func() {
		if f.yard.open != 0 {
			t.Errorf("%d connections were left open", f.yard.open)
		}
	})
	return f.another()
}

// another opens the same home again, as a second process would.
func (f *fixture) another() *fixture {
	other := *f
	var err error
	other.Engine, err = Open(f.ctx, f.options)
	f.check(err)
	f.t.Cleanup(func() { _ = other.Close() })
	return &other
}

func (f *fixture) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// refused checks an error's code, and that it says each of the words.
func (f *fixture) refused(err error, code api.Code, words ...string) {
	f.t.Helper()
	if !api.HasCode(err, code) {
		f.t.Fatalf("want an error of code %s, got %#v", code, err)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			f.t.Errorf("the error lacks %q: %v", word, err)
		}
	}
}

func second[T any](_ T, err error) error { return err }

// spec returns a toy cluster's, with settings given as name and value in turn.
func (f *fixture) spec(config ...string) api.Spec {
	spec := api.Spec{
		Kind: "toy", Version: "1.2.3", Source: &api.Source{Kind: api.SourcePath, Path: f.program},
		Update: api.Update{Settle: "0s"}, Config: map[string]string{},
	}
	for i := 0; i < len(config); i += 2 {
		spec.Config[config[i]] = config[i+1]
	}
	return spec
}

type specs = map[string]api.Spec

func file(clusters specs) api.Request {
	return api.Request{Manifest: &api.Manifest{APIVersion: api.Version, Name: "shop", Clusters: clusters}}
}

func commands(list ...api.Command) api.Request { return api.Request{Commands: list} }

// begin submits a request, and returns the ID of its first operation.
func (f *fixture) begin(request api.Request) string {
	f.t.Helper()
	accepted, err := f.Submit(f.ctx, api.Submission{Request: request})
	f.check(err)
	if len(accepted.Operations) == 0 {
		f.t.Fatalf("nothing began: %+v", accepted.Plan)
	}
	return accepted.Operations[0].ID
}

// do carries out a request, and expects it to succeed.
func (f *fixture) do(request api.Request, allow ...string) {
	f.t.Helper()
	accepted, err := f.Submit(f.ctx, api.Submission{Request: request, Allow: allow})
	f.check(err)
	for _, operation := range accepted.Operations {
		f.ends(operation.ID, api.OperationSucceeded)
	}
}

// await follows an operation's events until it meets the condition.
func (f *fixture) await(id string, met func(api.Operation, []api.Event) bool) api.Operation {
	f.t.Helper()
	var story []api.Event
	query := api.EventQuery{Operations: []string{id}, Wait: 200 * time.Millisecond}
	for {
		operation, err := f.Operation(f.ctx, id)
		events, eventsErr := f.Events(f.ctx, query)
		if err = errors.Join(err, eventsErr); err != nil {
			f.t.Fatalf("%v; the operation's story: %+v", err, story)
		}
		if story = append(story, events...); met(operation, story) {
			return operation
		}
		if len(events) > 0 {
			query.After = events[len(events)-1].ID
		}
	}
}

func (f *fixture) ends(id string, state api.OperationState) api.Operation {
	f.t.Helper()
	operation := f.await(id, func(o api.Operation, _ []api.Event) bool { return o.State.Ended() || o.State == api.OperationPaused })
	if operation.State != state {
		f.t.Fatalf("%s is %s, not %s: %v", operation.Cause, operation.State, state, operation.Error)
	}
	return operation
}

// stall begins a change to the cluster a that must wait, since its machines do not answer.
func (f *fixture) stall() string {
	f.t.Helper()
	f.yard.with(func() { f.yard.down = true })
	id := f.begin(file(specs{"a": f.spec("colour", "stalled")}))
	f.await(id, func(o api.Operation, _ []api.Event) bool { return o.State == api.OperationWaiting })
	return id
}

func (f *fixture) unstall() { f.yard.with(func() { f.yard.down = false }) }

// machine returns a copy of a node's.
func (f *fixture) machine(cluster, node string) (machine toyMachine) {
	f.editMachine(cluster, node, func(m *toyMachine) { machine = *m })
	return machine
}

func (f *fixture) editMachine(cluster, node string, edit func(*toyMachine)) {
	id := must(f.store.Record(f.ctx, cluster)).Cluster.State.Machines[node].ID
	f.yard.with(func() { edit(f.yard.machines[id]) })
}

// newCA returns a CA's certificate and key.
func newCA() (cert, key []byte) {
	ca := must(pki.NewCA("own", time.Now(), rand.Reader))
	return ca.CertPEM(), must(ca.KeyPEM())
}

// middle returns a line of a PEM block that is in no other.
func middle(pem []byte) string { return strings.Split(string(pem), "\n")[2] }
