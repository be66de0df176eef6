//go:build e2e && linux

package etcd

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/artifact"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/pki"
)

// A lab runs the driver's bundles on real etcd, with no planner, store or agent in between.
type lab struct {
	t       *testing.T
	dir     string
	subnet  string
	view    *model.View
	ca      *pki.CA
	session *session
	running map[string]*exec.Cmd
}

func newLab(t *testing.T, version string, count int, config map[string]string) *lab {
	t.Helper()
	ca, err := pki.NewCA("lab", time.Now(), rand.Reader)
	must(t, err)
	subnet := fmt.Sprintf("127.%d.%d", 1+mathrand.IntN(250), mathrand.IntN(256))
	l := &lab{t: t, dir: t.TempDir(), subnet: subnet, view: blankView(subnet, version, count), ca: ca, running: map[string]*exec.Cmd{}}
	l.view.Target.Spec.Source, l.view.Target.Spec.Config = &api.Source{Kind: api.SourceRegistry}, config
	l.session = New().Open(l).(*session)
	t.Cleanup(func() {
		l.session.Close()
		for node := range l.running {
			l.stop(node, syscall.SIGKILL)
		}
	})
	return l
}

func (l *lab) Dial(ctx context.Context, _, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

func (l *lab) TLS(context.Context, *model.View) (*tls.Config, error) {
	leaf, err := l.ca.Issue(pki.Request{CommonName: "root", Client: true}, time.Now(), rand.Reader)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(leaf.Cert, leaf.Key)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(l.ca.CertPEM())
	return &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: roots}, err
}

