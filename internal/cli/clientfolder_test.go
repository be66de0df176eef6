package cli

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/drover/drover/internal/pki"
)

const clientLifetime = 100 * time.Hour

func newAuthority(t *testing.T) *pki.CA {
	t.Helper()
	ca, err := pki.NewCA("test", testTime(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	return ca
}

func clientFiles(t *testing.T, now time.Time, signer *pki.CA, others ...*pki.CA) map[string][]byte {
	t.Helper()
	leaf, err := signer.Issue(pki.Request{CommonName: "client", Client: true, Lifetime: clientLifetime}, now, rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	trust := signer.CertPEM()
	for _, other := range others {
		trust = append(trust, other.CertPEM()...)
	}
	return map[string][]byte{"ca.crt": trust, "client.crt": leaf.Cert, "client.key": leaf.Key}
}

func TestAClientKeepsItsPairWhileThatIsGood(t *testing.T) {
	folder, old, next := clientFolder{parent: t.TempDir(), name: "coord"}, newAuthority(t), newAuthority(t)
	late := testTime().Add(clientLifetime * 2 / 3)
	for _, turn := range []struct {
		name     string
		now      time.Time
		files    map[string][]byte
		switches bool
	}{
		{"at first", testTime(), clientFiles(t, testTime(), old), true},
		{"again", testTime(), clientFiles(t, testTime(), old), false},
		{"with more CAs trusted", testTime(), clientFiles(t, testTime(), old, next), false},
		{"from a new CA", testTime(), clientFiles(t, testTime(), next, old), true},
		{"when it is old", late, clientFiles(t, late, next), true},
	} {
		if err := folder.write(turn.files, turn.now); err != nil {
			t.Fatal(err)
		}
		if _, err := tls.LoadX509KeyPair(filepath.Join(folder.path(), "client.crt"), filepath.Join(folder.path(), "client.key")); err != nil {
			t.Errorf("%s: %v", turn.name, err)
		}
		for name, want := range map[string]bool{"ca.crt": true, "client.key": turn.switches} {
			data, _ := os.ReadFile(filepath.Join(folder.path(), name))
			if got := bytes.Equal(data, turn.files[name]); got != want {
				t.Errorf("%s: %s is the new one: %v, want %v", turn.name, name, got, want)
			}
		}
	}
	if sets, _ := os.ReadDir(folder.sets()); len(sets) != 2 {
		t.Errorf("%d sets of files are kept, want the last two", len(sets))
	}
}

func TestCommandsSideBySideLeaveOneWholePair(t *testing.T) {
	folder := clientFolder{parent: t.TempDir(), name: "coord"}
	var writers sync.WaitGroup
	for range 8 {
		files := clientFiles(t, testTime(), newAuthority(t))
		writers.Go(func() {
			if err := folder.write(files, testTime()); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	if _, err := tls.LoadX509KeyPair(filepath.Join(folder.path(), "client.crt"), filepath.Join(folder.path(), "client.key")); err != nil {
		t.Error(err)
	}
}
