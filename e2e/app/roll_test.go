//go:build e2e

package app_test

import (
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/bench/contest"
	"github.com/drover/drover/e2e/harness"
)

const settle = 2 * time.Second

// BenchmarkZooKeeperRoll sets drover restart beside the least that a script would do to the same
// servers: followers first, each stopped and started, and all seen to serve and left to settle.
func BenchmarkZooKeeperRoll(b *testing.B) {
	c := newCluster(harness.New(b), "zookeeper", "3.9.6", nil)
	c.Spec.Update = api.Update{Settle: api.Duration(settle.String())}
	c.Apply()
	contest.Run(b, [2]contest.Side{
		{Name: "script", Turn: func() contest.Times { return contest.Times{"roll": {scriptedRoll(c)}} }},
		{Name: "drover", Turn: func() contest.Times { return contest.Times{"roll": {c.Do("restart").Took}} }},
	})
}

// A server is a member's command, to be run without Drover.
type server struct {
	address, folder string
	args, env       []string
	running         *exec.Cmd
}

func scriptedRoll(c *harness.Cluster) time.Duration {
	var servers []*server
	for _, node := range c.Status().Nodes {
		servers = append(servers, copyServer(c, node))
	}
	c.Do("stop")
	defer c.Do("start")
	for _, s := range servers {
		s.start(c.T)
		defer s.stop()
	}
	for _, s := range servers {
		s.await(c.T)
	}
	time.Sleep(settle)

	began := time.Now()
	leader := slices.IndexFunc(servers, func(s *server) bool { return strings.Contains(s.ask(), "Mode: leader") })
	for _, s := range slices.Concat(servers[leader+1:], servers[:leader+1]) {
		s.stop()
		s.start(c.T)
		for _, each := range servers {
			each.await(c.T)
		}
		time.Sleep(settle)
	}
	return time.Since(began)
}

func copyServer(c *harness.Cluster, node api.NodeStatus) *server {
	proc := filepath.Join("/proc", strconv.Itoa(node.Members[0].PID))
	words := func(name string) []string {
		return strings.Split(strings.TrimSuffix(string(c.Read(filepath.Join(proc, name))), "\x00"), "\x00")
	}
	folder, err := os.Readlink(filepath.Join(proc, "cwd"))
	harness.Must(c.T, err)
	program, err := os.Readlink(filepath.Join(proc, "exe"))
	harness.Must(c.T, err)
	return &server{address: node.Address, folder: folder, args: append([]string{program}, words("cmdline")[1:]...), env: words("environ")}
}

func (s *server) start(t testing.TB) {
	s.running = &exec.Cmd{Path: s.args[0], Args: s.args, Env: s.env, Dir: s.folder}
	harness.Must(t, s.running.Start())
}

func (s *server) stop() {
	_ = s.running.Process.Signal(syscall.SIGTERM)
	_ = s.running.Wait()
}

func (s *server) ask() string {
	conn, err := net.Dial("tcp", net.JoinHostPort(s.address, "2181"))
	if err != nil {
		return ""
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(3 * time.Second))
	_, _ = io.WriteString(conn, "srvr")
	answer, _ := io.ReadAll(conn)
	return string(answer)
}

func (s *server) await(t testing.TB) {
	for began := time.Now(); !strings.Contains(s.ask(), "Mode: "); time.Sleep(20 * time.Millisecond) {
		if time.Since(began) > harness.Patience {
			t.Fatalf("%s does not serve", s.address)
		}
	}
}
