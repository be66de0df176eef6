package exec

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
	"unicode"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/provider/cloud"
)

const (
	mostOutput = 16 << 20
	// mostWords is how much of the end of standard error an error shows. More is kept, so that a
	// secret is hidden before the cut could split it.
	mostWords, wordsKept = 2 << 10, 256 << 10
	// exitRetry is EX_TEMPFAIL.
	exitRetry = 75
	// pipeGrace is how long what the program has started may keep its output open.
	pipeGrace = 2 * time.Second
)

// call runs the program once.
func (c *Cloud) call(ctx context.Context, account cloud.Account, asked request) (reply, error) {
	select {
	case c.slots <- struct{}{}:
		defer func() { <-c.slots }()
	case <-ctx.Done():
		return reply{}, ctx.Err()
	}
	limit := c.changeLimit
	if asked.Action == actionList || asked.Action == actionCheck {
		limit = c.readLimit
	}
	running, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	asked.address(account)
	stdout, stderr := &head{overflow: cancel}, new(tail)
	exit := run(running, account.Config, asked, stdout, stderr)

	var answer reply
	var malformed error
	if text := bytes.TrimSpace(stdout.kept); len(text) > 0 {
		malformed = json.Unmarshal(text, &answer)
	}
	ended, exited := errors.AsType[*exec.ExitError](exit)
	who := nameOf(account)
	var failure *api.Error
	switch {
	case ctx.Err() != nil:
		return reply{}, ctx.Err()
	case stdout.overflowed:
		failure = badReply(account, asked.Action, fmt.Sprintf("more than %d MiB", mostOutput>>20))
	case exit != nil && running.Err() != nil:
		failure = api.Errorf(api.CodeUnavailable, "%s did not finish %s within %s, and was ended", who, asked.Action, limit)
	case exit != nil && !exited:
		failure = cannotRun(account, exit)
	case malformed == nil && answer.Error != nil:
		failure = api.Errorf(codeFor(answer.Error.Retry), "%s failed to %s: %s", who, asked.Action, strings.Join(strings.Fields(asked.hide(answer.Error.Message)), " "))
	case exited:
		failure = api.Errorf(codeFor(ended.ExitCode() == exitRetry), "%s failed to %s: %v", who, asked.Action, ended)
		if words := asked.hide(string(stderr.kept)); words != "" {
			failure.Message += ": " + words[strings.LastIndexByte(words, '\n')+1:]
		}
	case malformed != nil:
		failure = badReply(account, asked.Action, describe(malformed))
	default:
		return answer, nil
	}
	failure.Log = asked.hide(string(stderr.kept))
	return reply{}, failure
}

// address adds what every request carries.
func (r *request) address(account cloud.Account) {
	config := account.Config
	r.Protocol, r.Installation, r.Endpoint, r.Network = protocol, account.Installation, config.Endpoint, config.Network
	r.Settings, r.Secrets = map[string]string{}, map[string]string{}
	if config.Settings != nil {
		maps.Copy(r.Settings, *config.Settings)
	}
	for path, secret := range config.Secrets() {
		r.Secrets[strings.TrimPrefix(path, "secrets.")] = strings.TrimRight(string(secret.Value), "\r\n")
	}
}

func run(ctx context.Context, config api.Provider, asked request, stdout *head, stderr *tail) error {
	input, err := json.Marshal(asked)
	if err != nil {
		return err
	}
	var args []string
	if config.Args != nil {
		args = slices.Clone(*config.Args)
	}
	command := exec.CommandContext(ctx, config.Command, append(args, string(asked.Action))...)
	command.Dir = filepath.Dir(config.Command)
	// These would give it Drover's own database or API.
	command.Env = slices.DeleteFunc(command.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "DROVER_") })
	command.Stdin, command.Stdout, command.Stderr = bytes.NewReader(append(input, '\n')), stdout, stderr
	command.SysProcAttr, command.WaitDelay = ownGroup(), pipeGrace
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	runtime.LockOSThread() // The program is tied to the thread that starts it.
	defer runtime.UnlockOSThread()
	if err := command.Run(); !errors.Is(err, exec.ErrWaitDelay) {
		return err
	}
	return nil
}

