package console

import (
	"time"

	"github.com/drover/drover/api"
)

// windowText gives an opening in the zone that it was written in, whatever the browser's, and in UTC.
func windowText(opening api.Opening, now time.Time) string {
	const layout = "Mon 2 Jan 15:04"
	inUTC := func(moment time.Time) string { return moment.UTC().Format(layout) + " UTC" }
	local, err := time.Parse(time.RFC3339, opening.Local)
	switch {
	case opening.OpenAt(now) && opening.Closes.IsZero():
		return "Any time"
	case opening.OpenAt(now):
		return "Open until " + inUTC(opening.Closes)
	case err != nil || opening.Zone == "UTC":
		return "Opens " + inUTC(opening.Opens)
	}
	return "Opens " + local.Format(layout) + " " + opening.Zone + " (" + inUTC(opening.Opens) + ")"
}
