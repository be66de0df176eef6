package backups

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/store"
	"github.com/drover/drover/internal/testenv"
)

func TestALongFetchOutlastsASweep(t *testing.T) {
	const content = "the data"
	t.Setenv("AWS_ACCESS_KEY_ID", "test-access")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "test-secret")
	db, err := store.Open(t.Context(), store.Options{Home: t.TempDir(), Database: testenv.Database(t)})
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	shelf := NewShelf(t.TempDir(), db, time.Now)
	bucket := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Hours go by, in which only the file that is being written stays fresh.
		began := time.Now().Add(-2 * fetchedLife)
		entries, _ := os.ReadDir(filepath.Join(shelf.dir, fetchedDir))
		for _, entry := range entries {
			if entry.IsDir() {
				_ = os.Chtimes(filepath.Join(shelf.dir, fetchedDir, entry.Name()), began, began)
			}
		}
		shelf.sweepFetched()
		http.ServeContent(w, r, "", began, strings.NewReader(content))
	}))
	defer bucket.Close()

	path, err := shelf.fetch(t.Context(), store.Backup{
		Backup: api.Backup{ID: "b", Cluster: "c", Bytes: int64(len(content)), SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(content)))},
		Place:  &api.Backups{S3: &api.S3{Endpoint: bucket.URL, Bucket: "backups", Region: "test"}},
	})
	if got, _ := os.ReadFile(path); err != nil || string(got) != content {
		t.Errorf("fetched %q: %v", got, err)
	}
}
