package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/sim/farm"
)

const goodToken = "token-of-the-first-account"

// A sky is a fixture whose cluster c is in a cloud in memory. Its manifest is edited in place.
type sky struct {
	*fixture
	farm      *farm.Farm
	cloud     *farm.Cloud
	providers map[string]api.Provider
	pool      api.Pool
	spec      api.Spec

	mu    sync.Mutex
	calls []string
	hook  func(ctx context.Context, call farm.Call, do func() error) error
}

func withToken(token string) api.Provider {
	return api.Provider{Kind: api.HetznerProvider, Token: &api.Secret{Env: "TOKEN", Value: []byte(token)}}
}

func newSky(t *testing.T) *sky {
	s := &sky{farm: farm.New(), providers: map[string]api.Provider{"cloud": withToken(goodToken)}, spec: farm.Spec(3)}
	s.pool = api.Pool{Count: 3, Provider: "cloud", Machine: &api.Machine{Type: "small", Image: "one"}, Volumes: map[string]api.Volume{"data": {Size: "10Gi"}}}
	s.cloud = farm.NewCloud(s.farm)
	s.cloud.Around = func(ctx context.Context, call farm.Call, do func() error) error {
		s.mu.Lock()
		hook := s.hook
		s.calls = append(s.calls, call.Method)
		s.mu.Unlock()
		if hook == nil {
			return do()
		}
		return hook(ctx, call, do)
	}
	s.fixture = newFixture(t, func(options *Options) {
		options.Drivers = s.farm.Drivers()
		for _, kind := range []string{api.HetznerProvider, api.EC2Provider, api.ExecProvider} {
			options.Providers[kind] = s.cloud
		}
	})
	return s
}

// builtSky is newSky with the cluster made.
func builtSky(t *testing.T) *sky {
	s := newSky(t)
	s.do(s.manifest())
	return s
}

func (s *sky) manifest() api.Request {
	s.spec.Pools["main"] = s.pool
	request := file(specs{"c": s.spec})
	request.Manifest.Providers = s.providers
	return model.Clone(request)
}

func commanded(verb api.Verb) api.Request { return commands(api.Command{Verb: verb, Cluster: "c"}) }

func (s *sky) intercept(hook func(ctx context.Context, call farm.Call, do func() error) error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hook = hook
}

// refuse has the cloud answer some calls with an error, and do nothing.
func (s *sky) refuse(code api.Code, message string, when func(farm.Call) bool) {
	s.intercept(func(_ context.Context, call farm.Call, do func() error) error {
		if when(call) {
			return api.Errorf(code, "%s", message)
		}
		return do()
	})
}

// made returns the calls since it was last asked.
func (s *sky) made() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	calls := s.calls
	s.calls = nil
	return calls
}

// fails carries out a request whose operation must fail, with these words.
func (s *sky) fails(request api.Request, words ...string) {
	s.t.Helper()
	s.says(s.ends(s.begin(request), api.OperationFailed).Error.Error(), words...)
}

func (s *sky) says(text string, words ...string) {
	s.t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			s.t.Errorf("%q is missing from: %s", word, text)
		}
	}
}

// waits submits a request, and returns its operation once that waits for these words.
func (s *sky) waits(request api.Request, words string) api.Operation {
	s.t.Helper()
	return s.await(s.begin(request), func(o api.Operation, _ []api.Event) bool { return strings.Contains(fmt.Sprint(o.Waits), words) })
}

// has checks the machines that the cloud has, each as NODE:TYPE:IMAGE:GIB and perhaps :off.
func (s *sky) has(want string) {
	s.t.Helper()
	var got []string
	servers := s.cloud.Servers("c")
	for _, node := range slices.Sorted(maps.Keys(servers)) {
		shape := servers[node].Shape
		text := fmt.Sprintf("%s:%s:%s:%d", node, shape.Type, shape.Image, shape.Disks["data"].GiB)
		if shape.Off {
			text += ":off"
		}
		got = append(got, text)
	}
	if strings.Join(got, " ") != want {
		s.t.Fatalf("the cloud has %s\nand should have %s", strings.Join(got, " "), want)
	}
}

// alike words three machines from main-FIRST on, for has.
func alike(first int, shape string) string {
	return fmt.Sprintf("main-%d:%s main-%d:%[2]s main-%[4]d:%[2]s", first, shape, first+1, first+2)
}

func (s *sky) billed(created, existing int) {
	s.t.Helper()
	if made, left := s.cloud.Bill(); made != created || left != existing {
		s.t.Fatalf("the cloud has made %d machines and holds %d things; want %d and %d", made, left, created, existing)
	}
}

func (s *sky) healthy() api.Status {
	s.t.Helper()
	status := must(s.Status(s.ctx, "c"))
	if status.Health != api.Healthy {
		s.t.Fatalf("it is %s: %+v", status.Health, status.Nodes)
	}
	return status
}

// crashing carries out a request, and ends the engine in each call for which crash says so. It
// returns how often that was. The call is made first if crash says after.
func (s *sky) crashing(request api.Request, crash func(call farm.Call) (crashes, after bool)) (count int) {
	s.t.Helper()
	hit := make(chan struct{}, 1)
	s.intercept(func(ctx context.Context, call farm.Call, do func() error) error {
		s.mu.Lock()
		crashes, after := crash(call)
		s.mu.Unlock()
		if !crashes {
			return do()
		}
		if after {
			_ = do() // Nobody hears the answer.
		}
		select {
		case hit <- struct{}{}:
		default:
		}
		<-ctx.Done()
		return ctx.Err()
	})
	defer s.intercept(nil)
	id := s.begin(request)
	for ; ; count++ {
		ended := make(chan error, 1)
		go func(e *Engine) { ended <- e.RunUntilIdle(s.ctx, []string{id}) }(s.Engine)
		select {
		case err := <-ended:
			s.check(err)
			s.ends(id, api.OperationSucceeded)
			return count
		case <-hit:
		}
		s.check(s.Close())
		if err := <-ended; err != nil {
			s.t.Logf("the run that was cut short: %v", err)
		}
		select {
		case <-hit: // It is from another call of the same batch.
		default:
		}
		s.fixture = s.another()
	}
}
