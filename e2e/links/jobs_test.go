//go:build e2e

package links_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/internal/testenv"
)

// An example is a copy of examples/jobs.yaml, with a client of its queue.
type example struct {
	*harness.Home
	file        string
	store, jobs *harness.Cluster
	url         string
	sent        int
}

func newExample(t *testing.T, members int) *example {
	_, err := exec.LookPath("python3")
	testenv.Need(t, err == nil, "the example needs python3")
	h := harness.New(t)
	harness.Must(t, os.CopyFS(h.Path("jobs"), os.DirFS("../../examples/jobs")))
	text := strings.NewReplacer("count: 3", fmt.Sprint("count: ", members), "    pools:", "    update: {settle: 0s}\n    pools:").
		Replace(string(h.Read("../../examples/jobs.yaml")))
	e := &example{Home: h, file: h.Write("jobs.yaml", []byte(text))}
	e.store, e.jobs = &harness.Cluster{Home: h, Name: "store"}, &harness.Cluster{Home: h, Name: "jobs"}
	h.Patience = harness.FetchPatience
	h.Run("artifact", "fetch", "-f", e.file)
	h.Patience = harness.Patience
	return e
}

func (e *example) call(method string, job int, body string) (string, error) {
	request, err := http.NewRequestWithContext(e.T.Context(), method, fmt.Sprint(e.url, "/", job), strings.NewReader(body))
	if err != nil {
		return "", err
	}
	response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute}).Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	return strings.TrimSpace(string(answer)), err
}

// send queues one more job, which must work at the first try.
func (e *example) send() error {
	e.sent++
	answer, err := e.call(http.MethodPost, e.sent, strings.Repeat("word ", e.sent))
	if err == nil && answer != "queued" {
		err = fmt.Errorf("job %d was answered with %q", e.sent, answer)
	}
	return err
}

// requireWorks sends a job, and expects the results of all so far.
func (e *example) requireWorks() {
	e.T.Helper()
	e.url = e.jobs.Env()["JOBS_URL"]
	harness.Must(e.T, e.send())
	for job := 1; job <= e.sent; job++ {
		harness.Eventually(e.T, func() error {
			answer, err := e.call(http.MethodGet, job, "")
			if err == nil && answer != fmt.Sprint(job, " words") {
				err = fmt.Errorf("job %d has the result %q", job, answer)
			}
			return err
		})
	}
}

// under keeps sending jobs while a change runs.
func (e *example) under(change func()) {
	e.T.Helper()
	stop, failed := make(chan struct{}), make(chan error, 1)
	go func() {
		var err error
		for pace := time.Tick(100 * time.Millisecond); err == nil; err = e.send() {
			select {
			case <-stop:
				failed <- nil
				return
			case <-pace:
			}
		}
		failed <- err
	}()
	func() {
		defer close(stop)
		change()
	}()
	harness.Must(e.T, <-failed)
	e.requireWorks()
}

// The example's only etcd member is replaced, so its consumer works only if it has followed.
func TestShort(t *testing.T) {
	e := newExample(t, 1)
	e.Run("apply", "-f", e.file, "--yes").Says("After the clusters that it links to: store", "jobs is ready")
	e.requireWorks()
	e.Try("destroy", "store", "--yes").Complains(2, "while it has consumers: jobs")

	pids := e.jobs.PIDs()
	e.Run("replace", "store", "main-1", "--yes", "--allow", "outage").Says("Followed", "jobs takes the new endpoints")
	e.requireWorks()
	e.jobs.RequireUntouched(pids)

	e.Run("destroy", "-f", e.file, "--yes").Says("After its consumers have let go of it: jobs")
	e.RequireEmpty()
}

func TestNoJobIsRefusedWhileTheProducerChanges(t *testing.T) {
	for _, served := range []bool{false, true} {
		t.Run(fmt.Sprint("server=", served), func(t *testing.T) {
			e := newExample(t, 3)
			if served {
				e.StartServer()
			}
			e.Run("apply", "-f", e.file, "--yes")
			e.requireWorks()
			e.under(func() {
				for _, node := range []string{"main-1", "main-2", "main-3"} {
					e.Run("replace", "store", node, "--yes")
				}
				e.Run("rotate-certificates", "store", "--ca", "--yes")
				e.Run("rotate-certificates", "store", "--finish", "--yes")
			})
			e.Run("plan", "-f", e.file, "--check")
			if printed := e.Transcript() + e.Run("events").Stdout; strings.Contains(printed, "PRIVATE KEY") {
				t.Error("a key was printed")
			}
		})
	}
}

func TestLinksSurviveBeingKilled(t *testing.T) {
	e := newExample(t, 1)
	random := harness.Random(t)
	killed := func(args ...string) {
		for range 4 {
			if !e.KillAfter(random, 1+random.IntN(4), args...) {
				return
			}
		}
		e.Run(args...)
	}
	killed("apply", "-f", e.file, "--yes")
	e.requireWorks()
	killed("replace", "store", "main-1", "--yes")
	e.requireWorks()
	killed("destroy", "-f", e.file, "--yes")
	e.RequireEmpty()
}

func TestLinkedClustersAreKeptWithTheirData(t *testing.T) {
	e := newExample(t, 1)
	e.Run("apply", "-f", e.file, "--yes")
	e.requireWorks()
	e.Run("destroy", "-f", e.file, "--keep", "1d", "--yes")
	harness.Equal(e.Home, "the consumer's state", e.jobs.Status().State, api.Deleted)
	harness.Equal(e.Home, "processes", len(e.Processes()), 0)

	harness.Must(t, os.RemoveAll(e.Path("jobs")))
	e.Try("recover", "jobs", "--yes").Complains(2, "recover store")
	e.Run("recover", "store", "--yes")
	e.Run("recover", "jobs", "--yes")
	e.requireWorks()

	e.Run("destroy", "-f", e.file, "--keep", "1d", "--yes")
	e.Try("purge", "store", "--yes").Complains(2, "consumers: jobs")
	e.Run("purge", "jobs", "--yes")
	e.Run("purge", "store", "--yes")
	e.RequireEmpty()
}
