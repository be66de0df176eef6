package fakehetzner

import (
	"net/http"

	"golang.org/x/crypto/ssh"
)

type key struct {
	record
	text, fingerprint string
}

func (k *key) json() object {
	return k.with(object{"public_key": k.text, "fingerprint": k.fingerprint})
}

func (f *Fake) createKey(asked struct {
	naming
	PublicKey string `json:"public_key"`
}) reply {
	if refusal := f.keys.refuses(asked.naming, nameForm); refusal != nil {
		return *refusal
	}
	public, _, _, _, err := ssh.ParseAuthorizedKey([]byte(asked.PublicKey))
	if err != nil {
		return invalid("public_key", "is not a valid key")
	}
	fingerprint := ssh.FingerprintLegacyMD5(public)
	for _, other := range f.keys {
		if other.fingerprint == fingerprint {
			return refuse(http.StatusConflict, "uniqueness_error", "SSH key with the same fingerprint already exists")
		}
	}
	it := &key{record: f.newRecord(asked.naming), text: asked.PublicKey, fingerprint: fingerprint}
	f.keys[it.id] = it
	return created(object{"ssh_key": it.json()})
}

func (f *Fake) deleteKey(it *key, _ *http.Request) reply {
	delete(f.keys, it.id)
	return noContent()
}
