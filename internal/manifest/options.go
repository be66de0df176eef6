package manifest

import (
	"maps"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// Options say what this build can run.
type Options struct {
	// Kinds holds the rules of each kind of cluster.
	Kinds         map[string]model.Rules
	ProviderKinds []string
	// ReadPackage, if set, returns the digest and the .tgz of a package on this computer, and lets
	// the rules find it by that digest.
	ReadPackage func(path string) (digest string, content []byte, err error)
	// NoBackups names the kinds that cannot be backed up.
	NoBackups []string
	// Oldest returns the oldest release of a kind that this build knows.
	Oldest func(kind string) string
}

func (o Options) kinds() []string { return slices.Sorted(maps.Keys(o.Kinds)) }

// lacksKind reports whether drover/v1 has a kind of cluster that this build has not.
func (o Options) lacksKind(kind string) bool {
	_, built := o.Kinds[kind]
	return !built && slices.Contains([]string{"etcd", "kafka", "kubernetes", "app"}, kind)
}

// lacksProviderKind reports whether drover/v1 has a kind of provider that this build has not.
func (o Options) lacksProviderKind(kind string) bool {
	return !slices.Contains(o.ProviderKinds, kind) &&
		slices.Contains([]string{"sandbox", "ssh", "hetzner", "ec2", "exec"}, kind)
}

// builtInProvider reports whether a provider needs no definition. Its name is then its kind.
func builtInProvider(name string) bool {
	return name == api.LocalProvider || name == api.SandboxProvider
}
