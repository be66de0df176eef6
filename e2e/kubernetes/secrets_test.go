//go:build e2e

package kubernetes_test

import (
	"crypto/ecdsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"encoding/pem"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
)

// A search looks for a local control plane's secrets wherever people may read.
type search struct {
	*plane
	commandLines func() string
	// traces names the secret that each would give away.
	traces map[string]string
}

// beginSearch precedes the first apply, to which it adds an add-on with a Secret.
func (p *plane) beginSearch() *search {
	const marker = "marker-of-an-add-on-4c1d9e"
	s := &search{plane: p, commandLines: p.SampleCommandLines(), traces: map[string]string{}}
	s.add("the add-on's Secret", marker)
	s.add("a user's Secret", password)
	p.Spec.Kubernetes.Addons = map[string]*api.Secret{
		"marked": {File: p.Write("marked.yaml", []byte("{apiVersion: v1, kind: Secret, metadata: {name: marked}, stringData: {word: "+marker+"}}"))},
	}
	return s
}

// add encodes twice, as a kubeconfig does with a key.
func (s *search) add(name, secret string) {
	traces := []string{secret, hex.EncodeToString([]byte(secret))}
	for _, once := range harness.InBase64(secret) {
		traces = append(append(traces, once), harness.InBase64(once)...)
	}
	for _, trace := range traces {
		s.traces[trace] = name
	}
}

// addKeys adds those that the members and the administrator hold now.
func (s *search) addKeys() {
	s.T.Helper()
	// No line of a PEM file ends within these bytes.
	addKey := func(name string, key any) {
		private, err := key.(*ecdsa.PrivateKey).Bytes()
		harness.Must(s.T, err)
		s.add(name, string(private[14:]))
	}
	addKey("env's key", s.client().TLS.Certificates[0].PrivateKey)
	var names []string
	s.eachFile(func(name string) bool { return strings.HasSuffix(name, ".key") || name == "encryption.yaml" }, func(path string, content []byte) {
		if block, _ := pem.Decode(content); block != nil {
			key, err := x509.ParsePKCS8PrivateKey(block.Bytes)
			if err != nil {
				key, err = x509.ParseECPrivateKey(block.Bytes)
			}
			harness.Must(s.T, err)
			addKey(path, key)
		} else if found := regexp.MustCompile(`secret: "(.{44})"`).FindSubmatch(content); found != nil {
			key, err := base64.StdEncoding.DecodeString(string(found[1]))
			harness.Must(s.T, err)
			s.add(path, string(key))
		}
		if s.find(string(content)) != "" {
			names = append(names, filepath.Base(path))
		}
	})
	for _, name := range []string{"encryption.yaml", "service-account.key", "signer.key", "server.key", "etcd-client.key"} {
		harness.Equal(s.Home, "the search would find "+name, slices.Contains(names, name), true)
	}
}

// find names a secret that shows in the text, if any does.
func (s *search) find(text string) string {
	for trace, name := range s.traces {
		if strings.Contains(text, trace) {
			return name
		}
	}
	return ""
}

// eachFile passes over those that go while it looks.
func (s *search) eachFile(chosen func(name string) bool, visit func(path string, content []byte)) {
	harness.Must(s.T, filepath.WalkDir(s.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && chosen(entry.Name()) {
			if content, err := os.ReadFile(path); err == nil {
				visit(path, content)
			}
		}
		return nil
	}))
}

func (s *search) requireNoTrace() {
	s.addKeys()
	harness.Equal(s.Home, "the add-on's Secret is in the cluster", s.find(s.kubectl("get", "secret", "marked", "--output=yaml")), "the add-on's Secret")
	s.Run("plan", "-f", s.File(), "--out", "saved.plan")
	for _, question := range []string{"status", "why", "events", "history", "export", "operation show", "backup list"} {
		s.Run(append(strings.Fields(question), s.Name, "-o", "json")...)
	}
	places := map[string]string{"the output": s.Transcript(), "a command line": s.commandLines(), "the saved plan": string(s.Read(s.Path("saved.plan")))}
	requireContains(s.T, "the command lines", places["a command line"], "--encryption-provider-config=")
	logged := false
	s.eachFile(func(name string) bool { return strings.Contains(name, "log") || strings.Contains(name, ".db") }, func(path string, content []byte) {
		places[path], logged = string(content), logged || strings.Contains(string(content), "Serving securely")
	})
	harness.Equal(s.Home, "the members' logs were read", logged, true)
	for place, text := range places {
		if secret := s.find(text); secret != "" {
			s.T.Errorf("%s shows in %s", secret, place)
		}
	}
}
