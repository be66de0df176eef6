package api

import "strconv"

// A Secret is a value that never appears in a plan, log, event or error.
//
// A manifest names it by File or Env. The client reads it into Value before it calls; the
// engine stores it encrypted and keeps only Ref in the spec.
type Secret struct {
	File  string `json:"file,omitempty" manifest:"path" doc:"A file that holds the value, relative to the manifest."`
	Env   string `json:"env,omitempty" doc:"An environment variable that holds the value."`
	Value []byte `json:"value,omitempty" manifest:"-" doc:"The value, as the client read it."`
	Ref   string `json:"ref,omitempty" manifest:"-" doc:"Names the stored value. It is a keyed digest, so equal values have equal names."`
}

// Secrets returns the spec's secrets by field path. Changing one changes the spec.
func (s Spec) Secrets() map[string]*Secret {
	found := map[string]*Secret{}
	add := func(path string, secret *Secret) {
		if secret != nil {
			found[path] = secret
		}
	}
	for name, secret := range s.SecretConfig {
		add("secrets."+name, secret)
	}
	if s.Kafka != nil {
		for name, user := range s.Kafka.Users {
			add("kafka.users."+name+".password", user.Password)
		}
	}
	if s.Kubernetes != nil {
		for name, addon := range s.Kubernetes.Addons {
			add("kubernetes.addons."+name, addon)
		}
	}
	if s.Backups != nil && s.Backups.S3 != nil {
		add("backups.s3.accessKey", s.Backups.S3.AccessKey)
		add("backups.s3.secretKey", s.Backups.S3.SecretKey)
	}
	for name, balancer := range s.Balancers {
		for path, secret := range balancer.DNS.secrets() {
			add("balancers."+name+".dns."+path, secret)
		}
	}
	if s.TLS == nil {
		return found
	}
	if s.TLS.CA != nil {
		add("tls.ca.cert", s.TLS.CA.Cert)
		add("tls.ca.key", s.TLS.CA.Key)
	}
	for i, secret := range s.TLS.Trust {
		add("tls.trust."+strconv.Itoa(i), secret)
	}
	return found
}
