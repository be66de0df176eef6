package apitest

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/testenv"
)

func (r *rig) operations() int {
	r.t.Helper()
	all, err := r.Operations(r.ctx, "")
	must(r.t, err)
	return len(all)
}

func TestAKeyMakesAChangeOnce(t *testing.T) {
	r := start(t)
	firstHeader, first := r.call(202, "POST", "/clusters", smallCluster, "Idempotency-Key", "k")
	var receipt api.Receipt
	must(t, json.Unmarshal([]byte(first), &receipt))
	r.done(receipt, nil)
	r.restart(func() {})
	header, again := r.call(202, "POST", "/clusters", smallCluster, "Idempotency-Key", "k")
	equal(t, "the replay", again+header.Get("Location")+header.Get("ETag"), first+firstHeader.Get("Location")+firstHeader.Get("ETag"))
	_, refusal := r.call(422, "POST", "/clusters", strings.Replace(smallCluster, "one", "two", 1), "Idempotency-Key", "k")
	contains(t, refusal, "another request")
	r.call(422, "DELETE", "/clusters/one", "", "Idempotency-Key", "k")

	// A refused change leaves its key free.
	const restart = `{"commands": [{"verb": "restart", "cluster": "one"}]`
	r.call(428, "POST", "/operations", restart+`}`, "Idempotency-Key", "r")
	_, first = r.call(202, "POST", "/operations", restart+`, "allow": ["outage"]}`, "Idempotency-Key", "r")
	must(t, json.Unmarshal([]byte(first), &receipt))
	r.done(receipt, nil)
	_, again = r.call(202, "POST", "/operations", restart+`, "allow": ["outage"]}`, "Idempotency-Key", "r")
	equal(t, "the replay of a submission", again, first)
	equal(t, "operations", r.operations(), 2)

	// Another caller and another project each have their own keys.
	keyed := api.WithIdempotencyKey(r.ctx, "k")
	r.done(r.WithToken(r.issue(api.TokenRequest{Name: "other", Role: api.RoleAdmin})).CreateCluster(keyed, cluster("two", 1), plainly()))
	r.issue(api.TokenRequest{Name: "far", Role: api.RoleViewer, Project: "far"})
	_, err := r.WithProject("far").CreateCluster(keyed, cluster("three", 1), plainly())
	must(t, err)
}

func TestSecretsAreKeptByTheirRefsAndNeverShown(t *testing.T) {
	r := start(t)
	const marker = "marker-secret-123"
	given := cluster("one", 1)
	rack := api.Provider{Kind: api.SSHProvider, User: "me", Key: &api.Secret{Env: "KEY", Value: []byte(marker)}}.WithHosts(api.Host{Address: "127.0.0.1:1"})
	given.Providers = map[string]api.Provider{"rack": rack}
	r.done(r.CreateCluster(api.WithIdempotencyKey(r.ctx, "k"), given, plainly()))
	stored, _, err := r.daemon.Engine.Store().Receipt(caller.As(r.ctx, caller.Caller{Name: "root"}), "k")
	must(t, err)
	kept, _ := json.Marshal(stored)
	_, spec := r.call(200, "GET", "/clusters/one/spec", "")
	contains(t, spec+string(kept), `"ref":`, `"operations":[{`)
	for _, form := range []string{marker, base64.StdEncoding.EncodeToString([]byte(marker))} {
		equal(t, "the secret shows", strings.Contains(spec+string(kept), form), false)
	}
	r.call(200, "PUT", "/clusters/one", spec)
	_, err = r.PutCluster(r.ctx, cluster("one", 1), plainly())
	must(t, err)
	_, after := r.call(200, "GET", "/clusters/one/spec", "")
	equal(t, "the cluster after a PUT without providers", after, spec)
	_, refusal := r.call(422, "PUT", "/clusters/one", strings.Replace(spec, "127.0.0.1:1", "127.0.0.1:2", 1))
	contains(t, refusal, "providers.rack.key")
}

func TestConcurrentDuplicatesGetOneAnswer(t *testing.T) {
	r := start(t)
	clients := []*api.Client{r.Client}
	if testenv.OnPostgres() {
		clients = append(clients, api.NewClient(r.replica().URL, nil).WithToken(r.token))
	}
	ids := make([]string, 8)
	var group sync.WaitGroup
	for i := range ids {
		group.Go(func() {
			receipt, err := clients[i%len(clients)].CreateCluster(api.WithIdempotencyKey(r.ctx, "k"), cluster("one", 3), plainly())
			if err != nil {
				t.Error(err)
				return
			}
			ids[i] = receipt.Operations[0].ID
		})
	}
	group.Wait()
	for _, id := range ids {
		equal(t, "operation", id, ids[0])
	}
	equal(t, "operations", r.operations(), 1)
}

type transport func(*http.Request) (*http.Response, error)

func (f transport) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

func TestTheClientOutlastsALostAnswerARateLimitAndARestart(t *testing.T) {
	r := start(t)
	tries := 0
	flaky := transport(func(request *http.Request) (*http.Response, error) {
		if tries++; tries == 1 {
			return &http.Response{StatusCode: http.StatusTooManyRequests, Body: http.NoBody}, nil
		}
		response, err := http.DefaultTransport.RoundTrip(request)
		if tries == 2 && err == nil {
			return nil, errors.Join(errors.New("the answer was lost"), response.Body.Close())
		}
		return response, err
	})
	setbacks := make(chan struct{}, 1)
	client := api.NewClient(r.daemon.URL, &http.Client{Transport: flaky}).WithToken(r.token).
		WithRetries(api.Retries{For: time.Minute, Notify: func(error) { setbacks <- struct{}{} }})
	r.done(client.CreateCluster(r.ctx, cluster("one", 1), plainly()))
	equal(t, "tries", tries, 3)
	<-setbacks

	var receipt api.Receipt
	var err error
	var call sync.WaitGroup
	r.restart(func() {
		call.Go(func() { receipt, err = client.CreateCluster(r.ctx, cluster("two", 1), plainly()) })
		<-setbacks
	})
	call.Wait()
	r.done(receipt, err)
	equal(t, "operations", r.operations(), 2)

	// A backup has no key, so a lost answer must not make another.
	tries = 1
	_, err = client.CreateBackup(r.ctx, "one")
	equal(t, "a backup's lost answer is an error", api.HasCode(err, api.CodeUnavailable), true)
	equal(t, "tries", tries, 2)
}

func TestATokenIsNotSentInTheClear(t *testing.T) {
	var sent []string
	record := &http.Client{Transport: transport(func(request *http.Request) (*http.Response, error) {
		sent = append(sent, request.URL.Scheme+"://"+request.URL.Host)
		return &http.Response{StatusCode: http.StatusFound, Header: http.Header{"Location": {"http://drover.invalid/"}}, Body: http.NoBody}, nil
	})}
	for _, server := range []string{"http://drover.invalid", "http://192.0.2.1", "http://127.0.0.1.invalid", "https://drover.invalid", "http://[::1]:1", "http://localhost"} {
		if _, err := api.NewClient(server, record).WithToken("t").Clusters(t.Context()); err == nil {
			t.Errorf("%s: no error", server)
		}
	}
	equal(t, "sent to", strings.Join(sent, " "), "https://drover.invalid http://[::1]:1 http://localhost")
}
