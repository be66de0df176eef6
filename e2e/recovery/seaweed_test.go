//go:build e2e

package recovery_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/internal/testenv"
)

const (
	bucketName = "backups"
	accessKey  = "drover-access"
	secretKey  = "marker-of-the-bucket"
)

// weedProgram installs SeaweedFS into the user's cache, once.
func weedProgram(t *testing.T) string {
	t.Helper()
	cache, err := os.UserCacheDir()
	harness.Must(t, err)
	prefix := filepath.Join(cache, "drover-tests", "seaweedfs-4.18")
	program := filepath.Join(prefix, "bin", "weed")
	if _, err := os.Stat(program); err == nil {
		return program
	}
	installer, err := exec.LookPath("micromamba")
	testenv.Need(t, err == nil, "SeaweedFS comes from micromamba")
	output, err := exec.CommandContext(t.Context(), installer, "create", "-q", "-y", "-p", prefix, "--override-channels", "-c", "conda-forge", "seaweedfs=4.18").CombinedOutput()
	if err != nil {
		t.Fatalf("installing SeaweedFS: %v\n%s", err, output)
	}
	return program
}

// startBucket runs an S3 store on loopback, and returns a client of it.
func startBucket(t *testing.T) *minio.Client {
	t.Helper()
	dir := t.TempDir()
	users := fmt.Sprintf(`{"identities": [{"name": "drover", "actions": ["Admin", "Read", "Write", "List"],
		"credentials": [{"accessKey": %q, "secretKey": %q}]}]}`, accessKey, secretKey)
	harness.Must(t, os.WriteFile(filepath.Join(dir, "users.json"), []byte(users), 0o600))
	args := []string{
		"server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.volumeSizeLimitMB=16",
		"-volume.max=64", "-volume.minFreeSpace=0", "-s3", "-s3.config=users.json", "-s3.port.iceberg=0",
		"-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock",
	}
	program, ports := weedProgram(t), freePorts(t, 8)
	for i, part := range []string{"s3", "master", "volume", "filer"} {
		args = append(args, "-"+part+".port="+ports[2*i], "-"+part+".port.grpc="+ports[2*i+1])
	}
	weed := exec.Command(program, args...)
	weed.Dir = dir
	harness.Must(t, weed.Start())
	t.Cleanup(func() {
		_ = weed.Process.Kill()
		_ = weed.Wait()
	})
	client, err := minio.New("127.0.0.1:"+ports[0], &minio.Options{Creds: credentials.NewStaticV4(accessKey, secretKey, ""), MaxRetries: 1})
	harness.Must(t, err)
	harness.Eventually(t, func() error { return client.MakeBucket(t.Context(), bucketName, minio.MakeBucketOptions{}) })
	return client
}

func freePorts(t *testing.T, count int) (ports []string) {
	t.Helper()
	for range count {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		harness.Must(t, err)
		defer listener.Close()
		ports = append(ports, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports
}
