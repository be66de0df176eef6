// Package hetzner makes machines, volumes, networks, firewalls and keys in Hetzner Cloud.
package hetzner

import (
	"cmp"
	"errors"
	"maps"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/provider/cloud"
)

// Options tune a Cloud.
type Options struct {
	// Tick is the unit of all waits. By default it is a second, in which Hetzner allows one more request.
	Tick time.Duration
}

// A Cloud is Hetzner's API.
type Cloud struct {
	tick     time.Duration
	mutex    sync.Mutex
	projects map[credential]*project
}

var _ cloud.Cloud = (*Cloud)(nil)

// New returns a Cloud. It does no I/O.
func New(options Options) *Cloud {
	return &Cloud{tick: cmp.Or(options.Tick, time.Second), projects: map[credential]*project{}}
}

// Abilities implements cloud.Cloud.
func (c *Cloud) Abilities(config api.Provider) provider.Abilities {
	fits := func(from, to string) bool { return c.fits(endpointOf(config), from, to) }
	return provider.Abilities{Resize: true, GrowDisks: true, Power: true, Fits: fits}
}

func endpointOf(config api.Provider) string { return cmp.Or(config.Endpoint, hcloud.Endpoint) }

type credential struct{ endpoint, token string }

// A project is Hetzner's, and holds what all calls with its token share.
type project struct {
	credential
	client  *hcloud.Client
	tick    time.Duration
	used    time.Time
	watch   watch
	offer   cloud.Cache[catalogue]
	images  cloud.Cache[*hcloud.Image]
	grounds cloud.Cache[footing]
	// types are the latest catalogue's, however old.
	types atomic.Pointer[[]*hcloud.ServerType]
}

// A session is one call in a project.
type session struct {
	*project
	installation string
	// ownNetwork is the ID or name of the user's network, if machines join that.
	ownNetwork string
}

func (c *Cloud) open(account cloud.Account) (session, error) {
	key := credential{endpoint: endpointOf(account.Config)}
	if account.Config.Token != nil {
		key.token = strings.TrimSpace(string(account.Config.Token.Value))
	}
	if key.token == "" || strings.ContainsFunc(key.token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return session{}, api.Errorf(api.CodeInvalid, "hetzner: the token is empty, or holds spaces or characters that no token has").WithRemedy(tokenRemedy)
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.projects[key] == nil {
		maps.DeleteFunc(c.projects, func(_ credential, old *project) bool { return time.Since(old.used) > time.Hour })
		c.projects[key] = newProject(key, c.tick)
	}
	c.projects[key].used = time.Now()
	return session{project: c.projects[key], installation: account.Installation, ownNetwork: account.Config.Network}, nil
}

func newProject(key credential, tick time.Duration) *project {
	web := &http.Client{
		Transport: newBudget(),
		// A redirect would take the request, and perhaps a machine's private key, to a place that no manifest names.
		CheckRedirect: func(*http.Request, []*http.Request) error { return errRedirect },
	}
	// The SDK would not retry a locked resource, so call does all retrying.
	client := hcloud.NewClient(hcloud.WithEndpoint(key.endpoint), hcloud.WithToken(key.token), hcloud.WithHTTPClient(web),
		hcloud.WithApplication("drover", ""), hcloud.WithRetryOpts(hcloud.RetryOpts{MaxRetries: 0}))
	return &project{credential: key, client: client, tick: tick}
}

var errRedirect = errors.New("the endpoint redirects to another address")

// answer runs work in the account's project, and puts its error into words.
func answer[T any](c *Cloud, account cloud.Account, work func(session) (T, error)) (result T, err error) {
	s, err := c.open(account)
	if err != nil {
		return result, err
	}
	result, err = work(s)
	return result, s.explain(err)
}

// perform is answer for work with no result.
func (c *Cloud) perform(account cloud.Account, work func(session) error) error {
	s, err := c.open(account)
	if err != nil {
		return err
	}
	return s.explain(work(s))
}
