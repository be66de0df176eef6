package server

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/access"
	"github.com/drover/drover/internal/caller"
)

// A witness writes a request's audit entry before its answer leaves. It also puts the true cause
// in place of the failure of a handler whose token ended, or whose body was cut off.
type witness struct {
	http.ResponseWriter
	ctx   context.Context
	gate  *access.Gate
	entry api.AuditEntry
	// reads is set if the route changes nothing and gives no credential.
	reads bool
	// overrun is the limit that the body has passed, if it has.
	overrun atomic.Int64
	// begun is set once the status is known, and replaced if the handler's answer is being dropped.
	begun, replaced bool
}

type witnessKey struct{}

func newWitness(ctx context.Context, gate *access.Gate, to http.ResponseWriter, r *http.Request, e endpoint) *witness {
	w := &witness{ResponseWriter: to, gate: gate, reads: e.role == api.RoleViewer || e.method == http.MethodGet && (e.wide || e.role == api.RoleAdmin)}
	w.ctx = context.WithValue(ctx, witnessKey{}, w)
	w.entry = api.AuditEntry{Project: r.PathValue("project"), Action: e.id, Target: strings.TrimPrefix(r.URL.Path, "/v1/")}
	if w.entry.Project != "" {
		w.entry.Target = strings.TrimPrefix(strings.TrimPrefix(w.entry.Target, "projects/"+w.entry.Project), "/")
	}
	return w
}

// note adds to the request's audit entry what its path does not show.
func note(ctx context.Context, detail string) {
	if w, ok := ctx.Value(witnessKey{}).(*witness); ok {
		w.entry.Detail = detail
	}
}

func (w *witness) WriteHeader(status int) {
	if w.begun || status < http.StatusOK {
		return
	}
	w.begun = true
	var instead *problem
	if cause := context.Cause(w.ctx); status >= http.StatusBadRequest && api.HasCode(cause, api.CodeUnauthenticated) {
		instead = problemOf(cause)
	} else if limit := w.overrun.Load(); status >= http.StatusBadRequest && limit > 0 {
		instead = tooLarge(limit)
	}
	if instead != nil {
		status = instead.Status
	}
	// What hands something out, such as credentials, does not do so unrecorded. A change has been
	// made by now, and its caller must hear of it.
	if err := w.record(status); err != nil && status == http.StatusOK {
		instead = problemOf(err)
	}
	if w.replaced = instead != nil; w.replaced {
		w.Header().Del("Content-Length")
		writeProblem(w.ResponseWriter, instead)
		return
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *witness) record(status int) error {
	switch {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		w.entry.Outcome, w.entry.Status = api.OutcomeRefused, status
	case w.reads:
		return nil
	case status >= http.StatusBadRequest:
		w.entry.Outcome, w.entry.Status = api.OutcomeFailed, status
	case caller.Audited(w.ctx):
		return nil
	}
	w.entry.Outcome = cmp.Or(w.entry.Outcome, api.OutcomeDone)
	who := caller.Of(w.ctx)
	if !w.gate.IsLocal() {
		who.Role = caller.Identity(w.ctx).RoleIn(w.entry.Project)
	}
	return w.gate.Record(caller.As(w.ctx, who), w.entry)
}

// finish covers a handler that wrote nothing, as when it took the connection over or panicked.
func (w *witness) finish() {
	if !w.begun {
		_ = w.record(http.StatusOK) // It logs its failure.
	}
}

func (w *witness) Write(data []byte) (int, error) {
	if w.WriteHeader(http.StatusOK); w.replaced {
		return len(data), nil
	}
	return w.ResponseWriter.Write(data)
}

// FlushError is what an http.ResponseController calls.
func (w *witness) FlushError() error {
	w.WriteHeader(http.StatusOK)
	return http.NewResponseController(w.ResponseWriter).Flush()
}

func (w *witness) Flush() { _ = w.FlushError() }

func (w *witness) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// limit cuts off a body that did not declare its length.
func (w *witness) limit(r *http.Request, most int64) {
	if r.Body != nil && r.Body != http.NoBody {
		r.Body = limitedBody{http.MaxBytesReader(w.ResponseWriter, r.Body, most), w}
	}
}

type limitedBody struct {
	io.ReadCloser
	witness *witness
}

func (b limitedBody) Read(buffer []byte) (int, error) {
	n, err := b.ReadCloser.Read(buffer)
	if over, is := errors.AsType[*http.MaxBytesError](err); is {
		b.witness.overrun.Store(over.Limit)
	}
	return n, err
}
