package window_test

import (
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/fleet/window"
)

func at(text string) time.Time {
	moment, err := time.Parse(time.RFC3339, text)
	if err != nil {
		panic(err)
	}
	return moment
}

func own(zone, start string, duration api.Duration, days ...string) api.Spec {
	return api.Spec{Maintenance: &api.Maintenance{Zone: zone, Windows: []api.Window{{Days: days, Start: start, Duration: duration}}}}
}

func TestNext(t *testing.T) {
	holidays := api.Calendar{Blackouts: []api.Blackout{{From: "2027-12-24", To: "2027-12-25"}, {From: "2027-12-26"}}}
	byLabel := api.Calendar{Defaults: []api.DefaultWindows{
		{Labels: map[string]string{"env": "prod"}, Zone: "Asia/Kolkata", Windows: own("", "4:00", "1h").Maintenance.Windows},
		{Windows: own("", "05:00", "1h").Maintenance.Windows},
	}}
	prod := api.Spec{Labels: map[string]string{"env": "prod"}}
	for name, c := range map[string]struct {
		spec               api.Spec
		calendar           api.Calendar
		now, opens, closes string
	}{
		"across midnight":         {own("", "23:00", "4h", "sat"), api.Calendar{}, "2027-01-10T01:00:00Z", "2027-01-09T23:00:00Z", "2027-01-10T03:00:00Z"},
		"just shut":               {own("", "23:00", "4h", "sat"), api.Calendar{}, "2027-01-10T03:00:00Z", "2027-01-16T23:00:00Z", "2027-01-17T03:00:00Z"},
		"the zone's own weekday":  {own("Pacific/Auckland", "01:00", "1h", "mon"), api.Calendar{}, "2027-01-10T00:00:00Z", "2027-01-11T01:00:00+13:00", "2027-01-10T13:00:00Z"},
		"a time that is skipped":  {own("Europe/Berlin", "02:30", "1h"), api.Calendar{}, "2027-03-27T12:00:00Z", "2027-03-28T03:30:00+02:00", "2027-03-28T02:30:00Z"},
		"skipped in the west":     {own("America/New_York", "02:30", "1h"), api.Calendar{}, "2027-03-13T12:00:00Z", "2027-03-14T03:30:00-04:00", "2027-03-14T08:30:00Z"},
		"a time that comes twice": {own("Europe/Berlin", "02:30", "20m"), api.Calendar{}, "2027-10-30T12:00:00Z", "2027-10-31T02:30:00+02:00", "2027-10-31T00:50:00Z"},
		"after blackouts":         {own("Europe/Berlin", "22:00", "4h"), holidays, "2027-12-24T00:00:00Z", "2027-12-27T00:00:00+01:00", "2027-12-27T01:00:00Z"},
		"cut short by one":        {own("Europe/Berlin", "22:00", "4h"), holidays, "2027-12-23T12:00:00Z", "2027-12-23T22:00:00+01:00", "2027-12-23T23:00:00Z"},
		"the first default":       {prod, byLabel, "2027-01-01T00:00:00Z", "2027-01-02T04:00:00+05:30", "2027-01-01T23:30:00Z"},
		"the last default":        {api.Spec{}, byLabel, "2027-01-01T00:00:00Z", "2027-01-01T05:00:00Z", "2027-01-01T06:00:00Z"},
		"its own over a default":  {own("", "09:00", "1h"), byLabel, "2027-01-01T00:00:00Z", "2027-01-01T09:00:00Z", "2027-01-01T10:00:00Z"},
	} {
		got := window.For(c.spec, c.calendar).Next(at(c.now))
		if got.Local != c.opens || !got.Opens.Equal(at(c.opens)) || !got.Closes.Equal(at(c.closes)) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
	if free := window.For(api.Spec{}, api.Calendar{}); free.Bound() || !free.Open(time.Now()) {
		t.Error("a cluster without windows is not always open")
	}
}

func TestADailyWindowOpensOnceEachDayOfAYearWhateverTheServersZone(t *testing.T) {
	for _, zone := range []string{"Europe/Berlin", "Australia/Lord_Howe"} {
		local, _ := time.LoadLocation(zone)
		schedule, openings, was := window.For(own(zone, "02:30", "30m"), api.Calendar{}), map[string]int{}, false
		first := time.Date(2027, 1, 1, 0, 0, 0, 0, local).In(time.FixedZone("server", -11*3600))
		for now := first; now.In(local).Year() == 2027; now = now.Add(30 * time.Minute) {
			open := schedule.Open(now)
			if open && !was {
				openings[now.In(local).Format(time.DateOnly)]++
			}
			was = open
		}
		for day, times := range openings {
			if times != 1 {
				t.Errorf("%s: it opened %d times on %s", zone, times, day)
			}
		}
		if len(openings) != 365 {
			t.Errorf("%s: it opened on %d days", zone, len(openings))
		}
	}
}
