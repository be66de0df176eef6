//go:build e2e

package etcd_test

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/pem"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
)

// traces returns what a leak of a PEM P-256 key would contain: as it is, decoded, or encoded again.
func traces(keyPEM []byte) [][]byte {
	block, _ := pem.Decode(keyPEM)
	// Its first bytes are the same in every key, and its last are public.
	private := block.Bytes[36:66]
	line := bytes.Split(keyPEM, []byte("\n"))[2][:20]
	found := [][]byte{private, line, []byte(hex.EncodeToString(private))}
	at := bytes.Index(keyPEM, line)
	for shift := range 3 {
		found = append(found, []byte(base64.StdEncoding.EncodeToString(keyPEM[at+shift:at+shift+15])))
	}
	return found
}

// Through a cluster's life, with failures and debug logs, the CA's key shows in no output, event,
// log, saved plan, command line or file of the home. Members' own keys show in no output either.
func TestCertificatesSecretsStaySecret(t *testing.T) {
	t.Parallel()
	first, second := harness.NewAuthority(t, "first"), harness.NewAuthority(t, "second")
	c := described(t, 3)
	commandLines := c.SampleCommandLines()
	c.Set("log-level", "debug")
	c.useAuthority(first)
	c.Apply("--detach")
	c.Run("operation", "watch", c.Name)
	backup := c.backup()

	c.Set(refusedSetting, refusedValue)
	c.Try(c.Applying()...).Complains(harness.Failed, refusal)
	c.Set(refusedSetting, "90")

	// A key in the wrong place, or for the wrong certificate, is not repeated in the error.
	c.Setenv("CA_KEY", string(second.KeyPEM))
	c.Spec.TLS.CA.Key = &api.Secret{Env: "CA_KEY"}
	c.Try(c.Applying()...).Complains(harness.BadInput, "tls.ca")
	c.Spec.TLS.CA.Cert = &api.Secret{Env: "CA_KEY"}
	c.Try(c.Applying()...).Complains(harness.BadInput, "tls.ca", "no certificate")

	c.Spec.TLS.CA.Cert = &api.Secret{File: c.Write("second.crt", second.CertPEM)}
	c.Run("plan", "-f", c.File(), "--out", "saved.plan")
	c.Run("apply", "--plan", "saved.plan", "--yes")
	c.Do("rotate-certificates", "--finish")
	c.Do("backup restore", backup.ID, "--allow", "data-loss")
	for _, question := range []string{"status", "why", "env", "events", "history", "export", "operation show", "operation list", "backup list"} {
		c.Run(append(strings.Fields(question), c.Name)...)
		c.Run(append(strings.Fields(question), c.Name, "-o", "json")...)
	}
	for _, node := range c.Status().Nodes {
		c.runs(node.Name)
	}

	public := map[string]string{"the output": c.Transcript(), "the command lines": commandLines(), "the saved plan": string(c.Read(c.Path("saved.plan")))}
	harness.Equal(c.Home, "etcd's command line was sampled", strings.Contains(public["the command lines"], "--log-level=debug"), true)
	secrets := append(traces(first.KeyPEM), traces(second.KeyPEM)...)
	requireAbsent := func(place string, content []byte, secrets [][]byte) {
		for _, trace := range secrets {
			if bytes.Contains(content, trace) {
				t.Errorf("a private key shows in %s, as %q", place, trace)
			}
		}
	}
	var leafKeys [][]byte
	harness.Must(t, filepath.WalkDir(c.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content := c.Read(path)
		requireAbsent(path, content, secrets)
		if name := entry.Name(); strings.Contains(name, ".db") || strings.HasSuffix(name, "log") {
			public[path] = string(content)
		} else if bytes.HasPrefix(content, []byte("-----BEGIN PRIVATE KEY")) {
			leafKeys = append(leafKeys, traces(content)...)
		}
		return nil
	}))
	harness.Equal(c.Home, "members' keys were found", len(leafKeys) > 0, true)
	for place, content := range public {
		requireAbsent(place, []byte(content), append(leafKeys, secrets...))
	}
}
