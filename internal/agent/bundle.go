package agent

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/disk"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
)

// bundleFile holds a whole bundle. It alone is flushed, in place of every file that it describes.
const bundleFile = "bundle.json"

// A storedBundle has a folder of its own under bundlesDir. Its content never changes.
type storedBundle struct {
	host.Bundle
	folder string
}

func (m member) readBundle(folder string) (storedBundle, error) {
	bundle := storedBundle{folder: folder}
	path := m.path(bundlesDir, folder, bundleFile)
	content, err := os.ReadFile(path)
	if err == nil && json.Unmarshal(content, &bundle.Bundle) != nil {
		err = fmt.Errorf("%s is damaged", path)
	}
	return bundle, err
}

// staged needs no lock: if the bundle is replaced while it reads, it reads the next.
func (m member) staged() (storedBundle, error) {
	for {
		folder := m.linkedFolder(stagedLink)
		if folder == "" {
			return storedBundle{}, fs.ErrNotExist
		}
		if bundle, err := m.readBundle(folder); err == nil || folder == m.linkedFolder(stagedLink) {
			return bundle, err
		}
	}
}

// stagedAs returns the staged bundle if it has the digest.
func (m member) stagedAs(digest string) (storedBundle, error) {
	bundle, err := m.staged()
	if err != nil || bundle.Digests.Whole != digest {
		return bundle, api.Errorf(api.CodeUnavailable, "bundle %s is not the one that is staged in %s", digest, m.dir)
	}
	return bundle, nil
}

// linkedFolder names the folder under bundlesDir that one of the member's links leads into.
func (m member) linkedFolder(link string) string {
	target, _ := os.Readlink(m.path(link))
	folder, _, _ := strings.Cut(strings.TrimPrefix(target, bundlesDir+"/"), "/")
	return folder
}

// Stage leaves the member and what was staged before as they are if it fails.
func (a agent) Stage(ctx context.Context, name string, bundle host.Bundle) error {
	if err := checkBundle(bundle); err != nil {
		return err
	}
	return a.changeMember(ctx, name, func(m member, want desired) error {
		if err := a.checkRun(m, want, bundle.Run); err != nil {
			return err
		}
		parent, err := makeDirs(a.dir, filepath.Join(membersDir, name, bundlesDir))
		if err != nil {
			return err
		}
		if err := a.prepareHost(m, bundle.Run); err != nil {
			return err
		}
		dir, err := os.MkdirTemp(parent, "")
		if err != nil {
			return err
		}
		if err := a.store(ctx, m, want, storedBundle{bundle, filepath.Base(dir)}); err != nil {
			_ = removeTree(dir)
			return err
		}
		for _, digest := range bundle.Software {
			_ = os.Remove(a.artifact(digest) + heldSuffix)
		}
		m.prune()
		return nil
	})
}

func (a agent) store(ctx context.Context, m member, want desired, bundle storedBundle) error {
	dir := m.path(bundlesDir, bundle.folder)
	content, err := json.Marshal(bundle.Bundle)
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, bundleFile), content, 0o600); err != nil {
		return err
	}
	if err := m.unpack(bundle); err != nil {
		return err
	}
	for _, command := range append([][]string{bundle.Run.Command}, bundle.Run.Cleanup...) {
		if err := m.checkProgram(bundle.folder, command); err != nil {
			return err
		}
	}
	if err := a.runCheck(ctx, m, bundle); err != nil {
		return err
	}
	if err := disk.Flush(filepath.Join(dir, bundleFile), dir, filepath.Dir(dir)); err != nil {
		return err
	}
	if err := a.makeVolumes(m, bundle.Run, m.checkData(want)); err != nil {
		return err
	}
	if err := a.checkReach(m, bundle.Run); err != nil {
		return err
	}
	if err := a.own(bundle.Run.Owns); err != nil {
		return err
	}
	return setLink(m.path(stagedLink), filepath.Join(bundlesDir, bundle.folder))
}

// mend writes the desired files again from their durable copies, as a power cut may have emptied
// them. Those that a reload removed stay away, so that a restart needs no disk space.
func (m member) mend(want desired) error {
	live, err := m.readBundle(want.LiveFrom)
	if err == nil {
		err = m.unpack(live)
	}
	if err != nil || want.ConfigFrom == want.LiveFrom {
		return err
	}
	config, err := m.readBundle(want.ConfigFrom)
	if err != nil {
		return err
	}
	return m.unpackForStart(config)
}

// unpack makes the bundle's folder hold its files and its links to artifacts.
func (m member) unpack(bundle storedBundle) error {
	if err := writeFiles(m.path(bundlesDir, bundle.folder, model.LiveDir), bundle.Live); err != nil {
		return err
	}
	return m.unpackForStart(bundle)
}

// unpackForStart is unpack without the live files.
func (m member) unpackForStart(bundle storedBundle) error {
	dir := m.path(bundlesDir, bundle.folder)
	software := filepath.Join(dir, model.SoftwareDir)
	if err := cmp.Or(writeFiles(filepath.Join(dir, model.ConfigDir), bundle.Files), writeFiles(software, nil)); err != nil {
		return err
	}
	for key, digest := range bundle.Software {
		artifact := m.machine().artifact(digest)
		if !exists(artifact) {
			return api.Errorf(api.CodeUnavailable, "the artifact for %s is missing from %s", key, artifact)
		}
		target, err := filepath.Rel(software, artifact)
		if err != nil {
			return err
		}
		if err := setLink(filepath.Join(software, key), target); err != nil {
			return err
		}
	}
	return m.share(bundle.Run, dir)
}

func listens(run model.Run) []string { return slices.Concat(run.Listen, run.LiveListen) }

// listening returns the addresses that the member may hold: those of the bundle that it was told
// to use, and of the one before while it is still switching.
func (m member) listening(want desired) []string {
	addresses := listens(want.Bundle.Run)
	if folder := m.linkedFolder(model.ConfigDir); folder != "" && folder != want.ConfigFrom {
		if previous, err := m.readBundle(folder); err == nil {
			addresses = append(addresses, previous.Run.Listen...)
		}
	}
	if folder := m.linkedFolder(model.LiveDir); folder != "" {
		if inUse, err := m.readBundle(folder); err == nil {
			addresses = append(addresses, inUse.Run.LiveListen...)
		}
	}
	return addresses
}

// sameCertificates reports whether every file in use that holds a certificate is in next too.
func sameCertificates(inUse, next map[string][]byte) bool {
	for name, content := range inUse {
		if bytes.Contains(content, []byte("-----BEGIN CERTIFICATE-----")) && !bytes.Equal(content, next[name]) {
			return false
		}
	}
	return true
}
