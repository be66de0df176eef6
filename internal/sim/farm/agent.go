package farm

import (
	"context"
	"io"
	"net"
	"strings"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
)

// A machine has one member.
type machine struct {
	id, clusterID, cluster, node, zone, address string

	epoch           int64
	cut, hung, off  bool
	staged, bundle  bundle
	process         model.Process
	started         time.Time
	starts, reboots int
	loginKeys       string
	mesh            model.MeshFacts
	record          []byte
}

// A bundle is the little of a host.Bundle that a machine keeps.
type bundle struct {
	digests       model.Digests
	version       string
	broken        bool
	renew, expire time.Time
}

func (m *machine) serves() bool { return m.process.State == model.ProcessRunning && !m.hung }

// An agent is one connection to a machine.
type agent struct {
	farm   *Farm
	id     string
	epoch  int64
	closed bool
}

func (a *agent) read(look func(*machine) error) error {
	a.farm.mu.Lock()
	defer a.farm.mu.Unlock()
	m := a.farm.machines[a.id]
	if a.closed || !a.farm.reaches(m) {
		return api.Errorf(api.CodeUnavailable, "the connection broke")
	}
	return look(m)
}

func (a *agent) change(edit func(*machine)) error {
	return a.read(func(m *machine) error {
		if a.epoch == 0 || a.epoch < m.epoch {
			return model.ErrFenced
		}
		edit(m)
		return nil
	})
}

func (a *agent) Members(ctx context.Context) (map[string]model.Process, error) {
	state, err := a.State(ctx)
	return state.Members, err
}

func (a *agent) State(context.Context) (state host.State, err error) {
	err = a.read(func(m *machine) error {
		state = host.State{Members: map[string]model.Process{}, Reboots: m.reboots, LoginKeys: m.loginKeys, Mesh: m.mesh}
		if process := m.process; process.State != "" {
			if process.State == model.ProcessRunning {
				process.Uptime = time.Since(m.started)
			}
			state.Members[Kind] = process
		}
		return nil
	})
	return state, err
}

func (a *agent) Logs(context.Context, string, int, bool) (log io.ReadCloser, err error) {
	err = a.read(func(m *machine) error {
		log = io.NopCloser(strings.NewReader(m.node + " is " + string(m.process.State) + "\n"))
		return nil
	})
	return log, err
}

// Dial succeeds if the member at the address serves, and carries nothing.
func (a *agent) Dial(_ context.Context, address string) (net.Conn, error) {
	err := a.read(func(*machine) error {
		name, _, _ := net.SplitHostPort(address)
		if peer := a.farm.addresses[name]; !a.farm.reaches(peer) || !peer.serves() {
			return api.Errorf(api.CodeUnavailable, "%s does not answer", address)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	near, far := net.Pipe()
	return near, far.Close()
}

func (a *agent) Push(context.Context, host.Artifact) error { return a.change(func(*machine) {}) }

func (a *agent) Stage(_ context.Context, _ string, staged host.Bundle) error {
	return a.change(func(m *machine) {
		m.cluster = staged.Run.Env[clusterVariable]
		m.staged = bundle{staged.Digests, staged.Version, staged.Run.Env[Broken] != "", staged.Renew, staged.Expire}
		if m.process.Staged = staged.Digests.Whole; m.process.State == "" {
			m.process.State = model.ProcessAbsent
		}
	})
}

func (a *agent) Start(_ context.Context, _ string, start host.Start) error {
	return a.change(func(m *machine) {
		if start.Staged != "" {
			m.bundle = m.staged
		}
		a.farm.counts.Starts++
		m.starts, m.started, m.hung = m.starts+1, time.Now(), false
		m.process = model.Process{
			State: model.ProcessRunning, PID: m.starts, HasData: true, Staged: m.process.Staged, BundleVersion: m.bundle.version,
			Restart: m.bundle.digests.Restart, Live: m.bundle.digests.Live, Renew: m.bundle.renew, Expire: m.bundle.expire,
		}
		if m.bundle.broken {
			m.process.State, m.process.PID = model.ProcessCrashing, 0
			m.process.Exit, m.process.Log = "exit status 1", "the setting broken is not valid"
		}
	})
}

func (a *agent) Reload(context.Context, string, string) error {
	return a.change(func(m *machine) {
		m.bundle = m.staged
		m.process.Live, m.process.Renew, m.process.Expire = m.bundle.digests.Live, m.bundle.renew, m.bundle.expire
	})
}

func (a *agent) Stop(context.Context, string) error {
	return a.change(func(m *machine) { m.process.State, m.process.PID = model.ProcessStopped, 0 })
}

func (a *agent) SetAside(context.Context, string, int) error {
	return a.change(func(m *machine) { m.process = model.Process{State: model.ProcessAbsent, Staged: m.process.Staged} })
}

func (a *agent) Reboot(_ context.Context, count int) error {
	return a.change(func(m *machine) { m.reboots = count })
}

func (a *agent) Authorize(_ context.Context, keys []string) error {
	return a.change(func(m *machine) { m.loginKeys = model.LoginKeysDigest(keys) })
}

func (a *agent) Close() error {
	a.farm.mu.Lock()
	defer a.farm.mu.Unlock()
	if !a.closed {
		a.closed = true
		a.farm.counts.Open--
	}
	return nil
}
