package cloud

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"strings"

	"golang.org/x/crypto/ssh"
)

// A seed is a cluster's stored secret. All keys follow from it, so a repeated order is the same
// byte for byte, and nothing has to be stored between making a key and using it.
type seed []byte

func (s seed) derive(use, name string) []byte {
	mac := hmac.New(sha256.New, s)
	mac.Write([]byte(use + " " + name))
	return mac.Sum(nil)
}

// loginKey lets Drover into the machines on one grounds. Its private half is sent nowhere.
func (s seed) loginKey(grounds string) key {
	return key(ed25519.NewKeyFromSeed(s.derive("login", grounds)))
}

// birthKey is a machine's first host key. Whatever runs on the machine can read it in the user data.
func (s seed) birthKey(machineID string) key {
	return key(ed25519.NewKeyFromSeed(s.derive("birth", machineID)))
}

// hostKey replaces the birth key before any member runs, and travels only over SSH.
func (s seed) hostKey(machineID string) key {
	return key(ed25519.NewKeyFromSeed(s.derive("host", machineID)))
}

// diskUUID names the file system that Drover makes for a volume.
func (s seed) diskUUID(machineID, volume string) string {
	id := s.derive("disk", machineID+" "+volume)
	return fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:16])
}

type key ed25519.PrivateKey

func (k key) sshPublic() ssh.PublicKey {
	public, _ := ssh.NewPublicKey(ed25519.PrivateKey(k).Public()) // It fails only on a kind that it does not know.
	return public
}

// public is a line of authorized_keys.
func (k key) public() string {
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(k.sshPublic())))
}

// private is the key's file, as in OpenSSH's PROTOCOL.key. The library's own writer puts a random
// number in it, which would make each repeat of an order differ.
func (k key) private() string {
	const blockSize = 8
	secret := ssh.Marshal(struct {
		Check, Again    uint32
		Kind            string
		Public, Private []byte
		Comment         string
	}{Kind: ssh.KeyAlgoED25519, Public: k[ed25519.SeedSize:], Private: k})
	for padding := byte(1); len(secret)%blockSize != 0; padding++ {
		secret = append(secret, padding)
	}
	file := ssh.Marshal(struct {
		Cipher, KDF, Options string
		Count                uint32
		Public, Secret       []byte
	}{"none", "none", "", 1, k.sshPublic().Marshal(), secret})
	return string(pem.EncodeToMemory(&pem.Block{Type: "OPENSSH PRIVATE KEY", Bytes: append([]byte("openssh-key-v1\x00"), file...)}))
}

// userData must stay the same across releases: a cloud may compare a repeated order with the first.
func userData(user string, login, birth key) string {
	const document = `#cloud-config
users:
  - name: %q
    shell: /bin/bash
    lock_passwd: true
    sudo: "ALL=(ALL) NOPASSWD:ALL"
    ssh_authorized_keys:
      - %s
disable_root: %t
ssh_pwauth: false
ssh_deletekeys: true
ssh_keys:
  ed25519_public: %s
  ed25519_private: |
    %s
`
	private := strings.ReplaceAll(strings.TrimSpace(birth.private()), "\n", "\n    ")
	return fmt.Sprintf(document, user, login.public(), user != "root", birth.public(), private)
}
