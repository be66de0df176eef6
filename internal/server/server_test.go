package server

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/drover/drover/api"
)

// eachTransport runs a test in-process and over a real connection.
func eachTransport(t *testing.T, test func(*testing.T, *recorder, *api.Client)) {
	t.Run("in-process", func(t *testing.T) {
		service := &recorder{}
		test(t, service, api.NewClient("http://drover", &http.Client{Transport: InProcess(New(service))}))
	})
	t.Run("socket", func(t *testing.T) {
		service := &recorder{}
		server := httptest.NewServer(New(service))
		defer server.Close()
		test(t, service, api.NewClient(server.URL+"/", server.Client()))
	})
}

// A roundTrip is a method's arguments and the answer that must come back.
type roundTrip struct {
	arguments []any
	answer    any
}

func roundTrips() map[string]roundTrip {
	when := time.Date(2026, 3, 4, 5, 6, 7, 0, time.UTC)
	manifest := api.Manifest{APIVersion: api.Version, Name: "shop", Clusters: map[string]api.Spec{
		"a": {Kind: "etcd", Version: "3.6", Source: &api.Source{Kind: api.SourceRegistry}, Config: map[string]string{"x": "0755"},
			TLS: &api.TLS{Trust: []*api.Secret{{File: "/ca.crt", Value: []byte{0, 255}}}}},
		"b": {Source: &api.Source{Kind: api.SourceURL, URL: "https://example.com/e.tgz", SHA256: "00"}},
		"c": {Source: &api.Source{Kind: api.SourcePath, Path: "/opt/etcd"}, Pools: map[string]api.Pool{"main": {}}},
	}}
	request := api.Request{Manifest: &manifest, Overwrite: true, Commands: []api.Command{{Verb: api.VerbScale, Cluster: "a", Count: 5}}}
	plan := api.Plan{Clusters: []api.ClusterPlan{{Name: "a", Risks: []api.Risk{api.RiskOutage}, Steps: []api.Step{}}}}
	operation := api.Operation{ID: "op-1", Created: when, Error: &api.Error{Code: api.CodeFailed, Log: "panic"}}
	backup := api.Backup{ID: "b-1", Created: when, Bytes: 1 << 40}
	artifacts := []api.Artifact{{Package: "etcd"}}
	return map[string]roundTrip{
		"Plan": {[]any{request}, plan},
		"Submit": {[]any{api.Submission{Request: request, Allow: []string{"outage:a"}, Revisions: map[string]int{"a": 0},
			Removes: map[string][]string{"a": {}}, Detach: true}}, api.Accepted{Plan: plan, Operations: []api.Operation{operation}}},
		"Operations": {[]any{"a b&c"}, []api.Operation{operation}},
		"Operation":  {[]any{"op/1?"}, operation},
		"Cancel":     {[]any{"op-1"}, operation},
		"Retry":      {[]any{"op-1", []string{"outage"}}, operation},
		"Events": {[]any{api.EventQuery{Cluster: "a", Operations: []string{"x", "y"}, After: 1 << 40, Limit: 3, Latest: true, Wait: 1500 * time.Millisecond}},
			[]api.Event{{ID: 7, Time: when}}},
		"Clusters":       {nil, []api.Status{{Name: "a"}}},
		"Names":          {nil, map[string][]string{"a": {"main-1"}}},
		"Status":         {[]any{".."}, api.Status{Name: "a", CertificatesExpire: when}},
		"Why":            {[]any{"a"}, api.Why{Summary: "ready"}},
		"Access":         {[]any{"a", "billing & co"}, api.Access{Files: map[string][]byte{"key": {1, 2}}}},
		"Logs":           {[]any{api.LogQuery{Cluster: "a", Node: "main-1", Member: "etcd", Lines: 9, Follow: true}}, "one\ntwo\n"},
		"History":        {[]any{"a"}, []api.Revision{{Number: 2, Spec: manifest.Clusters["a"]}}},
		"Export":         {[]any{"shop", true}, api.Export{Manifest: manifest, Handover: map[string][]byte{"a/ca.key": {3}}}},
		"CreateBackup":   {[]any{"a"}, backup},
		"Backups":        {[]any{"a"}, []api.Backup{backup}},
		"ImportBackup":   {[]any{"a", upload(strings.Repeat("\x00\xff", 1<<20))}, backup},
		"DeleteBackup":   {[]any{"b-1"}, nil},
		"Artifacts":      {nil, artifacts},
		"FetchArtifacts": {[]any{manifest}, artifacts},
	}
}

