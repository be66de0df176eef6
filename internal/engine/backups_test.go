package engine

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/drover/drover/api"
)

func restore(cluster, backup string) api.Request {
	return commands(api.Command{Verb: api.VerbRestore, Cluster: cluster, Backup: backup})
}

func (f *fixture) shelved() []string {
	var names []string
	for _, entry := range must(os.ReadDir(filepath.Join(f.options.Home, "backups"))) {
		names = append(names, entry.Name())
	}
	return names
}

func TestBackupOutlivesItsClusterAndMakesANewOne(t *testing.T) {
	f := newFixture(t)
	cert, key := newCA()
	spec := f.spec("colour", "red")
	spec.TLS = &api.TLS{CA: &api.CA{Cert: &api.Secret{Value: cert}, Key: &api.Secret{Value: key}}}
	f.do(file(specs{"a": spec}))
	backup := must(f.CreateBackup(f.ctx, "a"))
	data := must(os.ReadFile(backup.Path))
	if backup.SHA256 != fmt.Sprintf("%x", sha256.Sum256(data)) || backup.Bytes != int64(len(data)) || backup.Version != "1.2.3" || must(os.Stat(backup.Path)).Mode() != 0o600 {
		t.Errorf("got %+v", backup)
	}
	f.do(commands(api.Command{Verb: api.VerbDestroy, Cluster: "a"}))
	must(f.ImportBackup(f.ctx, "a", strings.NewReader("toy data from elsewhere")))
	f.refused(second(f.Plan(f.ctx, restore("No Name", backup.ID))), api.CodeInvalid)
	f.do(restore("b", backup.ID), "data-loss")
	machine := f.machine("b", "main-1")
	if status := must(f.Status(f.ctx, "b")); status.Manifest != "shop" || status.Health != api.Healthy ||
		machine.artifacts[machine.bundle.Software["backup"]] != "toy data of a" || string(machine.bundle.Files["ca.crt"]) != string(cert) {
		t.Errorf("got %+v with %v", status, machine.artifacts)
	}
}

func TestBadBackupsAreRefusedAndLeaveNothing(t *testing.T) {
	f := newFixture(t)
	plain := f.spec()
	plain.Kind = "plain"
	f.do(file(specs{"a": f.spec(), "p": plain}))
	f.refused(second(f.CreateBackup(f.ctx, "p")), api.CodeInvalid, "plain clusters")
	f.refused(second(f.ImportBackup(f.ctx, "a", strings.NewReader("junk"))), api.CodeInvalid, "no toy's data")
	cut := io.MultiReader(strings.NewReader("toy data"), iotest.ErrReader(errors.New("cut off")))
	f.refused(second(f.ImportBackup(f.ctx, "a", cut)), api.CodeFailed, "cut off")
	if left := f.shelved(); len(left) > 0 {
		t.Errorf("left %v", left)
	}
	backup := must(f.CreateBackup(f.ctx, "a"))
	f.refused(second(f.Plan(f.ctx, restore("p", backup.ID))), api.CodeInvalid, "does not back up plain")
	f.check(os.WriteFile(backup.Path, []byte("toy data of b"), 0o600))
	f.refused(second(f.Plan(f.ctx, restore("a", backup.ID))), api.CodeFailed, "damaged")
	f.check(f.DeleteBackup(f.ctx, backup.ID))
	if left := f.shelved(); len(left) > 0 || len(must(f.Backups(f.ctx, "a"))) > 0 {
		t.Errorf("left %v", left)
	}
}

func TestBackupRunsWhileAnOperationWaits(t *testing.T) {
	f := newFixture(t)
	f.do(file(specs{"a": f.spec("colour", "red")}))
	id := f.stall()
	backup := must(f.another().CreateBackup(f.ctx, "a"))
	if spec := must(f.store.Backup(f.ctx, backup.ID)).Spec; spec.Config["colour"] != "red" {
		t.Errorf("it carries a spec that never ran: %+v", spec)
	}
	f.unstall()
	f.ends(id, api.OperationSucceeded)
}

func TestOnlyLeftoversOfDeadProcessesAreSwept(t *testing.T) {
	f := newFixture(t)
	f.do(file(specs{"a": f.spec()}))
	recorded := must(f.CreateBackup(f.ctx, "a"))
	dir := filepath.Join(f.options.Home, "backups")
	for _, name := range []string{"killed/backup.partial", "killed.pending", recorded.ID + ".pending", "unknown/backup"} {
		f.check(os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		f.check(os.WriteFile(filepath.Join(dir, name), nil, 0o600))
	}
	reader, writer := io.Pipe()
	imported := make(chan api.Backup)
	go func() { imported <- must(f.ImportBackup(f.ctx, "a", reader)) }()
	must(io.WriteString(writer, "toy data"))
	meanwhile := must(f.another().CreateBackup(f.ctx, "a"))
	writer.Close()
	want := []string{recorded.ID, meanwhile.ID, (<-imported).ID, "unknown"}
	if slices.Sort(want); !slices.Equal(f.shelved(), want) {
		t.Errorf("got %v, want %v", f.shelved(), want)
	}
}

func TestOldAutomaticBackupsGoUnlessARestoreNamesThem(t *testing.T) {
	f := newFixture(t)
	f.do(file(specs{"a": f.spec()}))
	must(f.CreateBackup(f.ctx, "a"))
	f.do(file(specs{"a": f.spec("backup", "0")}))
	first := must(f.Backups(f.ctx, "a"))[0]
	detached := must(f.Submit(f.ctx, api.Submission{Request: restore("a", first.ID), Allow: []string{"data-loss", "outage"}, Detach: true}))
	f.refused(f.DeleteBackup(f.ctx, first.ID), api.CodeInvalid, "being restored")
	f.check(f.RunUntilIdle(f.ctx, []string{detached.Operations[0].ID}))
	f.ends(detached.Operations[0].ID, api.OperationSucceeded)
	for i := 1; i <= 6; i++ {
		f.do(file(specs{"a": f.spec("backup", strconv.Itoa(i))}))
	}
	var causes []string
	for _, backup := range must(f.Backups(f.ctx, "a")) {
		causes = append(causes, backup.Cause)
	}
	want := []string{"before 6", "before 5", "before 4", "before 3", "before 2", "before 0", "backup create"}
	if !slices.Equal(causes, want) || len(f.shelved()) != len(want) {
		t.Errorf("kept %v in %v", causes, f.shelved())
	}
}
