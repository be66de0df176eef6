package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/drover/drover/api"
)

// ReadSecrets fills in the Value of every secret, from its file or its variable. Its error is
// Faults, which never hold a value.
func (l *Loaded) ReadSecrets(lookupEnv func(name string) (string, bool)) error {
	return l.readSecrets(lookupEnv, func(string, string) bool { return true })
}

// ReadLogin is ReadSecrets for those of one provider of one manifest.
func (l *Loaded) ReadLogin(manifest, provider string, lookupEnv func(name string) (string, bool)) error {
	return l.readSecrets(lookupEnv, func(name, path string) bool {
		return name == manifest && strings.HasPrefix(path, "providers."+provider+".")
	})
}

func (l *Loaded) readSecrets(lookupEnv func(string) (string, bool), wanted func(manifest, path string) bool) error {
	var faults report
	reader := secretReader{lookupEnv: lookupEnv, files: map[string][]byte{}}
	types := catalog{}
	for i := range l.Manifests {
		manifest := &l.Manifests[i]
		types.walk(reflect.ValueOf(manifest), "", func(path string, value reflect.Value) {
			secret := asSecret(value)
			if secret == nil || !wanted(manifest.Name, path) {
				return
			}
			var err error
			if secret.File != "" {
				path += ".file"
				secret.Value, err = reader.file(secret.File)
			} else {
				path += ".env"
				secret.Value, err = reader.variable(secret.Env)
			}
			if err != nil {
				faults.add(l.Locate(manifest.Name, api.Problem{Path: path, Message: printable(err.Error())}))
			}
		})
	}
	return faults.err()
}

type secretReader struct {
	lookupEnv func(string) (string, bool)
	// files are read once, so that a pipe can serve several clusters.
	files map[string][]byte
}

func (r secretReader) file(path string) ([]byte, error) {
	value, known := r.files[path]
	if !known {
		var err error
		if value, err = readFile(path, maxSecretBytes); errors.Is(err, errTooLarge) {
			return nil, fmt.Errorf("%s is larger than the %d MiB that a secret may be", path, maxSecretBytes>>20)
		} else if err != nil {
			return nil, fmt.Errorf("cannot read %s: %w; a relative path starts at the manifest's folder", path, cause(err))
		}
		r.files[path] = value
	}
	if len(bytes.TrimSpace(value)) == 0 {
		return nil, fmt.Errorf("%s is empty; put the value in it", path)
	}
	return bytes.Clone(value), nil
}

func (r secretReader) variable(name string) ([]byte, error) {
	text, set := r.lookupEnv(name)
	switch value := []byte(text); {
	case !set:
		return nil, fmt.Errorf("the variable %s is not set; export it", name)
	case len(bytes.TrimSpace(value)) == 0:
		return nil, fmt.Errorf("the variable %s is empty; give it the value", name)
	default:
		return value, nil
	}
}
