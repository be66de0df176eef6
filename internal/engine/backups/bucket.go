package backups

import (
	"context"
	"io"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/store"
)

// transferLimit ends a transfer that hangs. It is well inside uploadGrace.
const transferLimit = 6 * time.Hour

// An object is one backup's place in a bucket.
type object struct {
	config api.S3
	name   string
	// secret returns a stored one.
	secret func(ctx context.Context, ref string) ([]byte, error)
}

func (s *Shelf) object(ctx context.Context, backup store.Backup) object {
	config := *backup.Place.S3
	return object{config, strings.TrimPrefix(path.Join(config.Prefix, placeName(ctx, backup)), "/"), s.store.Secret}
}

func (o object) String() string { return "s3://" + o.config.Bucket + "/" + o.name }

// login returns the keys of the spec. If it has none, they are those of this process's variables
// or its AWS credentials file, and no metadata service is asked.
func (o object) login(ctx context.Context) (credentials.Value, error) {
	if o.config.AccessKey == nil {
		for _, source := range []credentials.Provider{&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}} {
			if own, err := source.RetrieveWithCredContext(nil); err == nil && own.AccessKeyID != "" && own.SecretAccessKey != "" {
				return own, nil
			}
		}
		return credentials.Value{}, api.Errorf(api.CodeFailed, "backups.s3 has no keys for %s, and neither has the computer where Drover runs", o).
			WithRemedy("Give it accessKey and secretKey, or start Drover with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
	}
	var keys [2]string
	for i, secret := range []*api.Secret{o.config.AccessKey, o.config.SecretKey} {
		value, err := o.secret(ctx, secret.Ref)
		if err != nil {
			return credentials.Value{}, err
		}
		keys[i] = strings.TrimSpace(string(value))
	}
	return credentials.Value{AccessKeyID: keys[0], SecretAccessKey: keys[1]}, nil
}

// use gives call a client, and explains its failure.
func (o object) use(ctx context.Context, doing string, call func(context.Context, *minio.Client) error) error {
	keys, err := o.login(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, transferLimit)
	defer cancel()
	err = o.call(ctx, credentials.NewStaticV4(keys.AccessKeyID, keys.SecretAccessKey, keys.SessionToken), call)
	if err == nil {
		return nil
	}
	// A store's answer may quote what it was sent.
	cause := strings.NewReplacer(keys.AccessKeyID, "(access key)", keys.SecretAccessKey, "(secret key)").Replace(err.Error())
	if keys.SessionToken != "" {
		cause = strings.ReplaceAll(cause, keys.SessionToken, "(session token)")
	}
	if status := minio.ToErrorResponse(err).StatusCode; status/100 == 3 || status/100 == 4 {
		return api.Errorf(api.CodeFailed, "cannot %s %s: %s", doing, o, cause).
			WithRemedy("Check the bucket, the region and the keys under backups.s3, and that the keys may read, write and delete there.")
	}
	return api.Errorf(api.CodeUnavailable, "cannot %s %s: %s", doing, o, cause).WithRemedy("Check that %s answers.", o.config.Endpoint)
}

func (o object) call(ctx context.Context, login *credentials.Credentials, call func(context.Context, *minio.Client) error) error {
	address, err := url.Parse(o.config.Endpoint)
	if err != nil {
		return err
	}
	secure := address.Scheme == "https"
	transport, err := minio.DefaultTransport(secure)
	if err != nil {
		return err
	}
	defer transport.CloseIdleConnections()
	client, err := minio.New(address.Host, &minio.Options{Creds: login, Secure: secure, Region: o.config.Region, Transport: transport, MaxRetries: 3})
	if err != nil {
		return err
	}
	return call(ctx, client)
}

// put has the store check each part against its digest.
func (o object) put(ctx context.Context, file string) error {
	return o.use(ctx, "write", func(ctx context.Context, client *minio.Client) error {
		_, err := client.FPutObject(ctx, o.config.Bucket, o.name, file, minio.PutObjectOptions{ContentType: "application/octet-stream", SendContentMd5: true})
		return err
	})
}

// get reads no more than a limit, so that a wrong object cannot fill the disk.
func (o object) get(ctx context.Context, to io.Writer, limit int64) error {
	return o.use(ctx, "read", func(ctx context.Context, client *minio.Client) error {
		content, err := client.GetObject(ctx, o.config.Bucket, o.name, minio.GetObjectOptions{})
		if err != nil {
			return err
		}
		defer content.Close()
		_, err = io.Copy(to, io.LimitReader(content, limit))
		return err
	})
}

func (o object) remove(ctx context.Context) error {
	return o.use(ctx, "remove", func(ctx context.Context, client *minio.Client) error {
		err := client.RemoveObject(ctx, o.config.Bucket, o.name, minio.RemoveObjectOptions{})
		if code := minio.ToErrorResponse(err).Code; code == minio.NoSuchKey || code == minio.NoSuchBucket {
			return nil
		}
		// The parts of an upload that was cut short take room unseen. Not all keys may list them.
		if err == nil {
			_ = client.RemoveIncompleteUpload(ctx, o.config.Bucket, o.name)
		}
		return err
	})
}
