package backups

import (
	"context"
	"slices"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

const (
	// keptAutomatic is how many are kept of those that operations take, as before an upgrade.
	keptAutomatic = 5
	// keptScheduled holds unless the spec says otherwise.
	keptScheduled = 7
)

func automatic(cause string) bool {
	return cause != CauseCreate && cause != CauseImport && cause != CauseSchedule
}

// expired picks from a cluster's backups, newest first, those that have outlived their purpose.
// They never include one that a person asked for, or the newest of the schedule.
func expired(all []api.Backup, schedule *api.Backups, now time.Time) []api.Backup {
	beside := slices.DeleteFunc(slices.Clone(all), func(backup api.Backup) bool { return !automatic(backup.Cause) })
	doomed := beside[min(len(beside), keptAutomatic):]
	if schedule == nil || schedule.Every == "" {
		return doomed
	}
	count, age := schedule.Keep, schedule.KeepFor.Or(0)
	if count == 0 && age == 0 {
		count = keptScheduled
	}
	scheduled := slices.DeleteFunc(slices.Clone(all), func(backup api.Backup) bool { return backup.Cause != CauseSchedule })
	for newer, backup := range scheduled {
		if newer > 0 && (count > 0 && newer >= count || age > 0 && now.Sub(backup.Created) > age) {
			doomed = append(doomed, backup)
		}
	}
	return doomed
}

// prune follows a backup that succeeded, so failures never thin out the good ones. What it cannot
// remove waits for the next time.
func (s *Shelf) prune(ctx context.Context, cluster model.Cluster) {
	records, _ := s.store.Backups(ctx, cluster.Name)
	var all []api.Backup
	// An empty cluster that is made under the name of a destroyed one must not push out the last copy of that.
	met := map[string]bool{"": true, cluster.ID: true}
	for _, record := range records {
		if met[record.ClusterID] {
			all = append(all, record.Backup)
		}
		met[record.ClusterID] = true
	}
	for _, backup := range expired(all, cluster.Target.Spec.Backups, s.now()) {
		_ = s.remove(ctx, backup.ID, func(model.Cluster) bool { return true })
	}
}
