package engine

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/artifact"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
)

// A toy is a kind of software with one plain role. Its settings steer it: with crash it exits
// and logs its files, with panic its driver does, and with backup a backup precedes the change.
type toy struct{}

// A plainToy has no backups.
type plainToy struct{ driver.Driver }

func (toy) Complete(spec api.Spec) (api.Spec, []api.Problem) {
	if len(spec.Pools) == 0 {
		spec.Pools = map[string]api.Pool{"main": {Count: 2}}
	}
	return spec, nil
}

func (toy) Goal(view *model.View, pass model.Pass) (model.Goal, error) {
	spec := view.Target.Spec
	goal := model.Goal{Roles: []model.Role{{Name: "toy"}}}
	trust := model.File{Path: "ca.crt", Trust: pass.Trust.Trusted}
	if spec.TLS != nil {
		for _, secret := range spec.TLS.Trust {
			trust.Secrets = append(trust.Secrets, secret.Ref)
		}
	}
	for _, node := range pass.Nodes {
		bundle := model.Bundle{
			Version:  spec.Version,
			Software: map[string]model.ArtifactRef{"toy": {Package: "toy", Version: spec.Version, Source: spec.Source}},
			Run:      model.Run{Command: []string{"toy"}, DataPath: "data"},
			Files:    []model.File{{Path: "toy.conf", Text: fmt.Sprint(spec.Config)}, trust},
			Live: []model.File{{Path: "toy.crt", Certificate: &model.Certificate{
				KeyPath: "toy.key", Signer: pass.Trust.Signer, CommonName: node.Name, Names: []string{"toy.test"},
				Server: true, Renewals: view.Target.Renewals,
			}}},
		}
		if spec.Config["one-file"] != "" {
			bundle.Files = append(bundle.Files, model.File{Path: "toy.pem", Certificate: &model.Certificate{
				KeyPath: "toy.pem", Signer: pass.Trust.Signer, CommonName: node.Name, Client: true,
			}})
		}
		if restore := view.Target.Restore; restore.Generation > 0 {
			bundle.Tools = map[string]model.ArtifactRef{"backup": {Package: model.BackupPackage, Version: restore.Backup.ID}}
		}
		goal.Members = append(goal.Members, model.Member{ID: model.NewMemberID(node.Name, "toy"), Roles: []string{"toy"}, Bundle: bundle})
	}
	if mark := spec.Config["backup"]; mark != "" {
		goal.Resources = []model.Resource{{ID: "backup", Kind: model.BackupResource, Digest: mark, Phase: model.Before, Reason: "before " + mark, Task: true}}
	}
	return goal, nil
}

func (toy) Packages() []artifact.Package {
	return []artifact.Package{{Name: "toy", Program: "toy", VersionArgs: []string{"--version"}, VersionPrefix: "toy "}}
}

func (toy) Boot(_ *model.View, member model.MemberID) (model.Boot, error) {
	return model.Boot{Args: []string{string(member)}}, nil
}

func (toy) Endpoints(view *model.View) map[string][]string {
	return map[string][]string{"client": slices.Sorted(maps.Keys(view.State.Machines))}
}

func (t toy) Access(view *model.View, credentials driver.Credentials) (api.Access, []string) {
	return api.Access{
		ClusterID:     view.ID,
		Files:         map[string][]byte{"ca": credentials.CAs, "cert": credentials.Cert, "key": credentials.Key},
		FileVariables: map[string]string{"TOY_KEY": "key"},
	}, t.Endpoints(view)["client"]
}

func (t toy) Open(network driver.Network) driver.Session { return toySession{network} }

func (t toy) Backup(_ context.Context, _ driver.Session, view *model.View, to io.Writer) error {
	_, err := io.WriteString(to, "toy data of "+view.Name)
	return err
}

func (toy) Inspect(path string) (driver.Contents, error) {
	data, err := os.ReadFile(path)
	if err == nil && !bytes.HasPrefix(data, []byte("toy data")) {
		err = api.Errorf(api.CodeInvalid, "this is no toy's data")
	}
	return driver.Contents{Position: int64(len(data))}, err
}

