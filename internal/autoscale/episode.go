package autoscale

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/store"
)

const (
	// fresh is how long after it was last heard of an alert may still be acted on.
	fresh = time.Hour
	// believed is how long one that has not resolved counts as firing. Alertmanager repeats
	// itself every four hours unless it is told otherwise.
	believed = 5 * time.Hour
	// mostSeries bounds the sets of labels kept of one alert, and mostAlerts the alerts of one cluster.
	mostSeries = 100
	mostAlerts = 100
)

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

func firedWithin(alert store.HeardAlert, span time.Duration, now time.Time) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(alert.Firing)), func(heard time.Time) bool { return now.Sub(heard) < span })
}

func pending(alert store.HeardAlert, now time.Time) bool {
	return !alert.Answered && firedWithin(alert, fresh, now)
}

func pendingAlerts(alerts map[string]store.HeardAlert, now time.Time) []string {
	return slices.DeleteFunc(sortedKeys(alerts), func(key string) bool { return !pending(alerts[key], now) })
}

// hasRested reports whether a whole cool-down has passed since an alert was heard of, and since its
// change ended. A change may take hours, and may itself make the alert come and go.
func hasRested(ctx context.Context, tx *store.Tx, known store.HeardAlert, cooldown time.Duration, now time.Time) (bool, error) {
	if quiet := now.Sub(known.Heard) >= cooldown; !quiet || !known.Answered {
		return quiet, nil
	}
	operation, err := tx.Operation(ctx, known.Operation)
	if api.HasCode(err, api.CodeNotFound) {
		return true, nil // It has aged out of the history.
	}
	return operation.State.Ended() && now.Sub(operation.Finished) >= cooldown, err
}

// hear notes one alert. Once answered, an alert counts anew only if it starts again after it has
// rested, so one that repeats or flaps is a single episode however long.
func hear(known *store.HeardAlert, alert api.Alert, rested bool, now time.Time) api.AlertOutcome {
	restarted := alert.StartsAt.After(known.Started) || alert.StartsAt.IsZero()
	if alert.Status == firing && restarted && !firedWithin(*known, believed, now) && rested {
		known.Answered, known.Told, known.Tries = false, false, 0
	}
	if known.Heard = now; alert.StartsAt.After(known.Started) {
		known.Started = alert.StartsAt
	}
	series := model.Digest(alert.Labels)
	maps.DeleteFunc(known.Firing, func(other string, heard time.Time) bool { return other == series || now.Sub(heard) >= believed })
	if alert.Status == resolved {
		return api.AlertResolved
	}
	if known.Firing == nil {
		known.Firing = map[string]time.Time{}
	}
	if len(known.Firing) < mostSeries {
		known.Firing[series] = now
	}
	if known.Answered {
		return api.AlertRepeated
	}
	return api.AlertAccepted
}

// makeRoom forgets the alert that has been quiet for longest, if there is no room for another.
func makeRoom(alerts map[string]store.HeardAlert, now time.Time) bool {
	if len(alerts) < mostAlerts {
		return true
	}
	quiet := slices.DeleteFunc(sortedKeys(alerts), func(key string) bool { return firedWithin(alerts[key], believed, now) })
	if len(quiet) > 0 {
		delete(alerts, slices.MinFunc(quiet, func(a, b string) int { return alerts[a].Heard.Compare(alerts[b].Heard) }))
	}
	return len(quiet) > 0
}
