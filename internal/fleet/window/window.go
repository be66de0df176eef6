// Package window says when a cluster may be worked on. It does no I/O.
package window

import (
	"cmp"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // A window opens at the same time on a computer that has no zone files.

	"github.com/drover/drover/api"
)

const daysInWeek = 7

// A Schedule is one cluster's windows and blackouts.
type Schedule struct {
	zone      *time.Location
	windows   []api.Window
	blackouts []blackout
}

// A span includes its start and not its end. A zero side has no bound.
type span struct{ from, to time.Time }

type blackout struct {
	span
	text string
}

// For returns a cluster's schedule: its own windows, or else the calendar's first default that
// its labels match. With neither it is open whenever there is no blackout.
func For(spec api.Spec, calendar api.Calendar) Schedule {
	var own api.Maintenance
	if spec.Maintenance != nil {
		own = *spec.Maintenance
	}
	matches := func(entry api.DefaultWindows) bool { return HasLabels(spec.Labels, entry.Labels) }
	if at := slices.IndexFunc(calendar.Defaults, matches); len(own.Windows) == 0 && at >= 0 {
		own.Zone, own.Windows = cmp.Or(own.Zone, calendar.Defaults[at].Zone), calendar.Defaults[at].Windows
	}
	s := Schedule{zone: location(own.Zone, time.UTC), windows: own.Windows}
	for _, entry := range calendar.Blackouts {
		if HasLabels(spec.Labels, entry.Labels) {
			s.blackouts = append(s.blackouts, blackoutOf(entry, location(entry.Zone, s.zone)))
		}
	}
	return s
}

// HasLabels reports whether all the wanted labels are among those had.
func HasLabels(had, wanted map[string]string) bool {
	for name, value := range wanted {
		if found, ok := had[name]; !ok || found != value {
			return false
		}
	}
	return true
}

// location trusts the name, which was checked when it was stored.
func location(name string, fallback *time.Location) *time.Location {
	if zone, err := time.LoadLocation(name); name != "" && err == nil {
		return zone
	}
	return fallback
}

func blackoutOf(entry api.Blackout, zone *time.Location) blackout {
	last := cmp.Or(entry.To, entry.From)
	from, _ := time.Parse(time.DateOnly, entry.From)
	to, _ := time.Parse(time.DateOnly, last)
	text := strings.TrimSuffix("until the end of "+last+": "+entry.Reason, ": ")
	return blackout{span{instant(from, zone), instant(to.AddDate(0, 0, 1), zone)}, text}
}

// Bound reports whether there is any time at which it is shut.
func (s Schedule) Bound() bool { return len(s.windows) > 0 || len(s.blackouts) > 0 }

// Open reports whether work may begin.
func (s Schedule) Open(now time.Time) bool { return s.Next(now).OpenAt(now) }

// Next returns the opening that includes now, or else the first after it.
func (s Schedule) Next(now time.Time) api.Opening {
	opening := api.Opening{Zone: s.zone.String()}
	var open span
	for from := now; ; {
		open = s.weekly(from)
		first := later(open.from, from)
		at := slices.IndexFunc(s.blackouts, func(b blackout) bool { return !first.Before(b.from) && first.Before(b.to) })
		if at < 0 {
			open = s.trim(open, first)
			break
		}
		from, opening.Blackout = s.blackouts[at].to, s.blackouts[at].text
	}
	opening.Opens, opening.Closes = open.from.UTC(), open.to.UTC()
	if !open.from.IsZero() {
		opening.Local = open.from.In(s.zone).Format(time.RFC3339)
	}
	return opening
}

// trim cuts a span down to the part around a time that no blackout touches.
func (s Schedule) trim(open span, around time.Time) span {
	for _, b := range s.blackouts {
		if !b.to.After(around) {
			open.from = later(open.from, b.to)
		} else if open.to.IsZero() || b.from.Before(open.to) {
			open.to = b.from
		}
	}
	return open
}

// weekly returns, of the windows that end after a time, the one that opens first.
func (s Schedule) weekly(after time.Time) span {
	var best span
	year, month, day := after.In(s.zone).Date()
	for offset := -daysInWeek - 1; offset <= daysInWeek+1; offset++ {
		date := time.Date(year, month, day+offset, 0, 0, 0, 0, time.UTC)
		name := strings.ToLower(date.Weekday().String()[:3])
		for _, window := range s.windows {
			if len(window.Days) > 0 && !slices.Contains(window.Days, name) {
				continue
			}
			clock, _ := time.Parse("15:04", window.Start)
			from := instant(date.Add(time.Duration(clock.Hour())*time.Hour+time.Duration(clock.Minute())*time.Minute), s.zone)
			if to := from.Add(window.Duration.Or(0)); to.After(after) && (best.to.IsZero() || from.Before(best.from)) {
				best = span{from, to}
			}
		}
	}
	return best
}

// instant returns when a zone's clocks show a time, which is given as if in UTC. One that they
// show twice means the first, and one that they skip comes as late as they were put forward.
func instant(wall time.Time, zone *time.Location) time.Time {
	const day = 24 * time.Hour
	under := func(rulesAt time.Time) (time.Time, bool) {
		_, offset := rulesAt.In(zone).Zone()
		moment := wall.Add(-time.Duration(offset) * time.Second)
		_, actual := moment.In(zone).Zone()
		return moment, actual == offset
	}
	before, holds := under(wall.Add(-day))
	if after, holdsAfter := under(wall.Add(day)); !holds && holdsAfter {
		return after
	}
	return before
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
