package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/drover/drover/api"
)

// Servers returns the leases of the living servers, in order.
func (r Reader) Servers(ctx context.Context) ([]string, error) {
	if r.store.postgres != nil {
		return list(ctx, r, scanValue[string], `SELECT id FROM replica WHERE serves AND expires > `+databaseNow+` ORDER BY id`)
	}
	ids, err := list(ctx, r, scanValue[string], `SELECT id FROM replica WHERE serves ORDER BY id`)
	return slices.DeleteFunc(ids, func(id string) bool { return !r.store.home.holds(id) }), err
}

// Serve makes the lease a server's. On PostgreSQL it refuses a process that lacks the key, or the
// machines, that the others have.
func (l *Lease) Serve(ctx context.Context) error {
	s := l.store
	err := s.Update(ctx, func(tx *Tx) error {
		if s.postgres != nil {
			if _, err := tx.writingKey(ctx); err != nil {
				return err
			}
			if err := tx.checkHome(ctx, `SELECT home FROM cluster_home WHERE home NOT LIKE $1 LIMIT 1`, l.home, errMachinesElsewhere); err != nil {
				return err
			}
		}
		return tx.exec(ctx, `INSERT INTO replica VALUES ($1, TRUE, $2, 0) ON CONFLICT (id) DO UPDATE SET serves = TRUE`, l.ID, l.home)
	})
	l.serves.Store(err == nil)
	s.serves.Store(err == nil)
	return err
}

// OtherHomes returns where the living servers on PostgreSQL are whose home is not the lease's.
func (l *Lease) OtherHomes(ctx context.Context) ([]string, error) {
	if l.store.postgres == nil {
		return nil, nil
	}
	id, _, _ := strings.Cut(l.home, " ")
	homes, err := list(ctx, l.store.Reader, scanValue[string],
		`SELECT DISTINCT home FROM replica WHERE home NOT LIKE $1 AND serves AND expires > `+databaseNow+` ORDER BY home`, id+" %")
	for i := range homes {
		_, homes[i], _ = strings.Cut(homes[i], " ")
	}
	return homes, err
}

// Retire sees that the lease is given no more operations, and takes from it those that it has.
func (l *Lease) Retire(ctx context.Context, tx *Tx) error {
	l.serves.Store(false)
	l.store.serves.Store(false)
	if err := tx.exec(ctx, `UPDATE replica SET serves = FALSE WHERE id = $1`, l.ID); err != nil {
		return err
	}
	return tx.Release(ctx, l.ID)
}

// Settle notes that a saved cluster has machines inside this home. On PostgreSQL it refuses if they
// are in another, or if a living server has another: there they would all seem to be gone.
func (t *Tx) Settle(ctx context.Context, clusterID string) error {
	if t.store.postgres == nil {
		return nil
	}
	mine, err := t.store.home.identity()
	if err != nil {
		return err
	}
	if err := t.exec(ctx, `INSERT INTO cluster_home SELECT id, $2 FROM cluster WHERE id = $1 ON CONFLICT DO NOTHING`, clusterID, mine); err != nil {
		return err
	}
	if err := t.checkHome(ctx, `SELECT home FROM cluster_home WHERE home NOT LIKE $1 AND cluster_id = $2`, mine, errMachinesElsewhere, clusterID); err != nil {
		return err
	}
	return t.checkHome(ctx, `SELECT home FROM replica WHERE home NOT LIKE $1 AND serves AND expires > `+databaseNow+` LIMIT 1`, mine, errSeparateHomes)
}

// checkHome refuses if the query finds a home. Its first parameter is a pattern that matches this one.
func (t *Tx) checkHome(ctx context.Context, query, mine string, refuse func(mine home, other string) error, args ...any) error {
	id, _, _ := strings.Cut(mine, " ")
	other, found, err := first(ctx, t.Reader, scanValue[string], query, append([]any{id + " %"}, args...)...)
	if err != nil || !found {
		return err
	}
	_, place, _ := strings.Cut(other, " ")
	return refuse(t.store.home, place)
}

func errMachinesElsewhere(mine home, other string) error {
	return api.Errorf(api.CodeInvalid, "this database has local or sandbox machines in the home %s, which cannot be reached from the home %s", other, mine).
		WithRemedy("Use that home, on that computer: set DROVER_HOME to it. If it is lost, drover destroy --abandon forgets their clusters.")
}

func errSeparateHomes(mine home, other string) error {
	return api.Errorf(api.CodeInvalid, "local and sandbox machines would be kept in the home %s, where the replica with the home %s could not reach them", mine, other).
		WithRemedy("Give all replicas one DROVER_HOME on one computer, or use machines that each can reach, such as those of an ssh provider.")
}

// identity returns the home's random ID, and after a space its place, which is only for show.
func (h home) identity() (string, error) {
	id, err := os.ReadFile(h.path(identityFile))
	if errors.Is(err, fs.ErrNotExist) {
		if err = h.makeIdentity(); err == nil {
			id, err = os.ReadFile(h.path(identityFile))
		}
	}
	computer, _ := os.Hostname()
	return fmt.Sprintf("%s %s on %s", strings.TrimSpace(string(id)), h, computer), h.explain(err)
}

func (h home) makeIdentity() error {
	unlock, err := h.lock(context.Background(), writerPatience)
	if err != nil {
		return err
	}
	defer unlock()
	if h.has(identityFile) {
		return nil
	}
	return h.install(identityFile, func(draft string) error { return os.WriteFile(draft, []byte(NewID()+"\n"), privateFile) })
}
