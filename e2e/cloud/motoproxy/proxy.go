// Package motoproxy stands before moto, and adds what EC2 has and moto lacks: signatures, client
// tokens, lagging reads, paging, throttling, quotas, slow changes of state, dependencies, and machines.
package motoproxy

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/drover/drover/e2e/cloud/backing"
	"github.com/drover/drover/internal/testenv/moto"
)

// Options say how unkind it is. Their zero value is prompt and never throttles.
type Options struct {
	// Lag is how old the state is that reads show.
	Lag time.Duration
	// Boot is how long an instance is pending, and Modify how long a volume takes to get a new size.
	Boot, Modify time.Duration
	// Optimize is how long after that a volume takes no other modification.
	Optimize time.Duration
	// ThrottleEvery refuses one request in so many.
	ThrottleEvery int
	// PageSize is the most items in a page.
	PageSize int
}

// A Proxy is one empty account in moto.Region. It shows only what was made through it, so many can share one moto.
type Proxy struct {
	t        testing.TB
	moto     string
	backing  backing.Backing
	work     sync.WaitGroup
	stopping chan struct{}

	mutex    sync.Mutex
	options  Options
	records  map[*kind][]*record
	machines map[string]*machine
	tokens   map[string]claim
	faults   map[string][]Refusal
	requests map[string]int
	served   int
	quota    int
	doomed   string
}

// New returns a handler whose background work ends with the test.
func New(t testing.TB, machines backing.Backing, options Options) *Proxy {
	t.Helper()
	p := &Proxy{
		t: t, moto: moto.URL(t), backing: machines, options: options, stopping: make(chan struct{}),
		records: map[*kind][]*record{}, machines: map[string]*machine{}, tokens: map[string]claim{},
		faults: map[string][]Refusal{}, requests: map[string]int{},
	}
	p.publishImages()
	// moto loads its EC2 on first use, which on a busy computer outlasts a client's patience.
	if _, refusal := p.catalogue(url.Values{"Action": {"DescribeAvailabilityZones"}}); refusal != nil {
		t.Fatal(refusal)
	}
	t.Cleanup(func() {
		close(p.stopping)
		p.work.Wait()
	})
	return p
}

// A Refusal is an error as EC2 gives one.
type Refusal struct {
	// Status is 400 by default.
	Status        int
	Code, Message string
}

func (r *Refusal) Error() string { return r.Code + ": " + r.Message }

func refuse(code, format string, args ...any) *Refusal {
	return &Refusal{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Refuse answers the next requests for an action, one with each refusal.
func (p *Proxy) Refuse(action string, refusals ...Refusal) {
	p.locked(func() { p.faults[action] = refusals })
}

// Limit sets the most instances. Zero lifts the limit.
func (p *Proxy) Limit(instances int) { p.locked(func() { p.quota = instances }) }

// Doom accepts the next launch or start, and then takes it back for a reason such as Client.VolumeLimitExceeded.
func (p *Proxy) Doom(reason string) { p.locked(func() { p.doomed = reason }) }

// SetLag changes how old the state is that reads show.
func (p *Proxy) SetLag(lag time.Duration) { p.locked(func() { p.options.Lag = lag }) }

// Requests counts those that were signed and not throttled, by action.
func (p *Proxy) Requests() (counts map[string]int) {
	p.locked(func() { counts = maps.Clone(p.requests) })
	return counts
}

func (p *Proxy) locked(do func()) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	do()
}

func (p *Proxy) ServeHTTP(reply http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return
	}
	form, _ := url.ParseQuery(string(body))
	var answer *node
	refusal := authenticate(request, body)
	if refusal == nil {
		p.locked(func() { answer, refusal = p.serve(form) })
	}
	reply.Header().Set("Content-Type", "text/xml;charset=UTF-8")
	if refusal != nil {
		reply.WriteHeader(cmp.Or(refusal.Status, http.StatusBadRequest))
		answer = branch("Response", branch("Errors", branch("Error", leaf("Code", refusal.Code), leaf("Message", refusal.Message))), leaf("RequestID", "0"))
	}
	_, _ = io.WriteString(reply, answer.String())
}

func (p *Proxy) serve(form url.Values) (*node, *Refusal) {
	action := form.Get("Action")
	if p.served++; p.options.ThrottleEvery > 0 && p.served%p.options.ThrottleEvery == 0 {
		return nil, &Refusal{Status: http.StatusServiceUnavailable, Code: "RequestLimitExceeded", Message: "Request limit exceeded."}
	}
	p.requests[action]++
	if faults := p.faults[action]; len(faults) > 0 {
		p.faults[action] = faults[1:]
		return nil, &faults[0]
	}
	for _, each := range kinds {
		if each.describe == action {
			return p.list(each, form)
		}
	}
	if strings.HasPrefix(action, "Describe") {
		return p.catalogue(form)
	}
	if refusal := p.unseen(form); refusal != nil {
		return nil, refusal
	}
	switch action {
	case "RunInstances":
		return p.once(form, p.run)
	case "StartInstances", "StopInstances", "TerminateInstances":
		return p.power(form)
	case "ModifyInstanceAttribute":
		return p.modifyInstance(form)
	case "CreateVolume":
		return p.once(form, p.createVolume)
	case "AttachVolume":
		return p.attachVolume(form)
	case "ModifyVolume":
		return p.modifyVolume(form)
	case "DeleteVolume":
		return p.deleteVolume(form)
	}
	return p.changeNetwork(form)
}

// catalogues keeps moto's answers that never change, and are slow.
var catalogues sync.Map

func (p *Proxy) catalogue(form url.Values) (*node, *Refusal) {
	question := form.Encode()
	if known, found := catalogues.Load(question); found {
		return known.(*node), nil
	}
	answer, refusal := p.forward(form)
	if refusal == nil {
		catalogues.Store(question, answer)
	}
	return answer, refusal
}

func (p *Proxy) forward(form url.Values) (*node, *Refusal) {
	form.Set("Version", "2016-11-15")
	request, err := http.NewRequest(http.MethodPost, p.moto, strings.NewReader(form.Encode()))
	if err != nil {
		return nil, p.broken(err)
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential="+moto.AccessKey+"/20260101/"+moto.Region+"/ec2/aws4_request")
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, p.broken(err)
	}
	defer reply.Body.Close()
	answer, err := parse(reply.Body)
	switch {
	case err != nil || reply.StatusCode >= http.StatusInternalServerError:
		return nil, p.broken(fmt.Errorf("moto answered %s with %s (%w)", form.Get("Action"), reply.Status, err))
	case reply.StatusCode != http.StatusOK:
		return nil, refuse(answer.get("Errors/Error/Code"), "%s", answer.get("Errors/Error/Message"))
	}
	return answer, nil
}

// broken fails the test if the emulator itself has failed.
func (p *Proxy) broken(err error) *Refusal {
	if err == nil {
		return nil
	}
	p.t.Errorf("the EC2 emulator: %v", err)
	return refuse("EmulatorFailure", "%v", err)
}

// sleep is cut short by the end of the test.
func (p *Proxy) sleep(length time.Duration) {
	select {
	case <-time.After(length):
	case <-p.stopping:
	}
}
