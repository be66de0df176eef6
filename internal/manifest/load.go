// Package manifest reads, checks and writes manifests.
package manifest

import (
	"errors"
	"io"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// Options say what this build can run.
type Options struct {
	Kinds         map[string]model.Rules
	ProviderKinds []string
}

// Loaded is what a path held.
type Loaded struct {
	Manifests []api.Manifest
	Warnings  []Fault
}

// Load reads a file, a folder, or stdin for "-".
func Load(path string, stdin io.Reader, options Options) (*Loaded, error) {
	return nil, errors.ErrUnsupported
}

// Locate finds a problem, whose path starts at the top of the named manifest, in the files.
func (l *Loaded) Locate(manifest string, problem api.Problem) Fault { return Fault{} }

// ReadSecrets fills in the value of every secret.
func (l *Loaded) ReadSecrets(lookupEnv func(string) (string, bool)) error {
	return errors.ErrUnsupported
}

// Check makes the checks of Load without positions.
func Check(manifest api.Manifest, options Options) []api.Problem { return nil }

// Schema returns the JSON Schema of a manifest.
func Schema(options Options) []byte { return nil }

// Marshal writes YAML that Load reads back the same.
func Marshal(manifest api.Manifest) ([]byte, error) { return nil, errors.ErrUnsupported }
