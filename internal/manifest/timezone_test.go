package manifest

import "testing"

func TestTheNearestTimeZone(t *testing.T) {
	const table = "# country position Mars/Olympus\n\nDE\t+5+1\tEurope/Berlin\tmost of it\nUS\t+4-7\tAmerica/New_York\n"
	for name, want := range map[string]string{
		"Europe/Berlni": "Europe/Berlin", "Eurpoe/Berlin": "Europe/Berlin", "berlin": "Europe/Berlin", "America/New York": "America/New_York",
		"utc": "UTC", "Europe/Munich": "", "Mars/Olympos": "", "/": "",
	} {
		if got := nearestZone(name, table); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}
