package kubernetes

import (
	"context"
	"crypto/tls"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/driver/kubernetes/kube"
	"github.com/drover/drover/internal/driver/kubernetes/node"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/together"
)

const readyPath = "/readyz"

const (
	// patience is how long a member gets to answer. An API server gives its etcd two seconds.
	patience = 3 * time.Second
	// One that has yet to answer gets a tenth of its age, and at least startingPatience. So it holds
	// up no other's start, and is still heard on a slow machine.
	startingPatience = 300 * time.Millisecond
)

// A run is one process of a member. Its version is asked for once.
type run struct {
	pid      int
	answered bool
	version  string
}

// A probe is what one of a control node's members answered.
type probe struct {
	run
	id     model.MemberID
	client *kube.Client
	wait   time.Duration
	err    error
}

// Observe asks etcd and the control plane at once, and then all that depends on their answers.
func (s *session) Observe(ctx context.Context, view *model.View) error {
	narrow := datastoreView(view)
	var datastoreErr error
	var group together.Group
	group.Go(func() { datastoreErr = s.datastore.Observe(ctx, narrow) })
	probes, config, err := s.probeAll(ctx, view)
	group.Wait()
	if err := errors.Join(datastoreErr, err); err != nil {
		return err
	}
	adoptDatastoreFacts(&view.Facts, narrow.Facts)
	for _, p := range probes {
		view.Facts.Members[p.id] = p.report(view.Facts.Members[p.id])
	}
	shortenLogs(view)

	var client *kube.Client
	if servers := healthyServers(view); len(servers) > 0 {
		client = s.pool.Client(config, servers...)
		s.observeLead(ctx, view, client, probes)
		if err := s.addons.Observe(ctx, client, view); err != nil {
			view.Facts.Warnings = append(view.Facts.Warnings, "the add-ons cannot be checked: "+api.AsError(err).Message)
		}
	}
	node.Observe(ctx, presentWorkers(view), s.network, client)
	balancers().Observe(ctx, s.network, view)
	s.names.Observe(ctx, view)
	s.remember(probes)
	return ctx.Err()
}

// probeAll returns no credentials if nothing runs, since the CA may not exist yet.
func (s *session) probeAll(ctx context.Context, view *model.View) ([]probe, *tls.Config, error) {
	ports := map[string]int{apiServer: apiPort, controllerManager: controllerManagerPort, scheduler: schedulerPort}
	var probes []probe
	for id, facts := range view.Facts.Members {
		if ports[id.Name()] != 0 && facts.Process.State == model.ProcessRunning {
			probes = append(probes, s.newProbe(id, facts.Process))
		}
	}
	if len(probes) == 0 {
		return nil, nil, nil
	}
	config, err := s.credentials(ctx, view)
	if err != nil {
		return nil, nil, err
	}
	var group together.Group
	for i := range probes {
		p := &probes[i]
		p.client = s.pool.Client(config, kube.Server{Node: p.id.Node(), Address: driver.HostPort(addressOf(view, p.id.Node()), ports[p.id.Name()])})
		group.Go(func() { p.ask(ctx) })
	}
	group.Wait()
	return probes, config, nil
}

func (s *session) newProbe(id model.MemberID, process model.Process) probe {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := probe{id: id, run: s.runs[id], wait: patience}
	if p.pid != process.PID {
		p.run = run{pid: process.PID}
	}
	// A first observation may be the only one, as for a status, and so takes its time.
	if s.watching && !p.answered {
		p.wait = min(max(process.Uptime/10, startingPatience), patience)
	}
	return p
}

func (s *session) remember(probes []probe) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.runs, s.watching = map[model.MemberID]run{}, true
	for _, p := range probes {
		s.runs[p.id] = p.run
	}
}

// ask counts a member as healthy only once it has said what version it is.
func (p *probe) ask(ctx context.Context) {
	health, version := "/healthz", "/metrics"
	if p.id.Name() == apiServer {
		health, version = readyPath, "/version"
	}
	_, p.err = askFor(ctx, p.client, health, p.wait)
	_, refused := errors.AsType[*kube.StatusError](p.err)
	if p.answered = p.answered || p.err == nil || refused; p.err != nil || p.version != "" {
		return
	}
	var answer string
	if answer, p.err = askFor(ctx, p.client, version, patience); p.err != nil {
		return
	}
	if found := regexp.MustCompile(`(?:"gitVersion": ?|git_version=)"v(\d+\.\d+\.\d+)`).FindStringSubmatch(answer); found != nil {
		p.version = found[1]
	}
}

func askFor(ctx context.Context, client *kube.Client, path string, wait time.Duration) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	return client.Text(ctx, path)
}

func (p *probe) report(facts model.MemberFacts) model.MemberFacts {
	facts.Version = p.version
	status, refused := errors.AsType[*kube.StatusError](p.err)
	switch {
	case p.err == nil:
		facts.Health = model.Healthy
	case refused:
		facts.Health, facts.Detail = model.Unhealthy, failedChecks(status.Message)
	case strings.Contains(p.err.Error(), "connection refused"):
		facts.Detail = "it runs, and does not listen yet"
	case strings.Contains(p.err.Error(), context.DeadlineExceeded.Error()):
		facts.Detail = "it does not answer"
	default:
		facts.Detail = "it does not answer: " + cause(p.err)
	}
	return facts
}

// cause drops the client's preamble, which speaks of an API server whatever was called.
func cause(err error) string {
	message := api.AsError(err).Message
	if _, rest, found := strings.Cut(message, "does not answer: "); found {
		return rest
	}
	return message
}

// failedChecks reduces a health page to the checks that fail.
func failedChecks(page string) string {
	const shown = 3
	var failed []string
	for line := range strings.Lines(page) {
		if rest, fails := strings.CutPrefix(line, "[-]"); fails {
			name, _, _ := strings.Cut(rest, " ")
			failed = append(failed, name)
		}
	}
	if len(failed) == 0 {
		first, _, _ := strings.Cut(page, "\n")
		return first
	}
	return "it fails the checks " + strings.Join(failed[:min(len(failed), shown)], ", ")
}

// shortenLogs reduces the last words of the control plane's members to why they exited.
func shortenLogs(view *model.View) {
	for id, facts := range view.Facts.Members {
		if facts.Process.Log != "" && slices.Contains([]string{apiServer, controllerManager, scheduler}, id.Name()) {
			facts.Process.Log = tellingLines(facts.Process.Log)
			view.Facts.Members[id] = facts
		}
	}
}

// tellingLines keeps the last error, which the programs bury under their usage text or a stack trace.
func tellingLines(log string) string {
	complaint := regexp.MustCompile(`(?m)^(?:Error: |panic: |F\d{4} [^\]]*\] |E\d{4} [^\]]*\] "command failed" err=).*`)
	found := complaint.FindAllString(log, -1)
	if len(found) == 0 {
		return log
	}
	return regexp.MustCompile(`^[EF]\d{4} [^\]]*\] `).ReplaceAllString(found[len(found)-1], "")
}