// invoke calls the client's method by name, and reads a stream that it answers with.
func invoke(t *testing.T, client *api.Client, method string, arguments []any) (any, error) {
	in := []reflect.Value{reflect.ValueOf(t.Context())}
	for _, argument := range arguments {
		if data, ok := argument.(upload); ok {
			argument = strings.NewReader(string(data))
		}
		in = append(in, reflect.ValueOf(argument))
	}
	out := reflect.ValueOf(client).MethodByName(method).Call(in)
	if err, _ := out[len(out)-1].Interface().(error); err != nil || len(out) == 1 {
		return nil, err
	}
	if stream, ok := out[0].Interface().(io.ReadCloser); ok {
		defer stream.Close()
		data, err := io.ReadAll(stream)
		return string(data), err
	}
	return out[0].Interface(), nil
}

func TestEveryMethodRoundTrips(t *testing.T) {
	eachTransport(t, func(t *testing.T, service *recorder, client *api.Client) {
		trips := roundTrips()
		for method := range reflect.TypeFor[api.Service]().Methods() {
			trip, ok := trips[method.Name]
			if !ok {
				t.Fatalf("%s has no round trip", method.Name)
			}
			*service = recorder{answer: trip.answer}
			answer, err := invoke(t, client, method.Name, trip.arguments)
			if err != nil {
				t.Fatalf("%s: %v", method.Name, err)
			}
			if service.method != method.Name || !reflect.DeepEqual(service.arguments, trip.arguments) {
				t.Errorf("%s arrived as %s%+.200v", method.Name, service.method, service.arguments)
			}
			if !reflect.DeepEqual(answer, trip.answer) {
				t.Errorf("%s answered %+v, want %+v", method.Name, answer, trip.answer)
			}
		}
	})
}

func TestErrorsArriveWhole(t *testing.T) {
	codes := []api.Code{api.CodeInvalid, api.CodeNotFound, api.CodeConsent, api.CodeStale, api.CodeUnavailable, api.CodeFailed, api.CodeInternal}
	eachTransport(t, func(t *testing.T, service *recorder, client *api.Client) {
		for method, trip := range roundTrips() {
			for _, code := range codes {
				want := &api.Error{Code: code, Message: "cause", Remedy: "way out", Log: "a\nb", Problems: []api.Problem{{Path: "p", Message: "m", Warning: true}}}
				*service = recorder{err: want}
				if _, err := invoke(t, client, method, trip.arguments); !reflect.DeepEqual(err, want) {
					t.Errorf("%s gave %#v, want %#v", method, err, want)
				}
			}
		}
	})
}

func TestPanicBecomesAnInternalError(t *testing.T) {
	eachTransport(t, func(t *testing.T, service *recorder, client *api.Client) {
		service.during = func(context.Context) { panic("boom") }
		if _, err := client.Status(t.Context(), "a"); !api.HasCode(err, api.CodeInternal) || !strings.Contains(err.Error(), "boom") {
			t.Errorf("got %v", err)
		}
	})
}

func TestCancelingEndsTheCallOnBothSides(t *testing.T) {
	eachTransport(t, func(t *testing.T, service *recorder, client *api.Client) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		ended := make(chan struct{})
		service.during = func(served context.Context) {
			cancel()
			<-served.Done()
			close(ended)
		}
		if _, err := client.Events(ctx, api.EventQuery{Wait: time.Hour}); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
		<-ended
	})
}

