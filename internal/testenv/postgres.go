package testenv

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

// PostgresPassword is in every URL given here, for tests that look for it where it must not be.
const PostgresPassword = "marker-of-the-database"

// keeper starts and stops a server on the orders that it reads. Its input ends however the test
// process does, and then it leaves neither server nor folder.
const keeper = `trap '' PIPE
while read -r order; do
	case $order in
	start) "$@" >>log 2>&1 </dev/null & pid=$! ;;
	*) kill -"$order" $pid; wait $pid; pid= ;;
	esac
	echo done
done
[ -z "$pid" ] || { kill -QUIT $pid; wait $pid; }
rm -rf "$PWD"`

// shared is the test binary's own server. Nothing on it outlives the tests, so it does not sync.
var shared = sync.OnceValues(func() (*Server, error) { return newServer("fsync=off", "full_page_writes=off") })

// OnPostgres reports whether DROVER_TEST_DATABASE asks for PostgreSQL in place of SQLite.
func OnPostgres() bool { return os.Getenv("DROVER_TEST_DATABASE") == "postgres" }

// Database returns what Postgres does if OnPostgres, and otherwise nothing, which means SQLite.
func Database(tb testing.TB) string {
	tb.Helper()
	if !OnPostgres() {
		return ""
	}
	return Postgres(tb)
}

// Postgres returns the URL of an empty database, on a server that the test binary's tests share.
func Postgres(tb testing.TB) string {
	tb.Helper()
	Need(tb, postgresPrograms() != "", "PostgreSQL is not installed")
	server, err := shared()
	if err != nil {
		tb.Fatal(err)
	}
	return server.Database(tb)
}

// A Server is a PostgreSQL server that listens on a socket in a temporary folder.
type Server struct {
	dir     string
	keeper  *exec.Cmd
	orders  io.WriteCloser
	answers *bufio.Reader
}

// StartPostgres starts a server for one test to stop and start. It syncs as a real one does.
func StartPostgres(tb testing.TB) *Server {
	tb.Helper()
	Need(tb, postgresPrograms() != "", "PostgreSQL is not installed")
	server, err := newServer()
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(server.close)
	return server
}

// Database returns the URL of a new, empty database.
func (s *Server) Database(tb testing.TB) string {
	tb.Helper()
	name := "test_" + strings.ToLower(rand.Text())
	if err := s.exec("CREATE DATABASE " + name); err != nil {
		tb.Fatal(err)
	}
	// The folder goes in the end anyway. This keeps it small meanwhile.
	tb.Cleanup(func() { _ = s.exec("DROP DATABASE " + name + " WITH (FORCE)") })
	return s.url(name)
}

// Stop ends every session and shuts the server down.
func (s *Server) Stop(tb testing.TB) { s.must(tb, s.order("INT")) }

// Crash ends the server without a checkpoint, so that it must recover.
func (s *Server) Crash(tb testing.TB) { s.must(tb, s.order("QUIT")) }

// Start follows Stop or Crash, and returns once the server answers.
func (s *Server) Start(tb testing.TB) { s.must(tb, s.start()) }

func (s *Server) must(tb testing.TB, err error) {
	if err != nil {
		tb.Fatalf("PostgreSQL in %s: %v", s.dir, err)
	}
}

// PostgresProgram returns the path of one of PostgreSQL's programs, such as pg_dump.
func PostgresProgram(name string) string { return filepath.Join(postgresPrograms(), name) }

func postgresPrograms() string {
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(found) > 0 {
		return filepath.Dir(found[len(found)-1])
	}
	if path, err := exec.LookPath("initdb"); err == nil {
		return filepath.Dir(path)
	}
	return ""
}

func newServer(settings ...string) (*Server, error) {
	// A socket's path is short, and another user must reach it, so TMPDIR will not do.
	dir, err := os.MkdirTemp("/tmp", "drover-postgres-")
	if err != nil {
		return nil, err
	}
	s := &Server{dir: dir}
	if err := s.launch(settings); err != nil {
		s.close()
		return nil, fmt.Errorf("starting PostgreSQL: %w", err)
	}
	return s, nil
}

func (s *Server) launch(settings []string) error {
	owner, err := unprivileged(s.dir)
	if err != nil {
		return err
	}
	args := []string{"-c", keeper, "keeper", PostgresProgram("postgres"), "-D", "data", "-k", s.dir}
	for _, setting := range append(settings, "listen_addresses=", "max_connections=400", "shared_buffers=64MB") {
		args = append(args, "-c", setting)
	}
	s.keeper = exec.Command("sh", args...)
	s.keeper.Dir, s.keeper.SysProcAttr = s.dir, &syscall.SysProcAttr{Credential: owner, Setpgid: true}
	if s.orders, err = s.keeper.StdinPipe(); err != nil {
		return err
	}
	answers, err := s.keeper.StdoutPipe()
	if err != nil {
		return err
	}
	s.answers = bufio.NewReader(answers)
	if err := s.keeper.Start(); err != nil {
		return err
	}
	// Like most real ones, its databases do not sort text by bytes.
	initdb := exec.Command(PostgresProgram("initdb"), "-D", "data", "-U", "drover", "--auth=trust", "--no-sync",
		"--encoding=UTF8", "--locale=C", "--locale-provider=icu", "--icu-locale=en-US")
	initdb.Dir, initdb.SysProcAttr = s.dir, &syscall.SysProcAttr{Credential: owner}
	if output, err := initdb.CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, output)
	}
	return s.start()
}

// unprivileged gives the folder to another user if this one is root, whom PostgreSQL refuses.
func unprivileged(dir string) (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	uid, badUser := strconv.Atoi(nobody.Uid)
	gid, badGroup := strconv.Atoi(nobody.Gid)
	if err := errors.Join(badUser, badGroup); err != nil {
		return nil, err
	}
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, os.Chown(dir, uid, gid)
}

func (s *Server) order(order string) error {
	if _, err := fmt.Fprintln(s.orders, order); err != nil {
		return err
	}
	_, err := s.answers.ReadString('\n')
	return err
}

func (s *Server) start() error {
	if err := s.order("start"); err != nil {
		return err
	}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		err := s.exec("SELECT 1")
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			log, _ := os.ReadFile(filepath.Join(s.dir, "log"))
			return fmt.Errorf("%w\n%s", err, log)
		}
	}
}

func (s *Server) close() {
	if s.keeper != nil && s.keeper.Process != nil {
		s.orders.Close()
		_ = s.keeper.Wait()
	}
	os.RemoveAll(s.dir)
}

func (s *Server) url(database string) string {
	return fmt.Sprintf("postgres://drover:%s@/%s?host=%s&port=5432&sslmode=disable", PostgresPassword, database, url.QueryEscape(s.dir))
}

func (s *Server) exec(statement string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	conn, err := pgx.Connect(ctx, s.url("postgres"))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, statement)
	return err
}
