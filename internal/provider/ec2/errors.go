package ec2

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/aws/smithy-go"

	"github.com/drover/drover/api"
)

// A refusal is an error for the user that remembers AWS's code.
type refusal struct {
	told *api.Error
	code string
}

func (r refusal) Error() string { return r.told.Error() }
func (r refusal) Unwrap() error { return r.told }

func codeOf(err error) string {
	if ours, ok := errors.AsType[refusal](err); ok {
		return ours.code
	}
	if theirs, ok := errors.AsType[smithy.APIError](err); ok {
		return theirs.ErrorCode()
	}
	return ""
}

func is(err error, codes ...string) bool { return slices.Contains(codes, codeOf(err)) }

func notFound(err error) bool { return strings.HasSuffix(codeOf(err), ".NotFound") }

// unless drops an error that has one of the codes.
func unless(err error, codes ...string) error {
	if is(err, codes...) {
		return nil
	}
	return err
}

// unlessGone drops an error that says that the thing does not exist.
func unlessGone(err error) error {
	if notFound(err) {
		return nil
	}
	return err
}

func failure(code api.Code, format string, args ...any) *api.Error {
	return api.Errorf(code, "ec2: "+format, args...)
}

// explain turns the SDK's error into the user's.
func (l line) explain(ctx context.Context, action string, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if ours, ok := errors.AsType[*api.Error](err); ok {
		return fmt.Errorf("ec2: %w", ours)
	}
	theirs, ok := errors.AsType[smithy.APIError](err)
	if !ok {
		cause := err
		for errors.Unwrap(cause) != nil && !strings.HasPrefix(cause.Error(), "Post ") {
			cause = errors.Unwrap(cause)
		}
		return failure(api.CodeUnavailable, "%s in %s got no usable answer: %s", action, l.region, l.scrub(ctx, cause.Error())).
			WithRemedy("Check the provider's region and endpoint, and the way there.")
	}
	code := l.scrub(ctx, theirs.ErrorCode())
	told := judge(action, l.region, code, l.scrub(ctx, theirs.ErrorMessage()))
	switch status := statusOf(err); {
	case throttled(err), status >= http.StatusInternalServerError:
		told.Code = api.CodeUnavailable
	case code == "UnknownError":
		told = failure(api.CodeInvalid, "%s was answered with HTTP %d, and not as EC2 answers", action, status).WithRemedy("Check the provider's endpoint.")
	}
	return refusal{told: told, code: code}
}

// scrub removes what a message may quote of the request.
func (l line) scrub(ctx context.Context, text string) string {
	const longest = 400
	keys, _ := l.credentials.Retrieve(ctx)
	for _, secret := range []string{keys.SessionToken, keys.SecretAccessKey, keys.AccessKeyID} {
		// Emulators take keys such as "x", which are part of many words.
		if len(secret) >= 8 {
			text = strings.ReplaceAll(text, secret, "[hidden]")
		}
	}
	text, _, _ = strings.Cut(text, "Encoded authorization failure message")
	text = strings.Join(strings.Fields(text), " ")
	return strings.ToValidUTF8(text[:min(len(text), longest)], "")
}

func lacksCapacity(code string) bool {
	return strings.HasPrefix(code, "Insufficient") && strings.HasSuffix(code, "Capacity") || code == "UnfulfillableCapacity"
}

// judge says whose an error is. Its codes are those of the API, or an instance's reason for its state.
func judge(action, region, code, message string) *api.Error {
	said := fmt.Sprintf("%s in %s: %s: %s", action, region, code, cmp.Or(message, "no reason was given"))
	switch code {
	case "AuthFailure", "InvalidClientTokenId", "SignatureDoesNotMatch", "IncompleteSignature", "MissingAuthenticationToken", "ExpiredToken", "RequestExpired":
		// The message may quote the signed request.
		return failure(api.CodeInvalid, "AWS refused the credentials in %s (%s)", region, code).
			WithRemedy("Correct or renew the provider's accessKey and secretKey, or its profile. A wrong clock, or a region that the account has not enabled, has the same effect.")
	case "UnauthorizedOperation", "AccessDenied":
		return failure(api.CodeInvalid, "%s", said).WithRemedy("Allow ec2:%s to the credentials. docs/ec2.md has the whole policy.", action)
	case "Unsupported":
		return failure(api.CodeInvalid, "%s", said).WithRemedy("Choose another machine type, image or zone.")
	case "IncorrectState", "IncorrectInstanceState", "IncorrectModificationState", "VolumeModificationRateExceeded", "VolumeInUse",
		"DependencyViolation", "PendingVerification", "InternalError", "RequestLimitExceeded",
		// Drover names such things only once it has seen them, so another of AWS's servers has yet to.
		"InvalidInstanceID.NotFound", "InvalidVolume.NotFound", "InvalidGroup.NotFound", "InvalidSubnetID.NotFound",
		"InvalidVpcID.NotFound", "InvalidInternetGatewayID.NotFound", "InvalidRouteTableID.NotFound", "InvalidGatewayID.NotFound":
		return failure(api.CodeUnavailable, "%s", said)
	}
	switch {
	case lacksCapacity(code):
		return failure(api.CodeUnavailable, "AWS has no capacity for now: %s", said).WithRemedy("Wait, or choose another machine type or zone.")
	case strings.HasSuffix(code, "LimitExceeded"):
		return failure(api.CodeFailed, "the account's quota is used up: %s", said).WithRemedy("Raise it under Service Quotas in the AWS console, or ask for less.")
	case strings.HasPrefix(code, "Invalid"):
		return failure(api.CodeInvalid, "%s", said)
	}
	return failure(api.CodeFailed, "%s", said)
}