func TestLogsStreamUntilTheReaderCloses(t *testing.T) {
	eachTransport(t, func(t *testing.T, service *recorder, client *api.Client) {
		reader, writer := io.Pipe()
		service.answer = reader
		log, err := client.Logs(t.Context(), api.LogQuery{Cluster: "a", Node: "n", Follow: true})
		if err != nil {
			t.Fatal(err)
		}
		go func() { _, _ = io.WriteString(writer, "first\n") }()
		if line, err := bufio.NewReader(log).ReadString('\n'); line != "first\n" {
			t.Fatalf("got %q, %v", line, err)
		}
		log.Close()
		// Writes go through until the server has closed its end.
		for err == nil {
			_, err = io.WriteString(writer, "more\n")
		}
	})
}

func TestBrokenLogSaysWhy(t *testing.T) {
	eachTransport(t, func(t *testing.T, service *recorder, client *api.Client) {
		want := api.Errorf(api.CodeUnavailable, "main-1 went\naway")
		service.answer = io.NopCloser(io.MultiReader(strings.NewReader("last\n"), iotest.ErrReader(want)))
		text, err := invoke(t, client, "Logs", []any{api.LogQuery{Cluster: "a", Node: "n"}})
		if text != "last\n" || !reflect.DeepEqual(err, want) {
			t.Errorf("got %q, %v", text, err)
		}
	})
}

func TestClientNamesItsOwnFailures(t *testing.T) {
	proxy := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "<html>", http.StatusBadGateway) })
	client := api.NewClient("http://drover", &http.Client{Transport: InProcess(proxy)})
	if _, err := client.Clusters(t.Context()); !api.HasCode(err, api.CodeUnavailable) {
		t.Errorf("behind a failing proxy: %v", err)
	}
	if _, err := client.Status(t.Context(), ""); !api.HasCode(err, api.CodeInvalid) {
		t.Errorf("without a name: %v", err)
	}
}

func serve(service api.Service, method, path string, body io.Reader) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	New(service).ServeHTTP(w, httptest.NewRequest(method, path, body))
	return w
}

func TestBadRequestsGetProblemsThatQuoteNoValue(t *testing.T) {
	const project, secret = "/v1/projects/default", "7355608"
	for _, c := range []struct {
		method, path, body string
		status             int
		says               string
	}{
		{"POST", project + "/plans", `{"manifest": {"name": "` + secret, 422, "cut short"},
		{"POST", project + "/plans", `{"overwrite": x` + secret + `}`, 422, "not JSON at byte 15"},
		{"POST", project + "/plans", `{"commands": [{"count": 0.` + secret + `}]}`, 422, "commands.count cannot take this number"},
		{"POST", project + "/plans", `{"overwrit": "` + secret + `"}`, 422, `unknown field \"overwrit\"`},
		{"POST", project + "/plans", `{} "` + secret + `"`, 422, "more follows"},
		{"POST", project + "/artifacts", `{"clusters": {"a": {"source": ` + secret + `}}}`, 422, "cannot take this number"},
		{"POST", project + "/artifacts", `{"clusters": {"a": {"tls": {"trust": [{"value": "` + secret + `!"}]}}}}`, 422, "base64"},
		{"POST", project + "/artifacts", `{"clusters": {"a": {"config": {"count": ` + secret + `}}}}`, 422, "write it in quotes"},
		{"POST", project + "/plans", ``, 400, "body is required"},
		{"GET", project + "/events?limit=x" + secret, ``, 422, "query.limit"},
		{"GET", project + "/events?wait=" + secret, ``, 422, "query.wait"},
		{"GET", project + "/events?token=" + secret, ``, 422, "unknown query parameter"},
		{"PUT", project + "/operations", ``, 405, "POST, GET"},
		{"GET", "/v1/projects/" + secret + "/clusters", ``, 404, "the only one is"},
		{"GET", "/" + secret, ``, 404, "/openapi.json"},
	} {
		service := &recorder{}
		w := serve(service, c.method, c.path, strings.NewReader(c.body))
		var document api.ProblemDocument
		err := json.Unmarshal(w.Body.Bytes(), &document)
		if text := w.Body.String(); err != nil || w.Code != c.status || document.Status != c.status || document.Code == "" ||
			w.Header().Get("Content-Type") != problemType || !strings.Contains(text, c.says) || strings.Contains(text, secret) || service.method != "" {
			t.Errorf("%s %s %s: %d %s", c.method, c.path, c.body, w.Code, text)
		}
	}
}

