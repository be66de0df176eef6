// Package fakehetzner emulates the part of Hetzner Cloud's API that Drover uses, for tests. It has
// state, actions that take time and lock their resources, unique names, pages, quotas and a rate limit.
package fakehetzner

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/cloud/backing"
)

// The tokens that the fake knows.
const (
	Token         = "marker0of0the0hetzner0token"
	ReadOnlyToken = "marker0of0the0read0only0token"
)

// Settings say how the fake behaves. They can change while it runs.
type Settings struct {
	// Create is how long making a server takes, and Action how long any other action does.
	Create, Action time.Duration
	// Lag is how long a new resource stays out of lists.
	Lag time.Duration
	// Hourly is the rate limit, by default 3,600.
	Hourly int
	// MostServers is a quota. Zero is none.
	MostServers int
	// SoldOut lists what there is no room for, as TYPE@LOCATION or volume@LOCATION.
	SoldOut []string
	// Failing gives the error code with which actions end, by their command.
	Failing map[string]string
	// Deaf servers ignore the request to shut down.
	Deaf bool
}

// A Fake is one project. It serves under /v1.
type Fake struct {
	machines backing.Backing
	routes   *http.ServeMux
	// running counts the actions under way, which closed cuts short.
	running sync.WaitGroup
	closed  chan struct{}

	mutex     sync.Mutex
	settings  Settings
	lastID    int64
	servers   table[*server]
	volumes   table[*volume]
	networks  table[*network]
	firewalls table[*firewall]
	keys      table[*key]
	actions   map[int64]*action
	// spent is how much of the rate limit was used up at spentAt.
	spent    float64
	spentAt  time.Time
	requests []string
	refusals map[string]int
}

// New returns an empty project.
func New(machines backing.Backing, settings Settings) *Fake {
	f := &Fake{
		machines: machines, settings: settings, routes: http.NewServeMux(), closed: make(chan struct{}), lastID: 1000,
		servers: table[*server]{}, volumes: table[*volume]{}, networks: table[*network]{}, firewalls: table[*firewall]{}, keys: table[*key]{},
		actions: map[int64]*action{}, refusals: map[string]int{},
	}
	for pattern, handle := range map[string]handler{
		"/": func(*http.Request) reply { return refuse(http.StatusNotFound, "not_found", "no such route") },

		"GET /v1/locations": listLocations, "GET /v1/server_types": listTypes, "GET /v1/images": listImages, "GET /v1/images/{id}": getImage,
		"GET /v1/actions": f.listActions, "GET /v1/actions/{id}": f.getAction,

		"GET /v1/servers": lister(f, f.servers, "servers"), "GET /v1/servers/{id}": getter(f.servers, "server"),
		"POST /v1/servers": decoded(f.createServer), "DELETE /v1/servers/{id}": unlocked(f.servers, f.deleteServer),
		"POST /v1/servers/{id}/actions/poweron":           unlocked(f.servers, f.powerOn),
		"POST /v1/servers/{id}/actions/poweroff":          unlocked(f.servers, f.powerOff),
		"POST /v1/servers/{id}/actions/shutdown":          unlocked(f.servers, f.shutDown),
		"POST /v1/servers/{id}/actions/change_type":       unlocked(f.servers, f.changeType),
		"POST /v1/servers/{id}/actions/attach_to_network": unlocked(f.servers, f.attachToNetwork),
		"POST /v1/servers/{id}/actions/change_protection": unlocked(f.servers, f.protect),

		"GET /v1/volumes": lister(f, f.volumes, "volumes"), "GET /v1/volumes/{id}": getter(f.volumes, "volume"),
		"POST /v1/volumes": decoded(f.createVolume), "DELETE /v1/volumes/{id}": unlocked(f.volumes, f.deleteVolume),
		"POST /v1/volumes/{id}/actions/attach": unlocked(f.volumes, f.attachVolume),
		"POST /v1/volumes/{id}/actions/detach": unlocked(f.volumes, f.detachVolume),
		"POST /v1/volumes/{id}/actions/resize": unlocked(f.volumes, f.resizeVolume),

		"GET /v1/networks": lister(f, f.networks, "networks"), "GET /v1/networks/{id}": getter(f.networks, "network"),
		"POST /v1/networks": decoded(f.createNetwork), "DELETE /v1/networks/{id}": unlocked(f.networks, f.deleteNetwork),

		"GET /v1/firewalls": lister(f, f.firewalls, "firewalls"), "GET /v1/firewalls/{id}": getter(f.firewalls, "firewall"),
		"POST /v1/firewalls": decoded(f.createFirewall), "DELETE /v1/firewalls/{id}": unlocked(f.firewalls, f.deleteFirewall),
		"POST /v1/firewalls/{id}/actions/set_rules": unlocked(f.firewalls, f.setRules),

		"GET /v1/ssh_keys": lister(f, f.keys, "ssh_keys"), "GET /v1/ssh_keys/{id}": getter(f.keys, "ssh_key"),
		"POST /v1/ssh_keys": decoded(f.createKey), "DELETE /v1/ssh_keys/{id}": unlocked(f.keys, f.deleteKey),
	} {
		f.routes.HandleFunc(pattern, func(out http.ResponseWriter, request *http.Request) { f.serve(out, request, handle) })
	}
	return f
}

