package api

import (
	"errors"
	"fmt"
	"strings"
)

// A Code says whose an error is, and so what to do about it.
type Code string

// The codes of errors.
const (
	// CodeInvalid is the user's: bad input. Trying again cannot help.
	CodeInvalid Code = "invalid"
	// CodeNotFound is the user's: the thing named does not exist.
	CodeNotFound Code = "not-found"
	// CodeConsent means that a risk has not been accepted.
	CodeConsent Code = "needs-consent"
	// CodeStale means that a cluster changed after the plan was made.
	CodeStale Code = "stale"
	// CodeExists means that the name is taken.
	CodeExists Code = "exists"
	// CodePrecondition means that If-Match or If-None-Match does not hold.
	CodePrecondition Code = "precondition-failed"
	// CodePruned means that some of the events asked for are no longer kept.
	CodePruned Code = "pruned"
	// CodeCanceled means that somebody canceled the operation.
	CodeCanceled Code = "canceled"
	// CodeUnauthenticated means that the request has no valid token.
	CodeUnauthenticated Code = "unauthenticated"
	// CodeForbidden is the user's: their role or their project does not allow it.
	CodeForbidden Code = "forbidden"
	// CodeQuota is the user's: the project would have more than it may.
	CodeQuota Code = "over-quota"
	// CodeRateLimited means too many requests, and is worth retrying later.
	CodeRateLimited Code = "rate-limited"
	// CodeBusy means that other work has the cluster for now.
	CodeBusy Code = "busy"
	// CodeUnavailable is the infrastructure's, and worth retrying.
	CodeUnavailable Code = "unavailable"
	// CodeFailed is the infrastructure's or the software's, and needs a person.
	CodeFailed Code = "failed"
	// CodeInternal is Drover's own.
	CodeInternal Code = "internal"
)

// An Error names the cause of a failure and the way out. It never holds a secret.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
	Remedy  string `json:"remedy,omitempty"`
	// Log is the software's own last words.
	Log string `json:"log,omitempty"`
	// Problems lists the fields at fault in bad input.
	Problems []Problem `json:"problems,omitempty"`
	// Reference finds the whole of a CodeInternal error in the server's log.
	Reference string `json:"reference,omitempty"`
}

// A Problem is a fault in one field.
type Problem struct {
	// Path is dotted, such as clusters.coord.pools.main.count.
	Path string `json:"path"`
	// Message gives the cause and the way out.
	Message string `json:"message"`
	// Warning marks a problem that does not stop anything.
	Warning bool `json:"warning,omitempty"`
	// HostKey is set if the problem is that this key has yet to be accepted.
	HostKey *HostKey `json:"hostKey,omitempty"`
}

// Errorf returns an error with a code.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// WithRemedy sets the way out, and returns the error.
func (e *Error) WithRemedy(format string, args ...any) *Error {
	e.Remedy = fmt.Sprintf(format, args...)
	return e
}

func (e *Error) Error() string {
	text := e.Message
	for _, problem := range e.Problems {
		text += "\n" + problem.Path + ": " + problem.Message
	}
	if e.Remedy != "" {
		text += "\n" + e.Remedy
	}
	return text
}

// AsError returns err as an Error, keeping the context that wrapping added.
// An error with no code becomes CodeInternal.
func AsError(err error) *Error {
	typed, ok := errors.AsType[*Error](err)
	if !ok {
		return &Error{Code: CodeInternal, Message: err.Error()}
	}
	result := *typed
	if context, wrapped := strings.CutSuffix(err.Error(), typed.Error()); wrapped {
		result.Message = context + typed.Message
	}
	return &result
}

// HasCode reports whether err is an Error with the code.
func HasCode(err error, code Code) bool {
	typed, ok := errors.AsType[*Error](err)
	return ok && typed.Code == code
}
