package agent

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/drover/drover/internal/disk"
	"github.com/drover/drover/internal/model"
)

// prune removes the bundles that are neither staged, desired nor linked to, and then the
// machine's unused artifacts. It needs the machine's lock. What it cannot remove waits for the next time.
func (m member) prune() {
	want, err := m.desired().read()
	if err != nil {
		return
	}
	keep := map[string]bool{want.ConfigFrom: true, want.LiveFrom: true, want.BootFrom: true}
	for _, link := range []string{stagedLink, model.ConfigDir, model.LiveDir, model.SoftwareDir, model.BootDir} {
		keep[m.linkedFolder(link)] = true
	}
	_ = removeEntries(m.path(bundlesDir), keep)
	_ = m.machine().pruneArtifacts()
}

// usedArtifacts adds the digests that the member's bundles name.
func (m member) usedArtifacts(used map[string]bool) error {
	entries, err := os.ReadDir(m.path(bundlesDir))
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), bootPrefix) {
			continue
		}
		bundle, err := m.readBundle(entry.Name())
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		for _, digest := range bundle.Software {
			used[digest] = true
		}
	}
	return disk.UnlessMissing(err)
}

// pruneArtifacts removes those that no bundle names and no Stage is expected for, and what dead
// agents left half filled. It needs the machine's lock.
func (m machine) pruneArtifacts() error {
	members, err := m.members()
	if err != nil {
		return err
	}
	keep := map[string]bool{}
	for _, member := range members {
		if err := member.usedArtifacts(keep); err != nil {
			return err
		}
	}
	entries, err := os.ReadDir(m.path(artifactsDir))
	for _, entry := range entries {
		digest, isMark := strings.CutSuffix(entry.Name(), heldSuffix)
		if info, err := entry.Info(); isMark && err == nil && time.Since(info.ModTime()) < heldFor {
			keep[entry.Name()], keep[digest] = true, true
		}
	}
	for _, entry := range entries {
		if !keep[entry.Name()] {
			err = errors.Join(err, m.discardArtifact(entry.Name()))
		}
	}
	return err
}

// discardCutUploads removes what dead agents left half filled. It needs the machine's lock.
func (m machine) discardCutUploads() {
	entries, _ := os.ReadDir(m.path(artifactsDir))
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), incomingPrefix) {
			_ = m.discardArtifact(entry.Name())
		}
	}
}

func (m machine) discardArtifact(name string) error {
	path := m.artifact(name)
	held, err := tryLock(path)
	if err != nil {
		return nil // It is being filled.
	}
	defer held.release()
	// A half-removed artifact must not pass for a whole one.
	if checkDigest(name) == nil {
		doomed := m.artifact(incomingPrefix + name)
		if err := errors.Join(removeTree(doomed), os.Rename(path, doomed)); err != nil {
			return err
		}
		path = doomed
	}
	return removeTree(path)
}