type toySession struct{ network driver.Network }

// Observe finds a member healthy if mutual TLS with it works.
func (s toySession) Observe(ctx context.Context, view *model.View) error {
	for id, member := range view.Facts.Members {
		if member.Process.State != model.ProcessRunning {
			continue
		}
		if view.Target.Spec.Config["panic"] != "" {
			panic("the toy broke")
		}
		config, err := s.network.TLS(ctx, view)
		if err != nil {
			return err
		}
		member.Health, member.Version = model.Healthy, member.Process.BundleVersion
		conn, err := s.network.Dial(ctx, id.Node(), "toy.test:1")
		if err == nil {
			err = greet(conn, config)
		}
		if err != nil {
			member.Health, member.Detail = model.Unhealthy, err.Error()
		}
		view.Facts.Members[id] = member
	}
	return nil
}

func greet(conn net.Conn, config *tls.Config) error {
	defer conn.Close()
	config = config.Clone()
	config.ServerName = "toy.test"
	_, err := tls.Client(conn, config).Read(make([]byte, 1))
	return err
}

func (toySession) Do(context.Context, *model.View, model.Step) error { return nil }
func (toySession) Close() error                                      { return nil }

// A yard is a provider of machines in memory.
type yard struct {
	mu       sync.Mutex
	machines map[string]*toyMachine
	// refusal is what Check answers.
	refusal error
	// down makes every machine unreachable.
	down bool
	// connections counts those ever made, and open those not closed.
	connections, open int
}

type toyMachine struct {
	node, cluster  string
	epoch          int64
	artifacts      map[string]string
	staged, bundle *host.Bundle
	process        model.Process
	starts         []host.Start
	rebootAsks     int
	reboots        int
	loginKeys      []string
	// broken counts the times that its connections were cut.
	broken int
}

func (y *yard) with(change func()) {
	y.mu.Lock()
	defer y.mu.Unlock()
	change()
}

func (y *yard) Check(context.Context, api.Provider, api.Pool) (string, error) {
	return platform, y.refusal
}

func (y *yard) Ensure(_ context.Context, machine model.Machine) (model.Location, error) {
	y.with(func() {
		if y.machines[machine.ID] == nil {
			y.machines[machine.ID] = &toyMachine{node: machine.Node.Name, artifacts: map[string]string{}}
		}
	})
	return model.Location{Address: "192.0.2.1", Platform: platform, Folder: "/yard/" + machine.ID}, nil
}

func (y *yard) Connect(_ context.Context, machine model.Machine, claim host.Claim) (host.Host, error) {
	y.mu.Lock()
	defer y.mu.Unlock()
	found := y.machines[machine.ID]
	switch {
	case y.down:
		return nil, api.Errorf(api.CodeUnavailable, "no route")
	case found == nil:
		return nil, provider.ErrGone
	case claim.Epoch != 0 && claim.Epoch < found.epoch:
		return nil, model.ErrFenced
	}
	found.cluster, found.epoch = claim.Cluster, max(found.epoch, claim.Epoch)
	y.connections++
	y.open++
	return &toyHost{yard: y, id: machine.ID, epoch: claim.Epoch, broken: found.broken}, nil
}

func (y *yard) Delete(_ context.Context, machine model.Machine, _ host.Claim) error {
	y.with(func() { delete(y.machines, machine.ID) })
	return nil
}

func (y *yard) List(context.Context, api.Provider) (ids []string, err error) {
	y.with(func() { ids = slices.Collect(maps.Keys(y.machines)) })
	return ids, nil
}

type toyHost struct {
	yard   *yard
	id     string
	epoch  int64
	broken int
}

func (h *toyHost) read(look func(*toyMachine) error) error {
	h.yard.mu.Lock()
	defer h.yard.mu.Unlock()
	machine := h.yard.machines[h.id]
	if h.yard.down || machine == nil || machine.broken != h.broken {
		return api.Errorf(api.CodeUnavailable, "the connection broke")
	}
	return look(machine)
}

func (h *toyHost) change(edit func(*toyMachine)) error {
	return h.read(func(m *toyMachine) error {
		if h.epoch == 0 || h.epoch < m.epoch {
			return model.ErrFenced
		}
		edit(m)
		return nil
	})
}

