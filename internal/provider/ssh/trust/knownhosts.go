package trust

import (
	"crypto/hmac"
	"crypto/sha1" // The format of hashed names prescribes it.
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"golang.org/x/crypto/ssh"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/provider/ssh/route"
)

// readKnownHosts adds what a file says of the hop. Like ssh, it passes over lines that it cannot read.
func (k *Known) readKnownHosts(path string) error {
	text, err := []byte(k.hop.KnownKeys), error(nil)
	if len(text) == 0 {
		text, err = os.ReadFile(path)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil
	}
	if err != nil {
		return api.Errorf(api.CodeInvalid, "cannot read the known hosts: %v", err).
			WithRemedy("Make the file readable, or name another as the provider's knownHosts.")
	}
	for i, line := range strings.Split(string(text), "\n") {
		fields, marker := strings.Fields(line), ""
		if len(fields) > 0 && fields[0][0] == '@' {
			marker, fields = fields[0], fields[1:]
		}
		if len(fields) < 3 || fields[0][0] == '#' || marker != "@revoked" && !names(fields[0], k.hop.KeyName) {
			continue
		}
		key, err := parseKey(fields[1] + " " + fields[2])
		if err != nil {
			continue
		}
		found := entry{key: key, source: fmt.Sprintf("%s:%d", path, i+1)}
		switch marker {
		case "@revoked":
			k.revoked = append(k.revoked, found)
		case "@cert-authority":
			k.authorities = append(k.authorities, found)
		case "":
			found.remedy = fmt.Sprintf("remove the old key: ssh-keygen -f %q -R %s", path, quoted(k.hop.KeyName))
			k.keys = append(k.keys, found)
		}
	}
	return nil
}

// names reports whether the first field of a line stands for the host.
func names(field, host string) bool {
	hashed, isHashed := strings.CutPrefix(field, "|1|")
	if !isHashed {
		return route.Matches(strings.Split(field, ","), host)
	}
	encodedSalt, digest, _ := strings.Cut(hashed, "|")
	salt, err := base64.StdEncoding.DecodeString(encodedSalt)
	if err != nil {
		return false
	}
	mac := hmac.New(sha1.New, salt)
	mac.Write([]byte(host))
	return base64.StdEncoding.EncodeToString(mac.Sum(nil)) == digest
}

// parseKey takes a key with or without the names that known_hosts puts before it.
func parseKey(text string) (ssh.PublicKey, error) {
	key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(text))
	return key, err
}

// quoted keeps a shell from taking the brackets of a name as a pattern.
func quoted(name string) string {
	if strings.Contains(name, "[") {
		return "'" + name + "'"
	}
	return name
}
