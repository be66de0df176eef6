package apitest

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/daemon"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/sim/farm"
	"github.com/drover/drover/internal/testenv"
)

// A rig is a server with an admin's client.
type rig struct {
	*api.Client
	t        testing.TB
	ctx      context.Context
	daemon   *daemon.Daemon
	options  daemon.Options
	machines *machines
	token    string
	log      *text
}

// A text is a buffer for several goroutines.
type text struct {
	mu  sync.Mutex
	all strings.Builder
}

func (b *text) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.all.Write(p)
}

func (b *text) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.all.String()
}

// machines is a farm that can be made to fail, and has shells.
type machines struct {
	*farm.Farm
	// Each fault that is set is called before a machine is made, checked for a pool, or deleted.
	ensure, check, remove atomic.Pointer[func() error]
}

func trip(fault *atomic.Pointer[func() error]) error {
	if f := fault.Load(); f != nil {
		return (*f)()
	}
	return nil
}

func failWith(err error) *func() error {
	fault := func() error { return err }
	return &fault
}

func (m *machines) Ensure(ctx context.Context, wanted model.Machine) (model.Location, error) {
	if err := trip(&m.ensure); err != nil {
		return model.Location{}, err
	}
	return m.Farm.Ensure(ctx, wanted)
}

func (m *machines) Check(ctx context.Context, config api.Provider, pool api.Pool) (string, error) {
	if err := trip(&m.check); err != nil {
		return "", err
	}
	return m.Farm.Check(ctx, config, pool)
}

func (m *machines) Delete(ctx context.Context, wanted model.Machine, claim host.Claim) error {
	if err := trip(&m.remove); err != nil {
		return err
	}
	return m.Farm.Delete(ctx, wanted, claim)
}

// Shell has the commands cat, which copies its input, and false.
func (*machines) Shell(_ context.Context, machine model.Machine, session provider.Session) (int, error) {
	if session.Command[0] == "false" {
		return 1, nil
	}
	_, copied := io.Copy(session.Stdout, session.Stdin)
	_, said := io.WriteString(session.Stderr, "on "+machine.Node.Name)
	return 0, errors.Join(copied, said)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t testing.TB) *rig {
	t.Helper()
	r := &rig{t: t, ctx: t.Context(), machines: &machines{Farm: farm.New()}, log: new(text)}
	r.options = daemon.Options{Logger: slog.New(slog.NewJSONHandler(r.log, &slog.HandlerOptions{Level: slog.LevelWarn})), Engine: engine.Options{
		Home: t.TempDir(), Cache: t.TempDir(), Database: testenv.Database(t),
		Drivers: r.machines.Drivers(), Providers: map[string]provider.Provider{api.LocalProvider: r.machines, api.SSHProvider: r.machines},
	}}
	r.options.Settings.Access.Rate, r.options.Settings.Monitor.Interval = 1_000_000, 24*time.Hour
	r.daemon = r.replica()
	r.token = r.issue(api.TokenRequest{Name: "root", Role: api.RoleAdmin})
	r.Client = api.NewClient(r.daemon.URL, nil).WithToken(r.token)
	return r
}

func (r *rig) replica() *daemon.Daemon {
	r.t.Helper()
	d, err := daemon.Start(r.ctx, r.options)
	must(r.t, err)
	r.t.Cleanup(func() { must(r.t, d.Close()) })
	return d
}

// restart does something while the server is away.
func (r *rig) restart(meanwhile func()) {
	r.t.Helper()
	must(r.t, r.daemon.Close())
	meanwhile()
	r.options.Settings.Listen = strings.TrimPrefix(r.daemon.URL, "http://")
	r.daemon = r.replica()
	http.DefaultClient.CloseIdleConnections()
}

func (r *rig) issue(request api.TokenRequest) string {
	r.t.Helper()
	issued, err := r.daemon.Parts.Access.CreateToken(r.ctx, request)
	must(r.t, err)
	return issued.Secret
}

// ends waits for a change's operations, which must come to the state, and returns the last.
func (r *rig) ends(want api.OperationState) func(api.Receipt, error) api.Operation {
	return func(receipt api.Receipt, err error) (last api.Operation) {
		r.t.Helper()
		must(r.t, err)
		if len(receipt.Operations) == 0 {
			r.t.Fatalf("no operation began: %+v", receipt.Plan)
		}
		for _, operation := range receipt.Operations {
			if last, err = r.Wait(r.ctx, operation.ID); last.State != want || (err == nil) != (want == api.OperationSucceeded) {
				r.t.Fatalf("%s of %s is %s, want %s: %v", operation.Cause, operation.Cluster, last.State, want, err)
			}
		}
		return last
	}
}

func (r *rig) done(receipt api.Receipt, err error) api.Operation {
	r.t.Helper()
	return r.ends(api.OperationSucceeded)(receipt, err)
}

// refused requires an error with a code.
func (r *rig) refused(code api.Code) func(api.Receipt, error) *api.Error {
	return func(_ api.Receipt, err error) *api.Error {
		r.t.Helper()
		if !api.HasCode(err, code) {
			r.t.Fatalf("got %v, want an error of code %s", err, code)
		}
		return api.AsError(err)
	}
}

func (r *rig) status(name string) api.Status {
	r.t.Helper()
	status, err := r.Status(r.ctx, name)
	must(r.t, err)
	return status
}

// open sends a request below the first project. Headers alternate names and values.
func (r *rig) open(method, path, body string, headers ...string) *http.Response {
	r.t.Helper()
	request, err := http.NewRequestWithContext(r.ctx, method, r.daemon.URL+"/v1/projects/default"+path, strings.NewReader(body))
	must(r.t, err)
	request.Header.Set("Authorization", "Bearer "+r.token)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	must(r.t, err)
	return response
}

// call is open for an answer that must have the status.
func (r *rig) call(status int, method, path, body string, headers ...string) (http.Header, string) {
	r.t.Helper()
	response := r.open(method, path, body, headers...)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	must(r.t, err)
	if response.StatusCode != status {
		r.t.Fatalf("%s %s: %d, want %d: %s", method, path, response.StatusCode, status, answer)
	}
	return response.Header, string(answer)
}

func cluster(name string, nodes int) api.Cluster {
	return api.Cluster{Name: name, Spec: farm.Spec(nodes)}
}

func plainly() api.ChangeOptions { return api.ChangeOptions{} }

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is missing from: %s", part, text)
		}
	}
}
