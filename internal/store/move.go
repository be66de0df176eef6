package store

import (
	"cmp"
	"context"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// Move copies a home's SQLite database into the empty PostgreSQL one of the options, which goes on
// where that stood. The old one is retired first, so at no instant can both act.
func Move(ctx context.Context, options Options) (about api.Snapshot, err error) {
	source, err := Open(ctx, Options{Home: options.Home})
	if err != nil {
		return about, err
	}
	defer func() { err = cmp.Or(err, source.Close()) }()
	if err := source.checkExists(ctx); err != nil {
		return about, err
	}
	target, err := Open(ctx, options)
	if err != nil {
		return about, err
	}
	defer target.Close()
	header, err := source.header(ctx, false)
	if err != nil {
		return about, err
	}
	arrived, err := hasArrived(ctx, source, target, header.Installation)
	if err == nil && !arrived {
		err = transfer(ctx, source, target)
	}
	if err != nil {
		return about, err
	}
	return header.Snapshot, source.Update(ctx, func(tx *Tx) error {
		tx.copyDue = true
		if err := tx.exec(ctx, `DELETE FROM setting WHERE name = 'restored'`); err != nil {
			return err
		}
		return tx.AwaitTakeover(ctx, originMoved)
	})
}

// hasArrived reports whether an earlier move has got as far as the copy.
func hasArrived(ctx context.Context, source, target *Store, installation string) (bool, error) {
	origin, err := source.Restored(ctx)
	if err != nil {
		return false, err
	}
	theirs, err := target.Installation(ctx)
	switch {
	case err != nil:
		return false, err
	case origin.retired() && theirs == installation:
		return true, nil
	case origin == originMoved:
		return false, source.CheckNotMoved(ctx)
	case origin != "" && origin != originMoving:
		return false, source.CheckMayAct(ctx, "")
	}
	return false, target.checkVacant(ctx)
}

func (r Reader) checkVacant(ctx context.Context) error {
	if busy, err := r.worked(ctx); err != nil || busy {
		return cmp.Or[error](err, errWorked(r.store.place()).WithRemedy("Stop it, and run this again."))
	}
	used, err := r.holdsAnything(ctx)
	if err == nil && used {
		err = api.Errorf(api.CodeInvalid, "the database %s is not empty, so nothing was changed", r.store.place()).WithRemedy("Create a new one for the move.")
	}
	return err
}

func transfer(ctx context.Context, source, target *Store) error {
	err := source.Update(ctx, func(tx *Tx) error {
		if source.home.hasLeases() {
			return errWorked(source.place()).WithRemedy("Stop it, and run this again. Its operations go on afterwards.")
		}
		if _, err := tx.loadKey(ctx); err != nil {
			return err
		}
		return tx.exec(ctx, `INSERT INTO setting VALUES ('restored', $1) ON CONFLICT DO NOTHING`, string(originMoving))
	})
	if err != nil {
		return err
	}
	err = target.Update(ctx, func(tx *Tx) error { return tx.receive(ctx, source) })
	if err != nil && !InDoubt(err) {
		ctx := context.WithoutCancel(ctx)
		// If this fails too, the home says that the move must be repeated.
		_ = source.Update(ctx, func(tx *Tx) error { return tx.exec(ctx, `DELETE FROM setting WHERE name = 'restored'`) })
	}
	return err
}

func (t *Tx) receive(ctx context.Context, source *Store) error {
	if err := t.checkVacant(ctx); err != nil {
		return err
	}
	if err := t.replaceAll(ctx, source); err != nil {
		return err
	}
	for _, statement := range []string{`DELETE FROM setting WHERE name = 'restored'`, `UPDATE operation SET owner = '', job = 0 WHERE phase = 'active'`} {
		if err := t.exec(ctx, statement); err != nil {
			return err
		}
	}
	all, err := t.StoredDossiers(ctx)
	for i := 0; err == nil && i < len(all); i++ {
		err = t.settleIfHoused(ctx, &all[i].Cluster)
	}
	return err
}

// settleIfHoused is Settle for a cluster that has machines inside the home.
func (t *Tx) settleIfHoused(ctx context.Context, cluster *model.Cluster) error {
	for _, machine := range cluster.State.Machines {
		if kind := machine.Provider.Kind; kind == api.LocalProvider || kind == api.SandboxProvider {
			return t.Settle(ctx, cluster.ID)
		}
	}
	return nil
}

func (o Origin) retired() bool { return o == originMoving || o == originMoved }

// CheckNotMoved refuses a home's SQLite database once PostgreSQL has taken its place.
func (s *Store) CheckNotMoved(ctx context.Context) error {
	if s.postgres != nil {
		return nil
	}
	origin, err := s.Restored(ctx)
	switch origin {
	case originMoving:
		return api.Errorf(api.CodeFailed, "the database in %s is being moved to PostgreSQL, or that was cut short", s.home).
			WithRemedy("Set DROVER_DATABASE, and run drover admin move again.")
	case originMoved:
		return api.Errorf(api.CodeFailed, "the database in %s has moved to PostgreSQL, and the old one is no longer used", s.home).
			WithRemedy("Set DROVER_DATABASE or DROVER_SERVER.")
	default:
		return err
	}
}
