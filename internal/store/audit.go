package store

import (
	"cmp"
	"context"
	"database/sql"
	"math"
	"strconv"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
)

// ownName is who the audit log says did what nobody asked for, such as a repair.
const ownName = "drover"

// Audit adds an entry in the name of the context's caller. One with no outcome is of a thing done.
func (t *Tx) Audit(ctx context.Context, entry api.AuditEntry) error {
	who := caller.Of(ctx)
	entry.Time, entry.Outcome = t.store.now().UTC().Truncate(time.Millisecond), cmp.Or(entry.Outcome, api.OutcomeDone)
	entry.Who, entry.Token, entry.Role, entry.Address, entry.Correlation = who.Name, who.Token, who.Role, who.Address, who.Correlation
	if entry.Who == "" && entry.Outcome == api.OutcomeDone {
		entry.Who = ownName
	}
	return t.exec(ctx, `INSERT INTO audit (created, project, who, data) VALUES ($1, $2, $3, $4)`,
		entry.Time.UnixMilli(), entry.Project, entry.Who, toJSON(entry))
}

// AuditEntries lists those made since a time, newest first. A Limit of zero means all.
func (r Reader) AuditEntries(ctx context.Context, query api.AuditQuery, since time.Time) ([]api.AuditEntry, error) {
	text := `SELECT id, data FROM audit WHERE id < $1`
	args := []any{cmp.Or(query.Before, math.MaxInt64), orAll(query.Limit)}
	next := func() string { return "$" + strconv.Itoa(len(args)) }
	if query.Project != "" {
		args = append(args, query.Project)
		text += ` AND project = ` + next()
	}
	if query.Who != "" {
		args = append(args, query.Who)
		text += ` AND who = ` + next()
	}
	if !since.IsZero() {
		args = append(args, since.UnixMilli())
		text += ` AND created >= ` + next()
	}
	return list(ctx, r, func(rows *sql.Rows) (entry api.AuditEntry, err error) {
		var id int64
		err = rows.Scan(&id, fromJSON(&entry))
		entry.ID = id
		return entry, err
	}, text+` ORDER BY id DESC LIMIT $2`, args...)
}

// PruneAudit drops the entries made before a time.
func (s *Store) PruneAudit(ctx context.Context, before time.Time) error {
	return s.Update(ctx, func(tx *Tx) error {
		return tx.exec(ctx, `DELETE FROM audit WHERE created < $1`, before.UnixMilli())
	})
}

// Exists reports whether there is a database yet. Without one, nothing has been done.
func (s *Store) Exists(ctx context.Context) (bool, error) { return s.attach(ctx) }
