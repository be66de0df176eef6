// Package droplets emulates as much of DigitalOcean's API as the exec provider's example uses.
package droplets

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/cloud/backing"
	"github.com/drover/drover/internal/provider/cloud"
	"github.com/drover/drover/internal/provider/cloud/cloudtest"
	program "github.com/drover/drover/internal/provider/exec"
	"github.com/drover/drover/internal/testenv"
)

const token = "dop-good-5f1c9a7e"

func regions() [2]string { return [2]string{"fra1", "ams3"} }
func sizes() [2]string   { return [2]string{"s-2vcpu-4gb", "s-4vcpu-8gb"} }
func images() [2]string  { return [2]string{"debian-12-x64", "debian-13-x64"} }

// An emulator serves one request at a time.
type emulator struct {
	mutex     sync.Mutex
	backing   backing.Backing
	lastID    int
	limit     int
	droplets  map[string]*droplet
	volumes   map[string]*volume
	firewalls map[string]*firewall
	keys      map[string]*key
	tags      map[string]bool
}

// Start implements cloudtest.Start, with the example as the provider's program.
func Start(t testing.TB, machines backing.Backing, trap *cloudtest.Trap) cloudtest.Subject {
	// A version manager's shim would take longer than the program.
	python, err := exec.Command("python3", "-c", "import sys; print(sys.executable)").Output()
	testenv.Need(t, err == nil, "the example needs python3")
	e := &emulator{
		backing: machines, droplets: map[string]*droplet{}, volumes: map[string]*volume{},
		firewalls: map[string]*firewall{}, keys: map[string]*key{}, tags: map[string]bool{},
	}
	server := httptest.NewServer(trap.Wrap(e.routes()))
	t.Cleanup(server.Close)
	_, source, _, _ := runtime.Caller(0)
	can := api.ExecAbilities()
	config := func(token string) api.Provider {
		return api.Provider{
			Kind: api.ExecProvider, Command: strings.TrimSpace(string(python)), Can: &can, Endpoint: server.URL,
			Args:     &[]string{"-IS", filepath.Join(filepath.Dir(source), "../../../examples/exec/digitalocean.py")},
			Settings: &map[string]string{"poll": "0.05"}, Credentials: &map[string]*api.Secret{"token": {Value: []byte(token)}},
		}
	}
	return cloudtest.Subject{
		New:    func() cloud.Cloud { return program.New() },
		Config: config(token), Refused: config("dop-bad-0b3d8e21"), Zones: regions(), Types: sizes(), Images: images(),
		Count: func() map[string]int {
			e.mutex.Lock()
			defer e.mutex.Unlock()
			return map[string]int{api.ItemMachine: len(e.droplets), api.ItemVolume: len(e.volumes), api.ItemFirewall: len(e.firewalls), api.ItemKey: len(e.keys)}
		},
		Limit: func(machines int) {
			e.mutex.Lock()
			defer e.mutex.Unlock()
			e.limit = machines
		},
	}
}

// An object is a JSON reply.
type object map[string]any

type refusal struct {
	status int
	error
}

func refuse(status int, format string, args ...any) error {
	return refusal{status, fmt.Errorf(format, args...)}
}

func notFound() error {
	return refuse(http.StatusNotFound, "The resource you requested could not be found.")
}

type handler func(*http.Request) (object, error)

func (e *emulator) routes() http.Handler {
	mux := http.NewServeMux()
	for route, serve := range map[string]handler{
		"GET /v2/sizes": listSizes, "GET /v2/images/{id}": getImage, "GET /v2/actions/{id}": getAction,
		"GET /v2/droplets": e.listDroplets, "POST /v2/droplets": e.createDroplet,
		"POST /v2/droplets/{id}/actions": e.actOnDroplet, "DELETE /v2/droplets/{id}": e.deleteDroplet,
		"GET /v2/volumes": lister("volumes", e.volumes), "POST /v2/volumes": e.createVolume,
		"POST /v2/volumes/{id}/actions": e.resizeVolume, "DELETE /v2/volumes/{id}": e.deleteVolume,
		"GET /v2/firewalls": lister("firewalls", e.firewalls), "POST /v2/firewalls": e.putFirewall,
		"PUT /v2/firewalls/{id}": e.putFirewall, "DELETE /v2/firewalls/{id}": deleter(e.firewalls),
		"GET /v2/account/keys": lister("ssh_keys", e.keys), "POST /v2/account/keys": e.createKey, "DELETE /v2/account/keys/{id}": deleter(e.keys),
		"GET /v2/tags/{id}": e.getTag, "POST /v2/tags": e.createTag, "DELETE /v2/tags/{id}": deleter(e.tags),
	} {
		mux.HandleFunc(route, func(reply http.ResponseWriter, request *http.Request) {
			e.mutex.Lock()
			defer e.mutex.Unlock()
			answer, err := object(nil), refuse(http.StatusUnauthorized, "Unable to authenticate you.")
			if request.Header.Get("Authorization") == "Bearer "+token {
				answer, err = serve(request)
			}
			if refused, is := errors.AsType[refusal](err); is {
				reply.WriteHeader(refused.status)
			} else if err != nil {
				reply.WriteHeader(http.StatusBadRequest)
			}
			if err != nil {
				answer = object{"message": err.Error()}
			}
			_ = json.NewEncoder(reply).Encode(answer) // The caller may have been killed.
		})
	}
	return mux
}

func (e *emulator) nextID() int {
	e.lastID++
	return e.lastID
}

func decode[T any](request *http.Request) (*T, error) {
	body := new(T)
	return body, json.NewDecoder(request.Body).Decode(body)
}

// page gives short pages whatever was asked for, so that the program must follow them.
func page[T any](request *http.Request, name string, all map[string]T) object {
	const size = 3
	number, _ := strconv.Atoi(request.URL.Query().Get("page"))
	number = max(number, 1)
	things, pages := []T{}, object{}
	for i, id := range slices.Sorted(maps.Keys(all)) {
		if i/size+1 == number {
			things = append(things, all[id])
		}
	}
	if len(all) > number*size {
		pages["next"] = fmt.Sprintf("%s?page=%d", request.URL.Path, number+1)
	}
	return object{name: things, "links": object{"pages": pages}}
}

func lister[T any](name string, all map[string]T) handler {
	return func(request *http.Request) (object, error) { return page(request, name, all), nil }
}

func deleter[T any](all map[string]T) handler {
	return func(request *http.Request) (object, error) {
		if _, exists := all[request.PathValue("id")]; !exists {
			return nil, notFound()
		}
		delete(all, request.PathValue("id"))
		return object{}, nil
	}
}

func among(value string, both [2]string) bool { return slices.Contains(both[:], value) }

func listSizes(*http.Request) (object, error) {
	return object{"sizes": []object{{"slug": sizes()[0], "regions": regions()}, {"slug": sizes()[1], "regions": regions()}}}, nil
}

func getImage(request *http.Request) (object, error) {
	if !among(request.PathValue("id"), images()) {
		return nil, notFound()
	}
	return object{"image": object{"slug": request.PathValue("id")}}, nil
}

func getAction(*http.Request) (object, error) {
	return object{"action": object{"status": "completed"}}, nil
}
