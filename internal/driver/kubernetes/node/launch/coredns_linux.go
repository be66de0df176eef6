package launch

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

// lameDuckLimit is how long a CoreDNS gets to end once another has taken over.
const lameDuckLimit = 15 * time.Second

// pidFlag makes CoreDNS write a file once it listens, and marks the processes of this member.
func pidFlag() (flag, path string, err error) {
	path, err = filepath.Abs("coredns.pid")
	return "-pidfile=" + path, path, err
}

func instances(flag string) []process {
	return processes(func(words []string) bool { return slices.Contains(words, flag) })
}

// run restarts CoreDNS without a gap. It leaves CoreDNS serving when it is told to end, and the
// next run ends that one only once its own shares the port and is ready.
func (c CoreDNS) run(ctx context.Context) error {
	reload := make(chan os.Signal, 1)
	signal.Notify(reload, syscall.SIGHUP)
	flag, pidFile, err := pidFlag()
	if err != nil {
		return err
	}
	var alone atomic.Bool
	server, err := serveHealth(c.Health, versionOf(ctx, c.Command[0], "-version"), func(ctx context.Context) error {
		if !alone.Load() {
			return errors.New("it is starting, or waits for the API")
		}
		return c.ready(ctx)
	})
	if err != nil {
		return err
	}
	defer server.Close()
	former := instances(flag)
	child, ended, err := start(append(slices.Clone(c.Command), flag), &syscall.SysProcAttr{Setsid: true})
	if err != nil {
		return err
	}
	// A reload waits for this, since the signal would end a CoreDNS that is still starting.
	listens := make(chan struct{})
	go func() {
		if until(ctx, func() bool { return names(pidFile, child.Pid) }) {
			close(listens)
			alone.Store(until(ctx, func() bool { return c.allReady(ctx) }) && end(ctx, former))
		}
	}()
	for due := (<-chan struct{})(nil); ; {
		select {
		case <-ctx.Done():
			return nil
		case err := <-ended:
			return err
		case <-reload:
			due = listens
		case <-due:
			due = nil
			_ = child.Signal(syscall.SIGUSR1) // If it has ended, the next round says so.
		}
	}
}

func names(pidFile string, pid int) bool {
	data, _ := os.ReadFile(pidFile) // It is missing at first.
	return strings.TrimSpace(string(data)) == strconv.Itoa(pid)
}

func end(ctx context.Context, all []process) bool {
	signalAll(all, syscall.SIGTERM)
	if !within(ctx, lameDuckLimit, allGone(all)) && ctx.Err() == nil {
		signalAll(all, syscall.SIGKILL)
	}
	return until(ctx, allGone(all))
}

// allReady asks many times, since each answer comes from any of those that share the port.
func (c CoreDNS) allReady(ctx context.Context) bool {
	for range 16 {
		if c.ready(ctx) != nil {
			return false
		}
	}
	return true
}

func (c CoreDNS) ready(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+c.Ready+"/ready", nil)
	if err != nil {
		return err
	}
	client := http.Client{Timeout: 2 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return errors.New("it has yet to read the Services from the API")
	}
	return nil
}

// cleanUp need not wait for the lame duck, since the node's pods are on their way out too.
func (CoreDNS) cleanUp(ctx context.Context) error {
	flag, _, err := pidFlag()
	if err != nil {
		return err
	}
	all := instances(flag)
	signalAll(all, syscall.SIGKILL)
	if !within(ctx, killLimit, allGone(all)) {
		return fmt.Errorf("CoreDNS does not end: processes %v", all)
	}
	return nil
}
