package app

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/pack"
	"github.com/drover/drover/internal/together"
)

const (
	maxAnswerBytes = 256 << 10
	// answerPause ends an answer that has satisfied some of its probes, on a connection that stays open.
	answerPause = 200 * time.Millisecond
)

// A question is all that makes two probes ask the same.
type question struct {
	script, send, path string
	port               int
	tls                bool
	limit              time.Duration
}

// An answer is shared by the probes that asked its question.
type answer struct {
	probes []*pack.Probe
	text   string
	// failure is empty if the script, the connection or the request succeeded.
	failure string
	// silent is set if nothing was heard, and busy if a script said "not yet".
	silent, busy bool
}

// A verdict has no problem if its probe passed.
type verdict struct {
	problem, progress string
	silent            bool
}

func (s *session) probe(ctx context.Context, c *cluster, m *member) (sight, error) {
	probes := m.role.Probes
	answers, asked := map[*pack.Probe]*answer{}, map[question]*answer{}
	for _, probe := range []*pack.Probe{probes.Ready, probes.Health, probes.Leader, probes.Version} {
		if probe == nil {
			continue
		}
		q, err := c.question(m, probe)
		if err != nil {
			return sight{}, c.cannotRender(m, err)
		}
		if asked[q] == nil {
			asked[q] = &answer{}
		}
		answers[probe], asked[q].probes = asked[q], append(asked[q].probes, probe)
	}
	var asking together.ErrGroup
	for q, a := range asked {
		asking.Go(func() error { return s.ask(ctx, c, m, q, a) })
	}
	if err := asking.Wait(); err != nil {
		return sight{}, err
	}
	seen := sight{ready: answers[probes.Ready].verdict("ready", probes.Ready), health: answers[probes.Health].verdict("health", probes.Health)}
	seen.leads = probes.Leader != nil && answers[probes.Leader].verdict("leader", probes.Leader).problem == ""
	if probe := probes.Version; probe != nil && answers[probe].verdict("version", probe).problem == "" {
		seen.version = probe.Expect.FindStringSubmatch(answers[probe].text)[1]
	}
	return seen, nil
}

func (c *cluster) question(m *member, probe *pack.Probe) (question, error) {
	q := question{script: probe.Run, path: probe.HTTP, port: c.ports(m)[probe.Port], tls: probe.TLS, limit: probe.Limit()}
	if probe.Send == nil {
		return q, nil
	}
	scope, err := c.scope(m)
	if err == nil {
		q.send, err = probe.Send.Render(scope)
	}
	return q, err
}

func (a *answer) verdict(name string, probe *pack.Probe) verdict {
	switch {
	case probe == nil:
		return verdict{}
	case a.busy:
		return verdict{problem: a.failure, progress: a.failure}
	case a.failure != "":
		return verdict{problem: fmt.Sprintf("its %s probe %s", name, a.failure), silent: a.silent}
	case probe.Expect != nil && !probe.Expect.MatchString(a.text):
		return verdict{problem: fmt.Sprintf("its %s probe expects %s, and got: %s", name, probe.Expect, firstLine(a.text))}
	}
	return verdict{}
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	return lastLine(strings.ToValidUTF8(line, "?"), "nothing")
}

// ask fills in the answer. Its error is Drover's own trouble, and never the member's.
func (s *session) ask(ctx context.Context, c *cluster, m *member, q question, a *answer) error {
	if q.script != "" {
		return s.askScript(ctx, c, m, q, a)
	}
	filler, err := s.filler(ctx, c)
	if err != nil {
		return err
	}
	q.send = filler.Replace(q.send)
	limited, cancel := context.WithTimeout(ctx, q.limit)
	defer cancel()
	switch err := s.askPort(limited, c, m, q, a); {
	case errors.Is(err, model.ErrFenced):
		return err
	case err != nil && limited.Err() != nil:
		a.failure, a.silent = fmt.Sprintf("got no answer in %s", q.limit), true
	case err != nil && strings.Contains(err.Error(), "connection refused"):
		a.failure = fmt.Sprintf("finds nothing listening on port %d", q.port)
	case err != nil:
		a.failure = "failed: " + err.Error()
	}
	return nil
}

func (s *session) askScript(ctx context.Context, c *cluster, m *member, q question, a *answer) error {
	outcome, err := s.script(ctx, c, m, model.Hook{Name: "a probe", Script: q.script, Env: c.variables(m), Limit: q.limit}, nil)
	switch a.text = outcome.Output; {
	case errors.Is(err, model.ErrFenced):
		return err
	case err != nil:
		a.failure, a.silent = "could not run: "+err.Error(), true
	case outcome.Status == model.NotYetStatus:
		a.failure, a.busy = lastLine(outcome.Output, "not yet"), true
	case outcome.Failure != "":
		a.failure, a.silent = strings.TrimSuffix(outcome.Failure+": "+lastLine(outcome.Output, ""), ": "), outcome.Status < 0
	}
	return nil
}

func (s *session) askPort(ctx context.Context, c *cluster, m *member, q question, a *answer) error {
	address := pack.HostPort(m.peer.Address, q.port)
	plain, err := s.network.Dial(ctx, m.node.Name, address)
	if err != nil {
		return err
	}
	defer plain.Close()
	defer context.AfterFunc(ctx, func() { plain.Close() })()
	conn := plain
	if q.tls {
		config, err := s.tlsConfig(ctx, c.View)
		if err != nil {
			return err
		}
		config.ServerName = m.peer.Address
		secured := tls.Client(plain, config)
		if err := secured.HandshakeContext(ctx); err != nil {
			return err
		}
		conn = secured
	}
	if q.path != "" {
		return a.get(ctx, conn, "http://"+address+q.path)
	}
	if q.send != "" {
		if _, err := io.WriteString(conn, q.send); err != nil {
			return err
		}
	}
	return a.read(conn)
}

// get follows no redirect, and so reaches nothing but the member.
func (a *answer) get(ctx context.Context, conn net.Conn, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	request.Close = true
	if err := request.Write(conn); err != nil {
		return err
	}
	response, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, 2*maxAnswerBytes)), request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
	if a.text = string(body); response.StatusCode/100 != 2 {
		a.failure = "got the status " + response.Status
	}
	return err
}

// read stops as soon as every probe has what it expects.
func (a *answer) read(conn net.Conn) error {
	buffer := make([]byte, 16<<10)
	for len(a.text) < maxAnswerBytes {
		met := 0
		for _, probe := range a.probes {
			if probe.Expect == nil || probe.Expect.MatchString(a.text) {
				met++
			}
		}
		if met == len(a.probes) {
			break
		}
		if met > 0 && a.text != "" {
			_ = conn.SetReadDeadline(time.Now().Add(answerPause)) // Without it, the probe's own limit ends the wait.
		}
		n, err := conn.Read(buffer)
		a.text += string(buffer[:n])
		switch {
		case errors.Is(err, io.EOF), errors.Is(err, os.ErrDeadlineExceeded), err != nil && a.text != "":
			return nil
		case err != nil:
			return err
		}
	}
	return nil
}
