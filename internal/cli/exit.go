package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
	"github.com/drover/drover/internal/manifest"
)

// The exit statuses.
const (
	exitDone        = 0
	exitFailed      = 1
	exitBadInput    = 2
	exitConsent     = 3
	exitWaiting     = 4
	exitDiffers     = 5
	exitInterrupted = 130
)

// Codes of the errors that only a client can have.
const (
	codeTimeout     api.Code = "timeout"
	codeInterrupted api.Code = "interrupted"
)

// An exit ends a command that has already said all that there is to say.
type exit int

func (e exit) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// A failure is an api.Error as scripts see it, with the places of its problems in the manifest.
type failure struct {
	Code     api.Code  `json:"code"`
	Message  string    `json:"message"`
	Remedy   string    `json:"remedy,omitempty"`
	Log      string    `json:"log,omitempty"`
	Problems []problem `json:"problems,omitempty"`
	// Reference finds a fault in Drover in the server's log.
	Reference string `json:"reference,omitempty"`
}

type problem struct {
	File    string       `json:"file,omitempty"`
	Line    int          `json:"line,omitempty"`
	Column  int          `json:"column,omitempty"`
	Path    string       `json:"path"`
	Message string       `json:"message"`
	Warning bool         `json:"warning,omitempty"`
	HostKey *api.HostKey `json:"hostKey,omitempty"`
}

func (f *failure) Error() string { return f.Message }

func (f *failure) status() int {
	switch f.Code {
	case api.CodeInvalid, api.CodeNotFound:
		return exitBadInput
	case api.CodeConsent:
		return exitConsent
	case codeTimeout:
		return exitWaiting
	case codeInterrupted:
		return exitInterrupted
	default:
		return exitFailed
	}
}

func placed(fault manifest.Fault) problem {
	return problem{File: fault.File, Line: fault.Line, Column: fault.Column, Path: fault.Path, Message: fault.Message}
}

func (p problem) String() string {
	if p.Warning {
		p.Message = "warning: " + p.Message
	}
	return manifest.Fault{File: p.File, Line: p.Line, Column: p.Column, Path: p.Path, Message: p.Message}.String()
}

func asFailure(err error) *failure {
	if known, ok := errors.AsType[*failure](err); ok {
		return known
	}
	if faults, ok := errors.AsType[manifest.Faults](err); ok {
		result := &failure{Code: api.CodeInvalid, Message: count(len(faults), "problem") + " in the manifest"}
		for _, fault := range faults {
			result.Problems = append(result.Problems, placed(fault))
		}
		return result
	}
	cause := api.AsError(err)
	result := &failure{Code: cause.Code, Message: cause.Message, Remedy: cause.Remedy, Log: cause.Log, Reference: cause.Reference}
	for _, p := range cause.Problems {
		result.Problems = append(result.Problems, problem{Path: p.Path, Message: p.Message, Warning: p.Warning, HostKey: p.HostKey})
	}
	return result
}

// explain is asFailure that knows Ctrl-C from the errors that it causes.
func explain(ctx context.Context, err error) *failure {
	result := asFailure(err)
	if ctx.Err() != nil && result.Code != codeInterrupted {
		return &failure{Code: codeInterrupted, Message: "Interrupted.", Remedy: "To go on, run the same command again."}
	}
	return result
}

// conclude reports a command's error, and returns the exit status.
func (a *app) conclude(ctx context.Context, err error) int {
	if err == nil {
		return exitDone
	}
	if status, ok := errors.AsType[exit](err); ok {
		return int(status)
	}
	cause := explain(ctx, err)
	if a.format == formatJSON && !a.answered {
		_ = writeJSON(a, map[string]*failure{"error": cause}) // It is also said below.
	}
	a.stderr.Lines(a.failureLines(cause)...)
	return cause.status()
}

func (a *app) failureLines(cause *failure) []screen.Text {
	var lines []screen.Text
	for _, p := range cause.Problems {
		lines = append(lines, screen.Plain(a.typed(p.String())))
	}
	label := screen.Red.Of("Error:") + " "
	if cause.Code == codeInterrupted || cause.Code == codeTimeout || cause.Code == api.CodeConsent {
		label = ""
	}
	first, rest, _ := strings.Cut(cause.Message, "\n")
	lines = append(lines, label+screen.Plain(a.typed(first)))
	lines = append(lines, a.paragraph("  ", rest)...)
	lines = append(lines, logLines("  ", cause.Log)...)
	return append(lines, a.paragraph("  ", cause.Remedy)...)
}

// logLines quotes the software's own words.
func logLines(indent, log string) []screen.Text {
	var lines []screen.Text
	for line := range strings.Lines(strings.TrimSpace(log)) {
		lines = append(lines, screen.Format("%s%s %s", indent, screen.Faint.Of("|"), strings.TrimRight(line, "\r\n")))
	}
	return lines
}