// ServeHTTP implements http.Handler.
func (f *Fake) ServeHTTP(out http.ResponseWriter, request *http.Request) {
	f.routes.ServeHTTP(out, request)
}

// Close abandons the actions under way. No request may follow.
func (f *Fake) Close() {
	close(f.closed)
	f.running.Wait()
}

// Change edits the settings.
func (f *Fake) Change(edit func(*Settings)) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	edit(&f.settings)
}

// Exhaust uses up the rate limit, as another program in the project might.
func (f *Fake) Exhaust() {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.spent, f.spentAt = f.hourly(), time.Now()
}

// Count says how many things of each kind of api.CloudItem exist.
func (f *Fake) Count() map[string]int {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return map[string]int{
		api.ItemMachine: len(f.servers), api.ItemVolume: len(f.volumes),
		api.ItemNetwork: len(f.networks), api.ItemFirewall: len(f.firewalls), api.ItemKey: len(f.keys),
	}
}

// Requests counts those so far whose route, such as "POST /v1/servers/{id}/actions/poweron", ends so.
func (f *Fake) Requests(ending string) (count int) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	for _, route := range f.requests {
		if strings.HasSuffix(route, ending) {
			count++
		}
	}
	return count
}

// Refusals counts the replies so far with an error code.
func (f *Fake) Refusals(code string) int {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return f.refusals[code]
}

// An object is JSON. Replies are built without the SDK's types, so that they are a check on those.
type object = map[string]any

type reply struct {
	status int
	body   object
	// code is set in a refusal.
	code string
}

// A handler runs with the mutex held.
type handler func(*http.Request) reply

func refuse(status int, code, format string, args ...any) reply {
	return reply{status: status, code: code, body: object{"error": object{"code": code, "message": fmt.Sprintf(format, args...), "details": object{}}}}
}

func invalid(field, format string, args ...any) reply {
	const code = "invalid_input"
	details := object{"fields": []object{{"name": field, "messages": []string{fmt.Sprintf(format, args...)}}}}
	return reply{status: http.StatusUnprocessableEntity, code: code, body: object{"error": object{"code": code, "message": "invalid input in field '" + field + "'", "details": details}}}
}

func created(body object) reply { return reply{status: http.StatusCreated, body: body} }
func found(body object) reply   { return reply{status: http.StatusOK, body: body} }
func noContent() reply          { return reply{status: http.StatusNoContent} }
func notFound() reply           { return refuse(http.StatusNotFound, "not_found", "resource not found") }
func locked() reply {
	return refuse(http.StatusLocked, "locked", "an action is running on the resource")
}

func (f *Fake) serve(out http.ResponseWriter, request *http.Request, handle handler) {
	status, body := f.answer(out.Header(), request, handle)
	if status == http.StatusNoContent {
		out.WriteHeader(status)
		return
	}
	out.Header().Set("Content-Type", "application/json")
	out.WriteHeader(status)
	_, _ = out.Write(body)
}

func (f *Fake) answer(header http.Header, request *http.Request, handle handler) (status int, body []byte) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.requests = append(f.requests, request.Pattern)
	var result reply
	switch token := strings.TrimPrefix(request.Header.Get("Authorization"), "Bearer "); {
	case !f.charge(header):
		result = refuse(http.StatusTooManyRequests, "rate_limit_exceeded", "limit of %.0f requests per hour reached", f.hourly())
	case !slices.Contains([]string{Token, ReadOnlyToken}, token):
		result = refuse(http.StatusUnauthorized, "unauthorized", "unable to authenticate")
	case token == ReadOnlyToken && request.Method != http.MethodGet:
		result = refuse(http.StatusForbidden, "token_readonly", "the token is only allowed to perform GET requests")
	default:
		result = handle(request)
	}
	f.refusals[result.code]++
	body, err := json.Marshal(result.body)
	if err != nil {
		panic(err)
	}
	return result.status, body
}

func (f *Fake) hourly() float64 { return float64(cmp.Or(f.settings.Hourly, 3600)) }

// charge takes one request from the rate limit, which refills evenly over an hour.
func (f *Fake) charge(header http.Header) (allowed bool) {
	now, hourly := time.Now(), f.hourly()
	f.spent, f.spentAt = max(0, f.spent-now.Sub(f.spentAt).Hours()*hourly), now
	if allowed = f.spent+1 <= hourly; allowed {
		f.spent++
	}
	header.Set("RateLimit-Limit", strconv.Itoa(int(hourly)))
	header.Set("RateLimit-Remaining", strconv.Itoa(int(math.Floor(hourly-f.spent))))
	header.Set("RateLimit-Reset", strconv.FormatInt(now.Add(time.Duration(f.spent/hourly*float64(time.Hour))).Unix(), 10))
	return allowed
}

// decoded gives a handler the request's body.
func decoded[Body any](handle func(Body) reply) handler {
	return func(request *http.Request) reply {
		var body Body
		if err := json.NewDecoder(request.Body).Decode(&body); err != nil {
			return refuse(http.StatusBadRequest, "json_error", "invalid JSON: %v", err)
		}
		return handle(body)
	}
}