func TestAFormIsToldToComeAsJSON(t *testing.T) {
	w, request := httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), "POST", "/v1/projects/default/plans", strings.NewReader("{}"))
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if New(&recorder{}).ServeHTTP(w, request); w.Code >= 500 || !strings.Contains(w.Body.String(), "curl --json") {
		t.Errorf("got %d %s", w.Code, w.Body)
	}
}

type spaces struct{}

func (spaces) Read(p []byte) (int, error) {
	copy(p, strings.Repeat(" ", min(len(p), 1<<20)))
	return min(len(p), 1<<20), nil
}

func TestEndlessBodyIsRefused(t *testing.T) {
	if w := serve(&recorder{}, "POST", "/v1/projects/default/plans", spaces{}); w.Code != http.StatusRequestEntityTooLarge {
		t.Errorf("got %d %s", w.Code, w.Body)
	}
}

func TestStatusesAndEmptyLists(t *testing.T) {
	for _, c := range []struct {
		method, path, body string
		status             int
		answer             string
	}{
		{"GET", "/healthz", "", 200, "ok"},
		{"GET", "/readyz", "", 200, "ok"},
		{"GET", "/v1/projects/default/clusters", "", 200, `{"clusters":[]}`},
		{"POST", "/v1/projects/default/operations", "{}", 202, `"operations"`},
		{"POST", "/v1/projects/default/operations/x/retry", "", 202, `"id"`},
	} {
		if w := serve(&recorder{}, c.method, c.path, strings.NewReader(c.body)); w.Code != c.status || !strings.Contains(w.Body.String(), c.answer) {
			t.Errorf("%s %s: %d %s", c.method, c.path, w.Code, w.Body)
		}
	}
	if w := serve(&recorder{err: errors.New("disk")}, "GET", "/readyz", nil); w.Code != http.StatusServiceUnavailable {
		t.Errorf("readyz without a store: %d", w.Code)
	}
}

func TestOpenAPIDescribesSourcesAndProblems(t *testing.T) {
	var document struct {
		Paths      map[string]json.RawMessage
		Components struct {
			Schemas map[string]struct{ Properties map[string]json.RawMessage }
		}
	}
	if err := json.Unmarshal(serve(&recorder{}, "GET", "/openapi.json", nil).Body.Bytes(), &document); err != nil {
		t.Fatal(err)
	}
	for _, route := range routes(Parts{}) {
		if !strings.Contains(string(document.Paths[route.fullPath()]), "schemas/ProblemDocument") {
			t.Errorf("%s is missing, or lacks its errors", route.path)
		}
	}
	source := string(document.Components.Schemas["Spec"].Properties["source"])
	if !strings.Contains(source, `"oneOf"`) || !strings.Contains(source, `"registry"`) || !strings.Contains(source, `"sha256"`) {
		t.Errorf("source is %s", source)
	}
}

// BenchmarkFirstPlan is what the API adds to a command that starts, plans and exits.
func BenchmarkFirstPlan(b *testing.B) {
	for b.Loop() {
		client := api.NewClient("http://drover", &http.Client{Transport: InProcess(New(&recorder{}))})
		if _, err := client.Plan(b.Context(), api.Request{}); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkAllRoutes(b *testing.B) {
	for b.Loop() {
		describe(routes(Parts{}))
	}
}