func (l *lab) write(node, path string, data []byte) {
	path = filepath.Join(l.dir, node, path)
	must(l.t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(l.t, os.WriteFile(path, data, 0o600))
}

func (l *lab) stage(node string) model.Bundle {
	members := goalOf(l.t, l.view).Members
	bundle := members[slices.IndexFunc(members, func(m model.Member) bool { return m.ID.Node() == node })].Bundle
	for _, file := range bundle.Files {
		l.write(node, model.ConfigDir+"/"+file.Path, l.ca.CertPEM())
	}
	for _, file := range bundle.Live {
		want := file.Certificate
		leaf, err := l.ca.Issue(pki.Request{CommonName: want.CommonName, Names: want.Names, Server: want.Server, Client: want.Client}, time.Now(), rand.Reader)
		must(l.t, err)
		l.write(node, model.LiveDir+"/"+file.Path, leaf.Cert)
		l.write(node, model.LiveDir+"/"+want.KeyPath, leaf.Key)
	}
	software := filepath.Join(l.dir, node, model.SoftwareDir)
	must(l.t, errors.Join(os.RemoveAll(software), os.Mkdir(software, 0o700)))
	for _, refs := range []map[string]model.ArtifactRef{bundle.Software, bundle.Tools} {
		for name, ref := range refs {
			must(l.t, os.Symlink(l.fetch(ref), filepath.Join(software, name)))
		}
	}
	return bundle
}

func (l *lab) fetch(ref model.ArtifactRef) string {
	packages := New().Packages()
	at := slices.IndexFunc(packages, func(p artifact.Package) bool { return p.Name == ref.Package })
	if at < 0 {
		return filepath.Join(l.dir, ref.Version)
	}
	cache := artifact.New(os.Getenv("DROVER_CACHE"), "", artifact.Options{})
	entry, err := cache.Fetch(l.t.Context(), packages[at], ref, runtime.GOOS+"/"+runtime.GOARCH, "", nil)
	must(l.t, err)
	return entry.Dir
}

// start runs the goal's bundle on each node, stopping what ran there.
func (l *lab) start(nodes ...string) {
	for _, node := range nodes {
		id, bundle := memberOf(node), l.stage(node)
		boot, err := New().Boot(l.view, id)
		must(l.t, err)
		l.stop(node, syscall.SIGTERM)
		for _, words := range boot.Init {
			if err := l.command(node, words).Run(); err != nil {
				l.t.Fatalf("%v: %s", err, l.log(node))
			}
		}
		l.running[node] = l.command(node, slices.Concat(bundle.Run.Command, boot.Args))
		must(l.t, l.running[node].Start())
		marks := l.view.State.Members[id]
		marks.Version = bundle.Version
		l.view.State.Members[id] = marks
	}
}

func (l *lab) command(node string, words []string) *exec.Cmd {
	log, err := os.OpenFile(filepath.Join(l.dir, node, "log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	must(l.t, err)
	l.t.Cleanup(func() { log.Close() })
	command := exec.Command("./"+words[0], words[1:]...)
	command.Dir, command.Stdout, command.Stderr = filepath.Join(l.dir, node), log, log
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return command
}

func (l *lab) log(node string) string {
	text, err := os.ReadFile(filepath.Join(l.dir, node, "log"))
	must(l.t, err)
	return string(text)
}

func (l *lab) stop(node string, signal syscall.Signal) {
	if command := l.running[node]; command != nil {
		// It may have exited by itself, and it never exits with zero on a signal.
		_, _ = command.Process.Signal(signal), command.Wait()
		delete(l.running, node)
	}
}

func (l *lab) nodes() []string { return nodesByAge(l.view) }

func (l *lab) found() {
	l.start(l.nodes()...)
	l.awaitHealthy(l.nodes()...)
	l.view.State.Bootstrapped, l.view.State.Marks = true, goalOf(l.t, l.view).Marks
}

func (l *lab) observe() {
	l.view.Facts = noFacts()
	for node, command := range l.running {
		l.view.Facts.Members[memberOf(node)] = model.MemberFacts{Process: model.Process{State: model.ProcessRunning, PID: command.Process.Pid}}
	}
	must(l.t, l.session.Observe(l.t.Context(), l.view))
	for id, seat := range l.view.Facts.Groups[Role].Seats {
		marks := l.view.State.Members[id]
		_, err := os.Stat(filepath.Join(l.dir, id.Node(), walDir))
		marks.HadData, marks.Joined = err == nil, seat == model.Seated
		l.view.State.Members[id] = marks
	}
}

func (l *lab) await(what string, met func() bool) {
	l.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(askAgain) {
		if l.observe(); met() {
			return
		}
		if time.Now().After(deadline) {
			for node := range l.running {
				l.t.Logf("%s:\n%s", node, tellingLines(l.log(node)))
			}
			l.t.Fatalf("gave up waiting for %s: %+v", what, l.view.Facts)
		}
	}
}

func (l *lab) health(node string) model.Health { return l.view.Facts.Members[memberOf(node)].Health }

func (l *lab) awaitHealthy(nodes ...string) {
	l.t.Helper()
	l.await(fmt.Sprint(nodes, " to serve"), func() bool {
		return !slices.ContainsFunc(nodes, func(node string) bool { return l.health(node) != model.Healthy })
	})
}

// do repeats a step until it succeeds, and then once more, as a new owner might.
func (l *lab) do(step model.Step) {
	l.t.Helper()
	for range 2 {
		said := ""
		l.await(fmt.Sprintf("%+v", step), func() bool {
			err := l.session.Do(l.t.Context(), l.view, step)
			if wait, ok := errors.AsType[*model.NotYet](err); ok {
				if wait.Reason != said {
					said = wait.Reason
					l.t.Logf("%s %s%s: %s", step.Action, step.Member, step.Resource.ID, said)
				}
				return false
			}
			must(l.t, err)
			return true
		})
	}
	l.observe()
}

// ensure does the goal's tasks of one phase, all but a backup.
func (l *lab) ensure(phase model.Phase) {
	l.t.Helper()
	for _, resource := range goalOf(l.t, l.view).Resources {
		if resource.Phase == phase && resource.Kind != model.BackupResource {
			l.do(model.Step{Action: model.EnsureResource, Resource: resource})
			l.view.State.Resources[resource.ID] = resource
		}
	}
}

func (l *lab) roll(nodes ...string) {
	l.t.Helper()
	for _, node := range nodes {
		l.start(node)
		l.awaitHealthy(l.nodes()...)
	}
}

// pass carries out the whole of the next goal.
func (l *lab) pass() {
	l.t.Helper()
	marks := goalOf(l.t, l.view).Marks
	l.ensure(model.Before)
	l.roll(l.nodes()...)
	l.ensure(model.After)
	l.view.State.Marks = marks
}

func (l *lab) join() {
	l.t.Helper()
	node := addNode(l.view, l.subnet)
	l.do(model.Step{Action: model.Admit, Member: memberOf(node)})
	l.start(node)
	l.awaitHealthy(node)
	l.do(model.Step{Action: model.Promote, Member: memberOf(node)})
	l.awaitHealthy(node)
}

func (l *lab) conn(node string) *grpc.ClientConn {
	conn, err := l.session.ownConnection(l.t.Context(), l.view, node)
	must(l.t, err)
	l.t.Cleanup(func() { conn.Close() })
	return conn
}
