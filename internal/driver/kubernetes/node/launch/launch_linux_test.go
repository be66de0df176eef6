package launch

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestImageNames(t *testing.T) {
	for _, test := range []struct{ file, content, want string }{
		{"index.json", `{"manifests": [{"annotations": {"io.containerd.image.name": "a.test/b:1", "org.opencontainers.image.ref.name": "1"}}]}`, "[a.test/b:1]"},
		{"./index.json", `{"manifests": [{"annotations": {"org.opencontainers.image.ref.name": "a.test/b:1"}}]}`, "[a.test/b:1]"},
		{"index.json", `{"manifests": [{"annotations": {"org.opencontainers.image.ref.name": "latest"}}]}`, "names no image"},
		{"manifest.json", `[{"RepoTags": ["a:1", "b/c:1", "localhost/d:1"]}]`, "[a:1 b/c:1 localhost/d:1]"},
		{"manifest.json", `not JSON`, "not an image archive"},
	} {
		var plain, zipped bytes.Buffer
		archive, zipper := tar.NewWriter(&plain), gzip.NewWriter(&zipped)
		headed := archive.WriteHeader(&tar.Header{Name: test.file, Size: int64(len(test.content))})
		_, written := archive.Write([]byte(test.content))
		closed := archive.Close()
		_, err := zipper.Write(plain.Bytes())
		for _, content := range []*bytes.Buffer{&plain, &zipped} {
			path := filepath.Join(t.TempDir(), "images")
			if err := errors.Join(headed, written, closed, err, zipper.Close(), os.WriteFile(path, content.Bytes(), 0o600)); err != nil {
				t.Fatal(err)
			}
			if got := fmt.Sprint(imageNames(path)); !strings.Contains(got, test.want) {
				t.Errorf("%s: got %s, want %s", test.content, got, test.want)
			}
		}
	}
}

func TestOnlyMountsInsideAreTaken(t *testing.T) {
	const mountinfo = `1 0 0:1 / /var/lib/kubelet rw - ext4 /dev/sdb rw
2 1 0:2 / /var/lib/kubelet/pods/a\040b rw - tmpfs tmpfs rw
3 0 0:3 / /var/lib/kubelet2/pods rw - tmpfs tmpfs rw
4 2 0:4 / /var/lib/kubelet/pods/a\040b/c rw - tmpfs tmpfs rw
`
	if got := strings.Join(mountsBelow(mountinfo, []string{KubeletRoot}), ","); got != "/var/lib/kubelet/pods/a b/c,/var/lib/kubelet/pods/a b" {
		t.Error(got)
	}
}