func (h *toyHost) Members(context.Context) (map[string]model.Process, error) {
	members := map[string]model.Process{}
	return members, h.read(func(m *toyMachine) error {
		if m.process.State != "" {
			members["toy"] = m.process
		}
		return nil
	})
}

func (h *toyHost) State(ctx context.Context) (state host.State, err error) {
	if state.Members, err = h.Members(ctx); err != nil {
		return state, err
	}
	err = h.read(func(m *toyMachine) error {
		state.Reboots, state.LoginKeys = m.reboots, model.LoginKeysDigest(m.loginKeys)
		return nil
	})
	return state, err
}

func (h *toyHost) Reboot(_ context.Context, count int) error {
	return h.change(func(m *toyMachine) {
		if m.rebootAsks++; m.rebootAsks%3 == 0 { // It takes a while to go down.
			m.reboots = count
		}
	})
}

func (h *toyHost) Authorize(_ context.Context, keys []string) error {
	return h.change(func(m *toyMachine) { m.loginKeys = keys })
}

func (m *toyMachine) log() string {
	return "toy starting\n" + string(m.bundle.Files["ca.crt"]) + string(m.bundle.Live["toy.key"]) + "toy done\n"
}

func (h *toyHost) Logs(context.Context, string, int, bool) (log io.ReadCloser, err error) {
	err = h.read(func(m *toyMachine) error {
		log = io.NopCloser(strings.NewReader(m.log()))
		return nil
	})
	return log, err
}

func (h *toyHost) Dial(context.Context, string) (conn net.Conn, err error) {
	err = h.read(func(m *toyMachine) error {
		conn = m.accept()
		return nil
	})
	return conn, err
}

func (h *toyHost) Push(_ context.Context, artifact host.Artifact) error {
	if digest, err := host.TreeDigest(artifact.Dir); err != nil || digest != artifact.Digest {
		return api.Errorf(api.CodeFailed, "the artifact has the wrong digest")
	}
	backup, _ := os.ReadFile(filepath.Join(artifact.Dir, model.BackupFile))
	return h.change(func(m *toyMachine) { m.artifacts[artifact.Digest] = string(backup) })
}

func (h *toyHost) Stage(_ context.Context, _ string, bundle host.Bundle) error {
	return h.change(func(m *toyMachine) {
		m.staged, m.process.Staged = &bundle, bundle.Digests.Whole
		if m.process.State == "" {
			m.process.State = model.ProcessAbsent
		}
	})
}

func (h *toyHost) Start(_ context.Context, _ string, start host.Start) error {
	return h.change(func(m *toyMachine) {
		if m.starts = append(m.starts, start); start.Staged != "" {
			m.bundle = m.staged
		}
		digests := m.bundle.Digests
		m.process = model.Process{
			State: model.ProcessRunning, PID: len(m.starts), HasData: true, Staged: m.process.Staged,
			Restart: digests.Restart, Live: digests.Live, BundleVersion: m.bundle.Version, Renew: m.bundle.Renew, Expire: m.bundle.Expire,
		}
		if bytes.Contains(m.bundle.Files["toy.conf"], []byte("crash")) {
			m.process.State, m.process.Exit, m.process.Log = model.ProcessCrashing, "exit status 1", m.log()
		}
	})
}

func (h *toyHost) Reload(context.Context, string, string) error {
	return h.change(func(m *toyMachine) {
		m.bundle, m.process.Live, m.process.Renew, m.process.Expire = m.staged, m.staged.Digests.Live, m.staged.Renew, m.staged.Expire
	})
}

func (h *toyHost) Stop(context.Context, string) error {
	return h.change(func(m *toyMachine) { m.process.State = model.ProcessStopped })
}

func (h *toyHost) SetAside(context.Context, string, int) error {
	return h.change(func(m *toyMachine) { m.process = model.Process{State: model.ProcessAbsent, Staged: m.process.Staged} })
}

func (h *toyHost) Close() error {
	h.yard.with(func() { h.yard.open-- })
	return nil
}
