package backups

import (
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
)

func TestRetention(t *testing.T) {
	now := time.Now()
	// Each letter is a backup, a day older than the one before. Capitals are scheduled.
	const history = "mABiCDEFGHtuvwxy"
	causes := map[rune]string{'m': CauseCreate, 'i': CauseImport}
	var all []api.Backup
	for age, letter := range history {
		cause := causes[letter]
		if letter < 'a' {
			cause = CauseSchedule
		} else if cause == "" {
			cause = "before an upgrade"
		}
		all = append(all, api.Backup{ID: string(letter), Cause: cause, Created: now.Add(-time.Duration(age) * 24 * time.Hour)})
	}
	for want, schedule := range map[string]*api.Backups{
		"y":        nil,
		"yH":       {Every: "1d"},
		"yCDEFGH":  {Every: "1d", Keep: 2, KeepFor: "30d"},
		"yEFGH":    {Every: "1d", KeepFor: "5d"},
		"yBCDEFGH": {Every: "1d", Keep: 5, KeepFor: "1s"},
	} {
		var got strings.Builder
		for _, backup := range expired(all, schedule, now) {
			got.WriteString(backup.ID)
		}
		if got.String() != want {
			t.Errorf("%+v expires %s, want %s", schedule, got.String(), want)
		}
	}
}
