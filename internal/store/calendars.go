package store

import (
	"context"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
)

// EveryProject stands for a project's name in the calendar that binds them all.
const EveryProject = ""

// Calendar returns the one that binds the context's project: its own, and then EveryProject's.
func (r Reader) Calendar(ctx context.Context) (api.Calendar, error) {
	parts, err := list(ctx, r, scanJSON[api.Calendar],
		`SELECT data FROM calendar WHERE project = $1 OR project = '' ORDER BY project DESC`, caller.Project(ctx))
	whole := api.Calendar{APIVersion: api.Version}
	for _, part := range parts {
		whole.Defaults, whole.Blackouts = slices.Concat(whole.Defaults, part.Defaults), slices.Concat(whole.Blackouts, part.Blackouts)
	}
	return whole, err
}

// CalendarOf returns a calendar as it was set.
func (r Reader) CalendarOf(ctx context.Context, project string) (api.Calendar, error) {
	calendar, _, err := first(ctx, r, scanJSON[api.Calendar], `SELECT data FROM calendar WHERE project = $1`, project)
	calendar.APIVersion = api.Version
	return calendar, err
}

// SetCalendar replaces a calendar, and has the targets that wait look at it.
func (t *Tx) SetCalendar(ctx context.Context, project string, calendar api.Calendar) error {
	t.copyDue = true
	err := t.exec(ctx, `INSERT INTO calendar VALUES ($1, $2) ON CONFLICT (project) DO UPDATE SET data = excluded.data`, project, toJSON(calendar))
	if err != nil {
		return err
	}
	return t.exec(ctx, `UPDATE rollout_target SET due = 0 WHERE state = 'waiting' AND rollout IN (SELECT id FROM rollout WHERE active = 1)`)
}
