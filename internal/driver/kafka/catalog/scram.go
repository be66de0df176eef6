package catalog

import (
	"context"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha512"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
)

const (
	// scramSHA512 is the mechanism's number in Kafka's protocol.
	scramSHA512     = 2
	scramIterations = 8192
)

// readPasswordHolders returns the users who have SCRAM-SHA-512 credentials.
func (c Catalog) readPasswordHolders(ctx context.Context) (map[string]bool, error) {
	response, err := kmsg.NewPtrDescribeUserSCRAMCredentialsRequest().RequestWith(ctx, c.Client)
	if err != nil {
		return nil, unanswered("users", err)
	}
	holders := map[string]bool{}
	for _, user := range response.Results {
		for _, credential := range user.CredentialInfos {
			holders[user.User] = holders[user.User] || credential.Mechanism == scramSHA512
		}
	}
	return holders, outcome("reading users", response.ErrorCode, response.ErrorMessage)
}

// setPassword always writes, for Kafka shows nothing to compare with. Only a salted hash is sent.
func (c Catalog) setPassword(ctx context.Context, user string, password driver.Password) error {
	if c.Passwords == nil {
		return api.Errorf(api.CodeInternal, "there is no store for the password of user %s", user)
	}
	secret, err := c.Passwords.Password(ctx, password)
	if err != nil {
		return fmt.Errorf("the password of user %s: %w", user, err)
	}
	if secret == "" {
		return api.Errorf(api.CodeInvalid, "the password of user %s is empty", user).WithRemedy("Give one, or leave the field out for Drover to make one.")
	}
	salt := []byte(rand.Text())
	salted, err := pbkdf2.Key(sha512.New, secret, salt, scramIterations, sha512.Size)
	if err != nil {
		return fmt.Errorf("hashing the password of user %s: %w", user, err)
	}
	request := kmsg.NewPtrAlterUserSCRAMCredentialsRequest()
	request.Upsertions = []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
		{Name: user, Mechanism: scramSHA512, Iterations: scramIterations, Salt: salt, SaltedPassword: salted},
	}
	return c.alterPassword(ctx, user, request)
}

func (c Catalog) removePassword(ctx context.Context, user string) error {
	request := kmsg.NewPtrAlterUserSCRAMCredentialsRequest()
	request.Deletions = []kmsg.AlterUserSCRAMCredentialsRequestDeletion{{Name: user, Mechanism: scramSHA512}}
	return c.alterPassword(ctx, user, request)
}

func (c Catalog) alterPassword(ctx context.Context, user string, request *kmsg.AlterUserSCRAMCredentialsRequest) error {
	what, wanted := "the password of user "+user, len(request.Upsertions) > 0
	response, err := request.RequestWith(ctx, c.Client)
	if err != nil {
		return unanswered(what, err)
	}
	for _, result := range response.Results {
		if result.ErrorCode != 0 && (wanted || result.ErrorCode != kerr.ResourceNotFound.Code) {
			return outcome(what, result.ErrorCode, result.ErrorMessage)
		}
	}
	return c.await(ctx, func() error {
		holders, err := c.readPasswordHolders(ctx)
		if err == nil && holders[user] != wanted {
			return model.NotYetf("the brokers have yet to learn of the change to %s", what)
		}
		return err
	})
}
