package admin_test

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/admin"
	"github.com/drover/drover/internal/testenv"
)

func (r *rig) rotate() api.Rotation {
	r.t.Helper()
	rotation, err := r.home.RotateKey(r.ctx, nil)
	must(r.t, err)
	return rotation
}

// withSecrets names a bucket, which is not called while there is no schedule.
func withSecrets(spec *api.Spec) {
	spec.Backups = &api.Backups{S3: &api.S3{
		Endpoint: "http://127.0.0.1:1", Bucket: "unused",
		AccessKey: &api.Secret{Env: "A", Value: []byte("access-marker")}, SecretKey: &api.Secret{Env: "S", Value: []byte("secret-marker")},
	}}
}

func TestARotationChangesNoPlanAndStopsNoReader(t *testing.T) {
	r := newRig(t)
	r.apply("a", withSecrets)
	id, old, starts := r.id(), r.read(r.keyFile()), r.farm.Counts().Starts
	ref, err := r.Store().SecretRef(r.ctx, []byte("secret-marker"))
	must(t, err)
	ctx, stop := context.WithCancel(r.ctx)
	var reader sync.WaitGroup
	reader.Go(func() {
		for ctx.Err() == nil {
			_, err := r.Store().ClusterSecret(r.ctx, id, "ca-1", nil)
			again, fault := r.Store().SecretRef(r.ctx, []byte("secret-marker"))
			if err != nil || fault != nil || again != ref {
				t.Errorf("beside a rotation, a reader got %v, %v and the ref %s for %s", err, fault, again, ref)
				return
			}
		}
	})
	for range 5 {
		if rotation := r.rotate(); rotation.Secrets != 3 {
			t.Errorf("rotated %+v", rotation)
		}
	}
	stop()
	reader.Wait()
	must(t, os.RemoveAll(filepath.Join(r.home.Folder, "retired-keys")))
	r.settled("a")
	if value, err := r.Store().Secret(r.ctx, ref); err != nil || string(value) != "secret-marker" || r.farm.Counts().Starts != starts {
		t.Errorf("the secret is %q, and members were started %d times: %v", value, r.farm.Counts().Starts, err)
	}

	present := r.read(r.keyFile())
	_, err = r.home.RotateKey(r.ctx, present)
	refused(t, err, api.CodeInvalid, "already")
	must(t, os.WriteFile(r.keyFile(), old, 0o600))
	refused(t, r.Store().CheckKey(r.ctx), api.CodeFailed, "rotation")
}

// A rotation writes both keys, commits, and then writes the new key alone.
func TestARotationThatIsCutShortLosesNothing(t *testing.T) {
	r := newRig(t)
	r.apply("a", withSecrets)
	old, next := r.read(r.keyFile()), append(bytes.Repeat([]byte("5a"), 32), '\n')
	for _, before := range []func(){func() {}, func() {
		_, err := r.home.RotateKey(r.ctx, next)
		must(t, err)
	}} {
		before()
		must(t, os.WriteFile(r.keyFile(), slices.Concat(old, next), 0o600))
		r.settled("a")
		r.do(api.Command{Cluster: "a", Verb: api.VerbRestart})
	}
	r.rotate()
	if keys := bytes.Fields(r.read(r.keyFile())); len(keys) != 1 {
		t.Errorf("the key file is left with %d keys", len(keys))
	}
	r.settled("a")
}

func TestBackupsAndRecordsFromEitherSideOfARotation(t *testing.T) {
	r := newRig(t)
	r.apply("a", withSecrets)
	r.apply("idle")
	earlier := r.backUp()
	rotation := r.rotate()
	later, old := r.backUp(), r.read(rotation.FormerFile)
	must(t, os.Remove(rotation.FormerFile))
	r.apply("a", nodes(5))
	r.close()
	refused(t, r.tryRestore(earlier, nil), api.CodeInvalid, "needs the key "+rotation.FormerID)

	for _, backup := range [][2][]byte{{later, nil}, {earlier, old}} {
		r.close()
		must(t, r.tryRestore(backup[0], backup[1]))
		r.open()
		r.takeOver(results{"a": api.TakeoverUpdated, "idle": api.TakeoverCurrent})
		r.settled("a")
	}

	// With the old key alone, the newer records cannot be read, and nothing is guessed.
	r.close()
	r.home = admin.Home{Folder: t.TempDir(), Database: testenv.Database(t)}
	must(t, r.tryRestore(earlier, old))
	r.open()
	report := r.takeOver(results{"a": api.TakeoverFrozen, "idle": api.TakeoverCurrent})
	says(t, report.Clusters[0].Reasons[len(report.Clusters[0].Reasons)-1], "needs the key "+rotation.KeyID)
}

func TestARotationWaitsForReplicasWithOtherHomes(t *testing.T) {
	r := newRigOn(t, testenv.Postgres(t))
	r.apply("a")
	other := admin.Home{Folder: t.TempDir(), Database: r.home.Database}
	must(t, os.WriteFile(filepath.Join(other.Folder, "secrets.key"), r.read(r.keyFile()), 0o600))
	_, err := other.RotateKey(r.ctx, nil)
	refused(t, err, api.CodeBusy, "would lack the new key")
	r.settled("a")
	r.close()
	_, err = other.RotateKey(r.ctx, nil)
	must(t, err)
}
