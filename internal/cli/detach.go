package cli

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
)

const (
	runnerName = "run-detached"
	runnerLog  = "runner.log"
)

func (a *app) runnerCommand() *cobra.Command {
	command := &cobra.Command{
		Use:    runnerName + " OPERATION...",
		Short:  "Run operations for --detach",
		Hidden: true,
		Args:   cobra.MinimumNArgs(1),
		RunE: a.served(func(ctx context.Context, service api.Service, ids []string) error {
			if a.remote() {
				return api.Errorf(api.CodeInvalid, "a server runs its own operations")
			}
			if err := a.connection.RunUntilIdle(ctx, ids); err != nil {
				return err
			}
			var operations []api.Operation
			for _, id := range ids {
				if operation, err := service.Operation(ctx, id); err == nil {
					operations = append(operations, operation)
				}
			}
			a.tidyClients(ctx, service, operations)
			return nil
		}),
	}
	a.agents.addTo(command)
	return command
}

// detach leaves operations with the server, or else hands them to a process of their own.
func (a *app) detach(ctx context.Context, operations []api.Operation) error {
	ids := operationIDs(operations)
	list := strings.Join(ids, " ")
	if err := a.handOver(ctx, operations, ids); err != nil {
		code := api.CodeFailed
		if ctx.Err() != nil {
			code = codeInterrupted
		}
		return api.Errorf(code, "The change is accepted, but was not seen to start in the background: %s", api.AsError(err).Message).
			WithRemedy("To run it here: drover operation retry %s", list)
	}
	var lines []screen.Text
	for _, operation := range operations {
		lines = append(lines, screen.Format("%s: operation %s runs in the background.", screen.Bold.Of(operation.Cluster), operation.ID))
	}
	a.prose().Lines(append(lines, "To watch: "+a.command("%s", watchLine(ids)))...)
	return nil
}

func (a *app) handOver(ctx context.Context, operations []api.Operation, ids []string) error {
	if a.remote() {
		return nil
	}
	// While this process has the service open, what it has taken up stays its own.
	if err := a.disconnect(); err != nil {
		return err
	}
	exited, err := a.startRunner(ids)
	if err != nil {
		return err
	}
	service, err := a.connect(ctx)
	if err != nil {
		return err
	}
	patience, poll := time.After(30*time.Second), time.NewTicker(20*time.Millisecond)
	defer poll.Stop()
	var gone error
	for {
		for i, id := range ids {
			operation, err := service.Operation(ctx, id)
			if err != nil {
				return err
			}
			operations[i] = operation
		}
		if !slices.ContainsFunc(operations, func(o api.Operation) bool { return o.Interrupted && !over(o) }) {
			return nil
		}
		if gone != nil {
			return gone
		}
		select {
		case gone = <-exited:
		case <-patience:
			return api.Errorf(api.CodeFailed, "the runner has not taken it up in 30s")
		case <-poll.C:
		}
	}
}

// startRunner starts a process that outlives this one and its terminal. The channel says that it ended.
func (a *app) startRunner(ids []string, parents ...string) (<-chan error, error) {
	home, err := a.Home()
	if err != nil {
		return nil, err
	}
	log, err := os.OpenFile(filepath.Join(home, runnerLog), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	runner := exec.Command(a.Executable, slices.Concat(parents, []string{runnerName}, a.agents.flags(), ids)...)
	runner.Stdout, runner.Stderr = log, log
	runner.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := runner.Start(); err != nil {
		return nil, err
	}
	exited := make(chan error, 1)
	go func() {
		_ = runner.Wait() // Its log says more than its status.
		exited <- api.Errorf(api.CodeFailed, "the runner ended; see %s", log.Name())
	}()
	return exited, nil
}
