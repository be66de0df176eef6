package kube

import (
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/drover/drover/api"
)

// A StatusError is an API server's refusal. It wraps an *api.Error, whose code is
// api.CodeUnavailable if asking again may help.
type StatusError struct {
	// Code is the HTTP status.
	Code    int
	Reason  string
	Message string
	Causes  []Cause
}

// A Cause is one reason for a refusal.
type Cause struct{ Reason, Message, Field string }

func statusOf(code int, answer []byte) *StatusError {
	const longest = 4000
	var status struct {
		Kind, Reason, Message string
		Details               struct{ Causes []Cause }
	}
	if json.Unmarshal(answer, &status) != nil || status.Kind != "Status" {
		status.Message = strings.TrimSpace(string(answer[:min(len(answer), longest)]))
	}
	if status.Message == "" {
		status.Message = http.StatusText(code)
	}
	return &StatusError{Code: code, Reason: status.Reason, Message: status.Message, Causes: status.Details.Causes}
}

func (e *StatusError) Error() string { return e.Message }

// Unwrap gives the refusal a code.
func (e *StatusError) Unwrap() error {
	if e.passing() || e.Code == http.StatusConflict || e.Code == http.StatusTooManyRequests || e.Code == http.StatusGone {
		return api.Errorf(api.CodeUnavailable, "%s", e.Message)
	}
	return api.Errorf(api.CodeFailed, "%s", e.Message)
}

// Budgeted reports whether a disruption budget refused an eviction.
func (e *StatusError) Budgeted() bool {
	return slices.ContainsFunc(e.Causes, func(cause Cause) bool { return cause.Reason == "DisruptionBudget" })
}

// passing reports whether another server, or the same one later, might say otherwise.
func (e *StatusError) passing() bool {
	return e.Code >= http.StatusInternalServerError || e.Code == http.StatusUnauthorized ||
		e.Code == http.StatusTooManyRequests && !e.Budgeted()
}

// IsNotFound reports whether a server said that there is no such object.
func IsNotFound(err error) bool { return hasStatus(err, http.StatusNotFound) }

// IsConflict reports whether a server said that the object has changed, or exists already.
func IsConflict(err error) bool { return hasStatus(err, http.StatusConflict) }

func hasStatus(err error, code int) bool {
	status, ok := errors.AsType[*StatusError](err)
	return ok && status.Code == code
}
