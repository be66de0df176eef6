package admin_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/engine"
)

func (r *rig) rebuild(installation string, confirm func(api.Snapshot) error) error {
	_, err := r.home.Rebuild(r.ctx, installation, false, confirm)
	return err
}

func TestClustersComeBackFromTheKeyAlone(t *testing.T) {
	r := newRigOn(t, "")
	r.apply("a")
	installation, err := r.Store().Installation(r.ctx)
	must(t, err)
	r.close()
	for _, name := range []string{"drover.db", "drover.db-wal", "drover.db-shm", "last-good.db"} {
		must(t, os.RemoveAll(filepath.Join(r.home.Folder, name)))
	}
	_, err = engine.Open(r.ctx, r.options())
	refused(t, err, api.CodeFailed, "is missing", "drover admin rebuild")

	must(t, os.Rename(r.keyFile(), r.keyFile()+".away"))
	refused(t, r.rebuild(installation, agree), api.CodeInvalid, r.keyFile())
	must(t, os.Rename(r.keyFile()+".away", r.keyFile()))
	refused(t, r.rebuild("installation "+installation, agree), api.CodeInvalid, "letters and digits")
	must(t, r.rebuild(installation, agree))
	r.open()
	if got, err := r.Store().Installation(r.ctx); err != nil || got != installation {
		t.Errorf("the installation is %q, and not %q; %v", got, installation, err)
	}
	r.takeOver(results{"a": api.TakeoverFound})
	r.settled("a")
}

func TestARebuildAsksBeforeItReplacesADatabase(t *testing.T) {
	r := newRig(t)
	r.apply("a")
	r.close()
	refused(t, r.rebuild("other", func(api.Snapshot) error { return api.Errorf(api.CodeConsent, "no") }), api.CodeConsent)
	r.open()
	r.settled("a")
	installation, err := r.Store().Installation(r.ctx)
	must(t, err)
	r.close()
	must(t, r.rebuild(installation, agree))
	r.open()
	r.takeOver(results{"a": api.TakeoverFound})
	r.settled("a")
}