func nameOf(account cloud.Account) string { return "the exec provider's " + account.Config.Command }

func codeFor(retry bool) api.Code {
	if retry {
		return api.CodeUnavailable
	}
	return api.CodeFailed
}

func cannotRun(account cloud.Account, cause error) *api.Error {
	_, missing := os.Stat(account.Config.Command)
	switch {
	case missing != nil:
		return api.Errorf(api.CodeInvalid, "%s does not exist", nameOf(account)).
			WithRemedy("Write it, or correct command: a path from the manifest's folder, on the computer where Drover runs.")
	case errors.Is(cause, fs.ErrPermission):
		return api.Errorf(api.CodeInvalid, "%s may not be run", nameOf(account)).WithRemedy("Make it executable: chmod +x %s", account.Config.Command)
	case errors.Is(cause, fs.ErrNotExist) || errors.Is(cause, syscall.ENOEXEC):
		return api.Errorf(api.CodeInvalid, "%s is not a program for this computer", nameOf(account)).
			WithRemedy("Begin a script with #! and the path of an interpreter that is installed, and end its lines as Unix does.")
	}
	return api.Errorf(api.CodeUnavailable, "cannot run %s: %v", nameOf(account), cause)
}

func badReply(account cloud.Account, asked action, problem string) *api.Error {
	return api.Errorf(api.CodeFailed, "%s answered %s with %s", nameOf(account), asked, problem).
		WithRemedy("It must print one JSON object, as docs/exec.md says, and all else on standard error.")
}

// describe quotes none of the reply, which may repeat the request.
func describe(malformed error) string {
	if wrong, is := errors.AsType[*json.UnmarshalTypeError](malformed); is {
		kind, _, _ := strings.Cut(wrong.Value, " ")
		return fmt.Sprintf("a JSON %s as %s", kind, cmp.Or(wrong.Field, "the whole reply"))
	}
	return "text that is not one JSON value"
}

// hide returns the end of the program's words, with the request's secrets taken out.
func (r *request) hide(words string) string {
	const shortestKeyLine = 16
	var secrets []string
	for _, value := range r.Secrets {
		quoted, _ := json.Marshal(value) // Any string can be.
		secrets = append(secrets, value, string(quoted[1:len(quoted)-1]))
		if lines := strings.Fields(value); len(lines) > 1 {
			secrets = append(secrets, slices.DeleteFunc(lines, func(line string) bool { return len(line) < shortestKeyLine })...)
		}
	}
	if r.Machine != nil {
		secrets = append(secrets, slices.DeleteFunc(strings.Fields(r.Machine.UserData), func(word string) bool { return len(word) < shortestKeyLine })...)
	}
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	for _, secret := range secrets {
		if secret != "" {
			words = strings.ReplaceAll(words, secret, "[secret]")
		}
	}
	return strings.TrimSpace(strings.Map(func(char rune) rune {
		if char != '\n' && !unicode.IsPrint(char) {
			return ' '
		}
		return char
	}, words[max(0, len(words)-mostWords):]))
}

// A head keeps a reply, and ends a program whose reply is too long.
type head struct {
	kept       []byte
	overflowed bool
	overflow   func()
}

func (h *head) Write(more []byte) (int, error) {
	if h.overflowed = h.overflowed || len(h.kept)+len(more) > mostOutput; h.overflowed {
		h.overflow()
	} else {
		h.kept = append(h.kept, more...)
	}
	return len(more), nil
}

// A tail keeps the end of what is written to it.
type tail struct{ kept []byte }

func (t *tail) Write(more []byte) (int, error) {
	t.kept = append(t.kept, more...)
	t.kept = t.kept[max(0, len(t.kept)-wordsKept):]
	return len(more), nil
}
