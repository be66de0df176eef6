package model

import (
	"maps"
	"path"
	"slices"
	"time"

	"github.com/drover/drover/api"
)

// A Link is what a consumer holds of another cluster, its producer. It is stored in the consumer's
// target, so that planning calls no other cluster. It holds no secret, only their refs.
type Link struct {
	// Cluster names the producer, and User is the one whose credentials were asked for.
	Cluster string `json:"cluster"`
	User    string `json:"user,omitempty"`
	// Serial grows whenever anything below changes. It is zero until the producer has served, and
	// the rest is then unset: a plan is made with such a link, but no step is ever done with it.
	Serial int `json:"serial,omitempty"`

	Kind string `json:"kind,omitempty"`
	// Endpoints are the producer's, by purpose.
	Endpoints map[string][]string `json:"endpoints,omitempty"`
	// Env holds the producer's client settings, and SecretEnv the refs of those that hold a secret.
	// A setting that names a file gives its path from the member's folder.
	Env       map[string]string `json:"env,omitempty"`
	SecretEnv map[string]string `json:"secretEnv,omitempty"`
	// Files holds, by name, the refs of the files in LinkFolder. One of them is LinkEnvFile.
	Files map[string]string `json:"files,omitempty"`

	// Nodes are the producer's whose addresses the settings give.
	Nodes []string `json:"nodes,omitempty"`
	// Trusted are the producer's CAs that the files hold.
	Trusted     []Authority     `json:"trusted,omitempty"`
	Certificate LinkCertificate `json:"certificate,omitzero"`
	// Hidden holds the refs of the producer's secrets that are somewhere in the settings or files.
	Hidden []string `json:"hidden,omitempty"`
}

// A LinkCertificate is the consumer's own, which it keeps while the rest of the link changes.
type LinkCertificate struct {
	CertRef string `json:"certRef"`
	KeyRef  string `json:"keyRef"`
	// Basis fingerprints what it was issued from.
	Basis string    `json:"basis"`
	Renew time.Time `json:"renew"`
	// Expire is when it ends.
	Expire time.Time `json:"expire,omitzero"`
}

// LinkEnvFile sets all of a link's client settings when a shell reads it.
const LinkEnvFile = "env"

// LinkFolder returns where the files of a link are, from the member's folder.
func LinkFolder(name string) string { return path.Join(LiveDir, "links", name) }

// Pending reports whether the producer has yet to give anything.
func (l Link) Pending() bool { return l.Serial == 0 }

// LiveFiles returns what Bundle.Live needs for the link's files to be in LinkFolder.
func (l Link) LiveFiles(name string) []File {
	var files []File
	for _, file := range slices.Sorted(maps.Keys(l.Files)) {
		files = append(files, File{Path: path.Join("links", name, file), Secrets: []string{l.Files[file]}})
	}
	return files
}

// Refs returns those of all its secrets.
func (l Link) Refs() []string {
	refs := slices.Concat(slices.Collect(maps.Values(l.SecretEnv)), slices.Collect(maps.Values(l.Files)), l.Hidden)
	if l.Certificate.CertRef != "" {
		refs = append(refs, l.Certificate.CertRef, l.Certificate.KeyRef)
	}
	return refs
}

// Producers returns the clusters that this one depends on. The value is false for one that its
// spec has dropped, and that its members may use until that change is through.
func (c *Cluster) Producers() map[string]bool {
	producers := map[string]bool{}
	if c.Converged != nil && (!c.Target.Stopped || c.Lifecycle != api.Stopped && c.Lifecycle != api.Deleted) {
		for _, link := range c.Converged.Spec.Links {
			producers[link.Cluster] = false
		}
	}
	for _, link := range c.Target.Spec.Links {
		producers[link.Cluster] = true
	}
	return producers
}
