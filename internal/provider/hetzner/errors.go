package hetzner

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/provider/cloud"
)

const (
	tokenRemedy    = "Give the provider a token with Read & Write permission. Hetzner's console makes one under the project's Security, API tokens."
	endpointRemedy = "If the provider has an endpoint, check it: it usually ends in /v1."
)

// A failure is what went wrong with one request or action.
type failure struct {
	doing string
	cause error
}

func (f *failure) Error() string { return "cannot " + f.doing + ": " + describe(f.cause) }
func (f *failure) Unwrap() error { return f.cause }

// A class says what can be done about an error.
type class int

const (
	refused class = iota
	// busy and faulty pass by themselves.
	busy
	faulty
	missing
	inUse
	soldOut
	overQuota
	badToken
	badInput
	badEndpoint
	protected
)

func classify(err error) class {
	if reply, is := errors.AsType[hcloud.Error](err); is {
		status := 0
		if response := reply.Response(); response != nil {
			status = response.StatusCode
		}
		return classOf(reply.Code, status)
	}
	if action, is := errors.AsType[hcloud.ActionError](err); is {
		// The request was accepted, so the fault is Hetzner's unless the code says otherwise.
		return classOf(hcloud.ErrorCode(action.Code), http.StatusInternalServerError)
	}
	if errors.Is(err, hcloud.ErrStatusCode) {
		// The SDK gives the status of a reply without a code only as the last word.
		words := strings.Fields(err.Error())
		status, _ := strconv.Atoi(words[len(words)-1])
		return classOf("", status)
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notJSON := errors.AsType[*json.SyntaxError](err)
	_, otherJSON := errors.AsType[*json.UnmarshalTypeError](err)
	_, argument := errors.AsType[hcloud.ArgumentError](err)
	switch {
	case untrusted, notJSON, otherJSON, errors.Is(err, errRedirect), errors.Is(err, http.ErrSchemeMismatch):
		return badEndpoint
	case err == nil, argument, errors.Is(err, errTaken):
		return refused
	default:
		return faulty
	}
}

func classOf(code hcloud.ErrorCode, status int) class {
	switch code {
	case hcloud.ErrorCodeLocked, hcloud.ErrorCodeConflict, hcloud.ErrorCodeRateLimitExceeded:
		return busy
	case hcloud.ErrorCodeMaintenance, hcloud.ErrorCodeTimeout, hcloud.ErrorCodeBadGateway, "unavailable":
		return faulty
	case hcloud.ErrorCodeNotFound:
		return missing
	case hcloud.ErrorCodeResourceInUse:
		return inUse
	case hcloud.ErrorCodeResourceUnavailable, hcloud.ErrorCodePlacementError, hcloud.ErrorCodeNoSpaceLeftInLocation:
		return soldOut
	case hcloud.ErrorCodeResourceLimitExceeded:
		return overQuota
	case hcloud.ErrorCodeUnauthorized, hcloud.ErrorCodeForbidden, "token_readonly":
		return badToken
	case hcloud.ErrorCodeInvalidInput, hcloud.ErrorCodeInvalidServerType:
		return badInput
	case hcloud.ErrorCodeProtected:
		return protected
	default:
		return classOfStatus(status)
	}
}

func classOfStatus(status int) class {
	switch {
	case status == http.StatusTooManyRequests:
		return busy
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return badToken
	case status == http.StatusNotFound:
		return missing
	case status >= http.StatusInternalServerError && status != http.StatusNotImplemented:
		return faulty
	default:
		return refused
	}
}

// describe leaves out what differs from one try to the next, so that a wait keeps one reason.
func describe(err error) string {
	if reply, is := errors.AsType[hcloud.Error](err); is {
		text := reply.Message
		if details, has := reply.Details.(hcloud.ErrorDetailsInvalidInput); has {
			for _, field := range details.Fields {
				text += fmt.Sprintf("; %s: %s", field.Name, strings.Join(field.Messages, ", "))
			}
		}
		return fmt.Sprintf("%s (%s)", text, reply.Code)
	}
	if action, is := errors.AsType[hcloud.ActionError](err); is {
		return fmt.Sprintf("%s (%s)", action.Message, action.Code)
	}
	if request, is := errors.AsType[*url.Error](err); is {
		return request.Err.Error()
	}
	return strings.TrimPrefix(err.Error(), "hcloud: ")
}

// explain gives an error the form that cloud.Cloud promises.
func (p *project) explain(err error) error {
	if err == nil || errors.Is(err, cloud.ErrAbsent) || errors.Is(err, provider.ErrGone) {
		return err
	}
	result := verdict(err)
	const longest = 600
	if result.Message = "hetzner: " + p.conceal(result.Message); len(result.Message) > longest {
		result.Message = strings.ToValidUTF8(result.Message[:longest], "") + "..."
	}
	return result
}

// conceal hides the token and a machine's user data, where a reply quotes them.
func (p *project) conceal(text string) string {
	// Hiding a test server's token of a few letters would garble the words around it.
	const shortest = 6
	if len(p.token) >= shortest {
		text = strings.ReplaceAll(text, p.token, "[token]")
	}
	for _, opening := range []string{"#cloud-config", "-----BEGIN"} {
		if before, _, quotes := strings.Cut(text, opening); quotes {
			text = before + "[user data]"
		}
	}
	return text
}

func verdict(err error) *api.Error {
	if _, worded := errors.AsType[*api.Error](err); worded {
		return api.AsError(err)
	}
	if errors.Is(err, context.Canceled) {
		return api.Errorf(api.CodeUnavailable, "%v", err)
	}
	if errors.Is(err, errTaken) {
		return api.Errorf(api.CodeFailed, "%v", err).WithRemedy("Drover leaves it alone. Rename or delete it in Hetzner's console, or give it back its labels.")
	}
	switch classify(err) {
	case busy, faulty:
		return api.Errorf(api.CodeUnavailable, "%v", err)
	case inUse:
		return api.Errorf(api.CodeUnavailable, "%v", err).WithRemedy("Drover goes on once nothing uses it.")
	case soldOut:
		return api.Errorf(api.CodeUnavailable, "%v", err).WithRemedy("Hetzner has no capacity there for now. Drover keeps trying; another zone or machine.type may be quicker.")
	case overQuota:
		return api.Errorf(api.CodeQuota, "%v", err).WithRemedy("The account's quota is used up. Ask for less, or have the limit raised in Hetzner's console.")
	case badToken:
		return api.Errorf(api.CodeInvalid, "the token was refused: %v", err).WithRemedy(tokenRemedy)
	case badInput:
		return api.Errorf(api.CodeInvalid, "%v", err)
	case badEndpoint, missing:
		return api.Errorf(api.CodeFailed, "%v", err).WithRemedy(endpointRemedy)
	case protected:
		return api.Errorf(api.CodeFailed, "%v", err).WithRemedy("Turn its protection off in Hetzner's console, and try again.")
	default:
		return api.Errorf(api.CodeFailed, "%v", err)
	}
}
