package manifest

import (
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/drover/drover/api"
)

// backups checks a schedule and a destination.
func (c *checker) backups(path string, spec api.Spec) {
	backups := spec.Backups
	if backups == nil {
		return
	}
	if slices.Contains(c.options.NoBackups, spec.Kind) {
		c.failf(path, "Drover does not back up %s clusters; remove it", spec.Kind)
		return
	}
	switch {
	case c.faulted.touches(path + ".every"):
	case backups.Every != "" && backups.Every.Or(time.Second) < time.Second:
		c.failf(path+".every", "must be at least 1s; for no schedule, leave it out")
	case backups.Every == "" && (backups.Keep != 0 || backups.KeepFor != "" || backups.Folder == "" && backups.S3 == nil):
		c.failf(path+".every", "is required; say how often to take a backup, such as 6h")
	}
	if backups.Keep < 0 {
		c.failf(path+".keep", "%d is not a number of backups; use 1 or more", backups.Keep)
	}
	if backups.KeepFor != "" && backups.KeepFor.Or(1) == 0 {
		c.failf(path+".keepFor", "must be more than zero; for the newest alone, write keep: 1")
	}
	switch {
	case backups.Folder != "" && backups.S3 != nil:
		c.failf(path, "has both folder and s3; keep one")
	case backups.Folder != "" && !filepath.IsAbs(backups.Folder):
		c.failf(path+".folder", "%q is not an absolute path", clip(backups.Folder))
	case backups.S3 != nil:
		c.bucket(path+".s3", *backups.S3)
	}
}

// bucket never quotes the endpoint, which may hold a password.
func (c *checker) bucket(path string, s3 api.S3) {
	address, err := url.Parse(s3.Endpoint)
	switch {
	case err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Hostname() == "":
		c.failf(path+".endpoint", "is not an http:// or https:// address, such as https://s3.eu-central-1.amazonaws.com")
	case address.User != nil:
		c.failf(path+".endpoint", "holds credentials, which plans and history would show; use accessKey and secretKey")
	case strings.Trim(address.Path, "/") != "" || address.RawQuery != "" || address.Fragment != "":
		c.failf(path+".endpoint", "has more than a host and a port; the rest goes in bucket and prefix")
	}
	if s3utils.CheckValidBucketName(s3.Bucket) != nil {
		c.failf(path+".bucket", "%q is not a bucket's name, which has 3 to 63 letters, digits, dots and dashes", clip(s3.Bucket))
	}
	if parts := strings.Split(s3.Prefix, "/"); slices.Contains(parts, "..") || slices.Contains(parts, ".") || len(s3.Prefix) > maxPrefix {
		c.failf(path+".prefix", "must be at most %d bytes, with no . or .. between its slashes", maxPrefix)
	}
	if s3.AccessKey == nil && s3.SecretKey != nil {
		c.failf(path+".accessKey", "is required with secretKey; write {file: PATH} or {env: NAME}")
	}
	if s3.SecretKey == nil && s3.AccessKey != nil {
		c.failf(path+".secretKey", "is required with accessKey; write {file: PATH} or {env: NAME}")
	}
}

// maxPrefix leaves room for the rest of an object's name, which has at most 1,024 bytes.
const maxPrefix = 512
