//go:build e2e

package harness

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"

	"github.com/drover/drover/api"
)

// A Server is a drover server on a test's home.
type Server struct {
	// URL stays the same across restarts. Token is an admin's.
	URL, Token string
	// Command is its present process.
	Command *Command

	home      *Home
	flags     []string
	variables []string
	runs      []*Command
}

// StartServer runs a server on loopback, with the home's present variables and these flags, and
// makes the commands that follow go through it. Call it again for another replica. When the test
// ends, servers are killed and the home is cleaned up without them.
func (h *Home) StartServer(flags ...string) *Server {
	h.T.Helper()
	h.Direct()
	s := &Server{home: h, flags: flags, variables: slices.Clone(h.variables), URL: "http://127.0.0.1:0"}
	s.Start()
	h.servers++
	s.Token = strings.TrimSpace(h.quietly("token", "create", fmt.Sprintf("admin-%d", h.servers), "--role", "admin").Exits(Done).Stdout)
	s.Use()
	return s
}

// Direct makes the commands that follow run the engine themselves.
func (h *Home) Direct() {
	for _, name := range []string{"DROVER_SERVER", "DROVER_TOKEN", "DROVER_PROJECT"} {
		h.Setenv(name, "")
	}
}

// Use makes the commands that follow go through this server, as its admin.
func (s *Server) Use() {
	s.home.Setenv("DROVER_SERVER", s.URL)
	s.home.Setenv("DROVER_TOKEN", s.Token)
}

// Client returns an admin's, which waits for the server to come back.
func (s *Server) Client() *api.Client {
	return api.NewClient(s.URL, &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).
		WithToken(s.Token).WithRetries(api.Retries{For: Patience})
}

// Start runs a server that has ended again, at the same address.
func (s *Server) Start() {
	s.home.T.Helper()
	others := s.home.variables
	s.home.variables = s.variables
	_, address, _ := strings.Cut(s.URL, "://")
	s.Command = s.home.Start(append([]string{"server", "--listen", address}, s.flags...)...)
	s.home.variables = others
	s.Command.serves, s.runs = true, append(s.runs, s.Command)
	s.URL = s.Command.Await(`listening on (\S+)\n`)[1]
}

// Kill is kill -9.
func (s *Server) Kill() { s.Command.Kill() }

// Restart is Kill and Start.
func (s *Server) Restart() {
	s.home.T.Helper()
	s.Kill()
	s.Start()
}

// Stop asks the server to hand over, and waits until it has.
func (s *Server) Stop() Result {
	s.home.T.Helper()
	s.signal(syscall.SIGTERM)
	return s.Command.Wait()
}

// Freeze is SIGSTOP.
func (s *Server) Freeze() { s.signal(syscall.SIGSTOP) }

// Thaw is SIGCONT.
func (s *Server) Thaw() { s.signal(syscall.SIGCONT) }

func (s *Server) signal(signal syscall.Signal) {
	s.home.T.Helper()
	Must(s.home.T, s.Command.process.Process.Signal(signal))
}

// PID is the present process's.
func (s *Server) PID() int { return s.Command.process.Process.Pid }

// Log returns what the server has printed, over all of its runs.
func (s *Server) Log() string {
	var all strings.Builder
	for _, run := range s.runs {
		all.WriteString(run.printed())
	}
	return all.String()
}

// serving reports whether a process is a server, or the agent of one.
func (h *Home) serving(p Process) bool {
	return slices.ContainsFunc(h.commands, func(c *Command) bool {
		return c.serves && (c.process.Process.Pid == p.PID || c.process.Process.Pid == p.Parent)
	})
}
