package launch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"syscall"
	"time"
)

const usage = "usage: drover agent launch containerd|containerd-check|containerd-cleanup|coredns|coredns-cleanup SETTINGS"

// Main runs `drover agent launch` in a member's folder, and returns its exit status.
func Main(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	err := errors.New(usage)
	if len(args) == 2 {
		switch args[0] {
		case "containerd":
			err = with(ctx, args[1], Containerd.run)
		case "containerd-check":
			err = with(ctx, args[1], Containerd.check)
		case "containerd-cleanup":
			err = with(ctx, args[1], Containerd.cleanUp)
		case "coredns":
			err = with(ctx, args[1], CoreDNS.run)
		case "coredns-cleanup":
			err = with(ctx, args[1], CoreDNS.cleanUp)
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

func with[T any](ctx context.Context, path string, do func(T, context.Context) error) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var settings T
	if err := json.Unmarshal(data, &settings); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return do(settings, ctx)
}

// start runs a program on this process's output. The channel is told of its end.
func start(words []string, attributes *syscall.SysProcAttr) (*os.Process, <-chan error, error) {
	command := exec.Command(words[0], words[1:]...)
	command.Stdout, command.Stderr, command.SysProcAttr = os.Stdout, os.Stderr, attributes
	if err := command.Start(); err != nil {
		return nil, nil, err
	}
	ended := make(chan error, 1)
	go func() {
		_ = command.Wait() // Its state says the same, also of a clean exit.
		ended <- fmt.Errorf("%s ended: %s", words[0], command.ProcessState)
	}()
	return command.Process, ended, nil
}

// versionOf returns the first version that a program prints, or nothing.
func versionOf(ctx context.Context, program, flag string) string {
	output, _ := exec.CommandContext(ctx, program, flag).Output() // One that cannot run fails to start, too.
	return string(regexp.MustCompile(`\d+\.\d+\.\d+`).Find(output))
}

// serveHealth answers with what problem finds, until the server is closed.
func serveHealth(address, version string, problem func(context.Context) error) (*http.Server, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	server := &http.Server{ReadHeaderTimeout: 5 * time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(VersionHeader, version)
		if err := problem(r.Context()); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})}
	go func() { _ = server.Serve(listener) }() // It ends with Close.
	return server, nil
}

// until reports whether done came to hold before the context ended.
func until(ctx context.Context, done func() bool) bool {
	for !done() {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(20 * time.Millisecond):
		}
	}
	return true
}

func within(ctx context.Context, limit time.Duration, done func() bool) bool {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return until(ctx, done)
}
