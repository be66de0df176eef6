// Package amazon turns a manifest's words for an AWS account into the SDK's configuration.
package amazon

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/smithy-go/logging"

	"github.com/drover/drover/api"
)

const requestTimeout = time.Minute

// Settings say which account is meant. What is empty is left to the SDK's usual chain.
type Settings struct {
	Region, Profile string
	// DefaultRegion applies if neither Region nor the user's AWS settings name one.
	DefaultRegion string
	// Endpoint is that of the service that will be called, and not of those that give out credentials.
	Endpoint                           string
	AccessKey, SecretKey, SessionToken string
}

// Text returns a secret's value without the line break that files end in. That of nil is empty.
func Text(secret *api.Secret) string {
	if secret == nil {
		return ""
	}
	return strings.TrimSpace(string(secret.Value))
}

// Load returns a configuration whose credentials have been found, and renew themselves.
// Its clients follow no redirect. An error is an *api.Error that holds no secret.
func Load(ctx context.Context, settings Settings) (aws.Config, error) {
	options := []func(*config.LoadOptions) error{
		config.WithRegion(settings.Region), config.WithDefaultRegion(settings.DefaultRegion),
		config.WithSharedConfigProfile(settings.Profile), config.WithLogger(logging.Nop{}),
	}
	if settings.AccessKey+settings.SecretKey+settings.SessionToken != "" {
		if settings.AccessKey == "" || settings.SecretKey == "" {
			return aws.Config{}, api.Errorf(api.CodeInvalid, "an AWS key needs a value for both accessKey and secretKey").
				WithRemedy("Give both, or neither to use the usual AWS credential chain.")
		}
		keys := credentials.NewStaticCredentialsProvider(settings.AccessKey, settings.SecretKey, settings.SessionToken)
		options = append(options, config.WithCredentialsProvider(keys))
	}
	loaded, err := config.LoadDefaultConfig(ctx, options...)
	if err != nil {
		return aws.Config{}, unreadable(err)
	}
	if loaded.Region == "" {
		return aws.Config{}, api.Errorf(api.CodeInvalid, "no AWS region is named").WithRemedy("Set region, as in region: eu-central-1.")
	}
	loaded.Credentials = discreet{loaded.Credentials}
	if _, err := loaded.Credentials.Retrieve(ctx); err != nil {
		return aws.Config{}, cmp.Or(ctx.Err(), err)
	}
	if settings.Endpoint != "" {
		// The sources would let AWS_ENDPOINT_URL_EC2 and its like override the manifest.
		loaded.BaseEndpoint, loaded.ConfigSources = &settings.Endpoint, nil
	}
	built, ok := loaded.HTTPClient.(*awshttp.BuildableClient)
	if !ok {
		built = awshttp.NewBuildableClient()
	}
	loaded.HTTPClient = &http.Client{
		Transport: built.GetTransport(), Timeout: requestTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return loaded, nil
}

func unreadable(err error) error {
	if missing, ok := errors.AsType[config.SharedConfigProfileNotExistError](err); ok {
		return api.Errorf(api.CodeInvalid, "your AWS settings have no profile %q", missing.Profile).
			WithRemedy("`aws configure list-profiles` shows those that they have.")
	}
	return api.Errorf(api.CodeInvalid, "your AWS settings cannot be read: %v", err)
}

// discreet keeps the SDK's words out of errors, since they quote what a credential_process printed.
type discreet struct{ chain aws.CredentialsProvider }

func (d discreet) Retrieve(ctx context.Context) (aws.Credentials, error) {
	found, err := d.chain.Retrieve(ctx)
	if err == nil {
		return found, nil
	}
	return found, api.Errorf(api.CodeInvalid, "no AWS credentials were found%s", hint(err)).
		WithRemedy("Set accessKey and secretKey, or profile, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. `aws sts get-caller-identity` tries the same chain.")
}

func hint(err error) string {
	var refusal interface{ ErrorCode() string }
	switch text := err.Error(); {
	case strings.Contains(text, "process provider"):
		return ": the profile's credential_process failed"
	case strings.Contains(text, "SSO"):
		return ": the single sign-on session is missing or has ended"
	case errors.As(err, &refusal):
		return ": AWS answered " + refusal.ErrorCode()
	}
	return ""
}
