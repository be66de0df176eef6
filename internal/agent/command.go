package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

const (
	// runningProgram works even if the program's file has been deleted.
	runningProgram = "/proc/self/exe"
	standardPath   = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	// checkLimit is short, because a check runs under the machine's lock.
	checkLimit = 20 * time.Second
)

// command describes one of the member's processes, in a session of its own and as the member's user.
func (m member) command(run model.Run, words []string, hostMode bool) (*exec.Cmd, error) {
	command, err := m.commandIn(m.dir, run, words, hostMode)
	if err == nil && command.SysProcAttr.Credential != nil {
		command.Dir = m.path(workDir)
	}
	return command, err
}

// commandIn takes the paths in run and words from dir.
func (m member) commandIn(dir string, run model.Run, words []string, hostMode bool) (*exec.Cmd, error) {
	if len(words) == 0 {
		return nil, api.Errorf(api.CodeInvalid, "a command for the member in %s is empty", m.dir)
	}
	command := &exec.Cmd{
		Path: m.programPath(dir, words[0]), Dir: dir, Env: member{dir}.environment(run.Env),
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	command.Args = slices.Concat([]string{command.Path}, words[1:])
	if len(run.Path) > 0 {
		command.Env = append(command.Env, searchPath(dir, run.Path, command.Env))
	}
	if !hostMode || run.Root {
		return command, nil
	}
	user, err := m.user()
	if err != nil {
		return nil, err
	}
	command.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(user.UID), Gid: uint32(user.GID)}
	// A reload can bring new ports, and cannot bring the right to bind them.
	if slices.ContainsFunc(run.Listen, lowPort) || len(run.LiveListen) > 0 {
		allowLowPorts(command.SysProcAttr)
	}
	return command, nil
}

func (m member) programPath(dir, word string) string {
	switch own := m.machine().path(selfPath); {
	case word == model.Self && exists(own):
		return own
	case word == model.Self:
		return runningProgram
	case filepath.IsAbs(word):
		return word
	}
	return filepath.Join(dir, word)
}

// environment is all that a member's processes get. Drover's own may hold secrets, and
// variables that the software would take for settings.
func (m member) environment(extra map[string]string) []string {
	variables := []string{"PATH=" + standardPath, "HOME=" + m.dir}
	for _, name := range []string{"PATH", "TZ", "LANG"} {
		if value := os.Getenv(name); value != "" {
			variables = append(variables, name+"="+value)
		}
	}
	for name, value := range extra {
		variables = append(variables, name+"="+value)
	}
	return variables // Of two with one name, os/exec keeps the later.
}

// searchPath returns the PATH of an environment with these folders in front.
func searchPath(dir string, folders, environment []string) string {
	var list []string
	for _, folder := range folders {
		list = append(list, filepath.Join(dir, folder))
	}
	for _, variable := range slices.Backward(environment) {
		if rest, found := strings.CutPrefix(variable, "PATH="); found {
			list = append(list, rest)
			break
		}
	}
	return "PATH=" + strings.Join(list, ":")
}

// runCheck lets the software judge a bundle, in the bundle's own folder.
func (m machine) runCheck(ctx context.Context, member member, bundle storedBundle) error {
	words := bundle.Run.Check
	if len(words) == 0 {
		return nil
	}
	if err := member.checkProgram(bundle.folder, words); err != nil {
		return err
	}
	command, err := member.commandIn(member.path(bundlesDir, bundle.folder), bundle.Run, words, m.hostMode)
	if err != nil {
		return err
	}
	output, err := runWithin(ctx, checkLimit, command)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, errCutShort):
		return api.Errorf(api.CodeUnavailable, "%s, which checks the settings of %s, %v", filepath.Base(words[0]), member.name(), err)
	}
	refusal := api.Errorf(api.CodeFailed, "%s refuses the new settings of %s (%v)", filepath.Base(words[0]), member.name(), err).
		WithRemedy("Correct them. The member has not been touched.")
	if output != "" {
		refusal.Message += ": " + output
	}
	return refusal
}

var errCutShort = errors.New("did not finish in time")

// runWithin runs a command that leads a session, and returns the end of its output. The command
// does not outlive the limit, the context or this process.
func runWithin(ctx context.Context, limit time.Duration, command *exec.Cmd) (string, error) {
	// The kernel ties the child to the thread that started it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	dieWithParent(command.SysProcAttr)
	output := &tail{}
	command.Stdout, command.Stderr, command.WaitDelay = output, output, time.Second
	if err := command.Start(); err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	leader := inspect(command.Process.Pid).process
	defer context.AfterFunc(ctx, func() { leader.signalGroup(syscall.SIGKILL) })()
	err := command.Wait()
	switch {
	case errors.Is(err, exec.ErrWaitDelay):
		err = nil
	case err != nil && ctx.Err() != nil:
		err = errCutShort
	}
	return strings.TrimSpace(strings.ToValidUTF8(string(output.last), "?")), err
}

// runTool runs one of the host's own programs. The error carries its words.
func runTool(name string, args ...string) error {
	command := exec.Command(name, args...)
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if output, err := runWithin(context.Background(), readyTimeout, command); err != nil {
		return fmt.Errorf("%s: %w: %s", strings.Join(command.Args, " "), err, output)
	}
	return nil
}

// A tail keeps the end of what is written to it.
type tail struct{ last []byte }

func (t *tail) Write(data []byte) (int, error) {
	t.last = append(t.last, data...)
	t.last = t.last[max(0, len(t.last)-lastWordsBytes/2):]
	return len(data), nil
}
