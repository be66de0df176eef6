//go:build e2e

package recovery_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/etcd/etcdclient"
	"github.com/drover/drover/e2e/harness"
)

func backupsOf(c *harness.Cluster) []api.Backup {
	c.T.Helper()
	return harness.JSON[struct{ Backups []api.Backup }](c.Home, "backup", "list", c.Name).Backups
}

func TestScheduledBackupsInABucket(t *testing.T) {
	t.Parallel()
	bucket, c := startBucket(t), described(t, 1)
	objects := func() (names []string) {
		for object := range bucket.ListObjects(t.Context(), bucketName, minio.ListObjectsOptions{Recursive: true}) {
			harness.Must(t, object.Err)
			names = append(names, "s3://"+bucketName+"/"+object.Key)
		}
		return names
	}
	server := c.StartServer()
	c.Apply()
	etcdclient.For(c).Put(t, "kept", "before")
	pids := c.PIDs()

	c.Setenv("ACCESS", accessKey)
	c.Spec.Backups = &api.Backups{Every: "2s", Keep: 2, S3: &api.S3{
		Endpoint: bucket.EndpointURL().String(), Bucket: bucketName, Prefix: "/fleet/",
		AccessKey: &api.Secret{Env: "ACCESS"}, SecretKey: &api.Secret{File: c.Write("secret", []byte("wrong\n"))},
	}}
	c.Apply()
	harness.Eventually(t, func() error {
		if status := c.Status(); status.Backups.Failures == 0 {
			return fmt.Errorf("a wrong key gives %+v", status.Backups)
		}
		return nil
	})
	t.Log(c.Run("status", c.Name).Says("scheduled backups are failing").Stdout)
	c.Write("secret", []byte(secretKey+"\n"))
	c.Apply()
	c.RequireUntouched(pids)
	manual := harness.JSON[api.Backup](c.Home, "backup", "create", c.Name)

	seen := map[string]bool{}
	harness.Eventually(t, func() error {
		for _, backup := range backupsOf(c) {
			seen[backup.ID] = true
		}
		if len(seen) < 5 || len(objects()) != 3 {
			return fmt.Errorf("%d backups were seen, and the bucket has %v", len(seen), objects())
		}
		return nil
	})
	c.Do("destroy")
	server.Restart()
	harness.Must(t, os.RemoveAll(filepath.Join(c.Dir, "backups"))) // As on another replica.

	left := backupsOf(c)
	for _, backup := range left {
		if !strings.HasPrefix(backup.Path, "s3://backups/fleet/default/coord/") || !slices.Contains(objects(), backup.Path) {
			t.Errorf("%+v is not among %v", backup, objects())
		}
	}
	_, err := bucket.PutObject(t.Context(), bucketName, strings.TrimPrefix(manual.Path, "s3://backups/"), strings.NewReader("junk"), 4, minio.PutObjectOptions{})
	harness.Must(t, err)
	c.Try("backup", "restore", c.Name, manual.ID, "--yes").Complains(harness.Failed, "checksum")
	c.Run("backup", "delete", c.Name, manual.ID, "--yes")
	harness.Equal(c.Home, "the deleted backup is in the bucket", slices.Contains(objects(), manual.Path), false)

	c.Run("backup", "restore", c.Name, left[0].ID, "--yes", "--allow", "data-loss")
	etcdclient.For(c).RequireValue(t, "kept", "before")
	harness.Equal(c.Home, "the secret key is in the log", strings.Contains(server.Log(), secretKey), false)
}

func TestKafkaRefusesASchedule(t *testing.T) {
	t.Parallel()
	home := harness.New(t)
	file := home.Manifest("events", map[string]api.Spec{"events": {Kind: "kafka", Version: "4.2.2", Backups: &api.Backups{Every: "1h"}}})
	home.Try("validate", "-f", file).Complains(harness.BadInput, "clusters.events.backups", "does not back up kafka")
}
