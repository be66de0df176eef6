package manifest

import "github.com/drover/drover/api"

// LoadPasted is Load for text that came from another computer. It reads no file and no variable,
// and leaves paths as they are written.
func LoadPasted(text string, options Options) (*Loaded, error) {
	const name = "manifest"
	if len(text) > maxBytes {
		return nil, unreadable(name, errTooLarge)
	}
	options.ReadPackage = nil
	return loadFiles([]*file{{name: name, data: []byte(text), pasted: true}}, options)
}

// SecretsOf returns a manifest's secrets by their paths from its top. Changing one changes the manifest.
func SecretsOf(manifest api.Manifest) map[string]*api.Secret {
	found := map[string]*api.Secret{}
	for name, spec := range manifest.Clusters {
		for path, secret := range spec.Secrets() {
			found["clusters."+name+"."+path] = secret
		}
	}
	for name, provider := range manifest.Providers {
		for path, secret := range provider.Secrets() {
			found["providers."+name+"."+path] = secret
		}
	}
	return found
}
