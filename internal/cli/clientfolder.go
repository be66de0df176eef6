package cli

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/drover/drover/api"
)

// A clientFolder holds the files that env gives a cluster's clients.
//
// Running clients read them again as they reconnect, and must find a certificate with its own
// key. So the pair is kept for as long as it is good, and the folder is a link that switches from
// one whole set of files to the next.
type clientFolder struct{ parent, name string }

func (a *app) clientFolder(cluster string) (clientFolder, error) {
	if !filepath.IsLocal(cluster) || filepath.Base(cluster) != cluster || cluster[0] == '.' {
		return clientFolder{}, api.Errorf(api.CodeInvalid, "%q is not the name of a cluster", cluster)
	}
	home, err := a.Home()
	return clientFolder{parent: filepath.Join(home, "clients", a.realm()), name: cluster}, err
}

// realm keeps apart clusters of one name in different servers and projects. No cluster's name has an @.
func (a *app) realm() string {
	if a.connection == nil {
		return ""
	}
	server, project := a.connection.Server, cmp.Or(a.connection.Project, api.DefaultProject)
	if server == "" && project == api.DefaultProject {
		return ""
	}
	// Some clients read colons and commas in a path as separators.
	_, address, _ := strings.Cut(server, "://")
	return url.QueryEscape(project) + "@" + strings.ReplaceAll(url.QueryEscape(address), "%3A", "_")
}

func (f clientFolder) path() string { return filepath.Join(f.parent, f.name) }
func (f clientFolder) sets() string { return filepath.Join(f.parent, "."+f.name) }

// users holds a folder for each of a cluster's users. No cluster has a dot in its name.
func (f clientFolder) users() string { return f.path() + ".users" }

// of returns a user's folder, or with no user the administrator's.
func (f clientFolder) of(user string) clientFolder {
	if user == "" {
		return f
	}
	name := url.QueryEscape(user)
	if rest, hidden := strings.CutPrefix(name, "."); hidden {
		name = "%2E" + rest
	}
	return clientFolder{parent: f.users(), name: name}
}

func (f clientFolder) exists() bool {
	_, err := os.Lstat(f.sets())
	_, usersErr := os.Lstat(f.users())
	return err == nil || usersErr == nil
}

// lock keeps other commands out until the file is closed.
func (f clientFolder) lock() (*os.File, error) {
	if err := os.MkdirAll(f.parent, 0o700); err != nil {
		return nil, err
	}
	folder, err := os.Open(f.parent)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(folder.Fd()), syscall.LOCK_EX); err != nil {
		return nil, errors.Join(err, folder.Close())
	}
	return folder, nil
}

func (f clientFolder) remove() error {
	lock, err := f.lock()
	if err != nil {
		return err
	}
	defer lock.Close()
	return errors.Join(os.RemoveAll(f.path()), os.RemoveAll(f.sets()), os.RemoveAll(f.users()))
}

func (f clientFolder) write(files map[string][]byte, now time.Time) error {
	lock, err := f.lock()
	if err != nil {
		return err
	}
	defer lock.Close()
	old := map[string][]byte{}
	for name := range files {
		if data, err := os.ReadFile(filepath.Join(f.path(), name)); err == nil {
			old[name] = data
		}
	}
	if files = keepPair(files, old, now); maps.EqualFunc(files, old, bytes.Equal) {
		return nil
	}
	if err := os.MkdirAll(f.sets(), 0o700); err != nil {
		return err
	}
	set, err := os.MkdirTemp(f.sets(), "")
	if err != nil {
		return err
	}
	if err := writeTree(set, files); err != nil {
		return errors.Join(err, os.RemoveAll(set))
	}
	return f.switchTo(filepath.Base(set))
}

// switchTo keeps the set before this one, which a client may be in the middle of opening.
func (f clientFolder) switchTo(set string) error {
	previous, err := os.Readlink(f.path())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		// A copy of the home can have turned the link into a folder.
		if err := os.RemoveAll(f.path()); err != nil {
			return err
		}
	}
	link := filepath.Join(f.sets(), set+".link")
	if err := os.Symlink(filepath.Join(filepath.Base(f.sets()), set), link); err != nil {
		return err
	}
	if err := os.Rename(link, f.path()); err != nil {
		return err
	}
	entries, err := os.ReadDir(f.sets())
	for _, entry := range entries {
		if entry.Name() != set && entry.Name() != filepath.Base(previous) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(f.sets(), entry.Name())))
		}
	}
	return err
}

// keepPair puts the old certificate and key in place of the fresh ones if they are as good.
func keepPair(fresh, old map[string][]byte, now time.Time) map[string][]byte {
	var authorities []*x509.Certificate
	for _, data := range fresh {
		authorities = append(authorities, certificates(data)...)
	}
	result := maps.Clone(fresh)
	for certFile := range fresh {
		for keyFile := range fresh {
			offered, err := tls.X509KeyPair(fresh[certFile], fresh[keyFile])
			if err != nil {
				continue
			}
			held, err := tls.X509KeyPair(old[certFile], old[keyFile])
			if err == nil && asGood(held.Leaf, offered.Leaf, authorities, now) {
				result[certFile], result[keyFile] = old[certFile], old[keyFile]
			}
		}
	}
	return result
}

// asGood reports whether a certificate has the same name and CA as another, and over half its life left.
func asGood(held, offered *x509.Certificate, authorities []*x509.Certificate, now time.Time) bool {
	halfway := held.NotBefore.Add(held.NotAfter.Sub(held.NotBefore) / 2)
	return !now.Before(held.NotBefore) && now.Before(halfway) && bytes.Equal(held.RawSubject, offered.RawSubject) &&
		slices.ContainsFunc(authorities, func(ca *x509.Certificate) bool {
			return offered.CheckSignatureFrom(ca) == nil && held.CheckSignatureFrom(ca) == nil
		})
}

func certificates(data []byte) []*x509.Certificate {
	var found []*x509.Certificate
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			found = append(found, certificate)
		}
	}
	return found
}
