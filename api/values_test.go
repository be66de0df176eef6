package api

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"
)

func TestDurations(t *testing.T) {
	const refused = -1
	for text, want := range map[Duration]time.Duration{
		"0s": 0, "1h30m": 90 * time.Minute, "7d": 168 * time.Hour, "": refused, "5": refused, "-1s": refused, "99999999d": refused,
	} {
		if got := text.Or(refused); got != want {
			t.Errorf("%q is %v, want %v", text, got, want)
		}
	}
}

func TestAShareIsAtLeastOne(t *testing.T) {
	for share, want := range map[Share]int{"": 25, "3": 3, "10%": 2, "1%": 1} {
		if got, err := share.Of(25); got != want || err != nil {
			t.Errorf("%q of 25 is %d (%v), want %d", share, got, err, want)
		}
	}
	for _, share := range []Share{"0", "101%", "half"} {
		if _, err := share.Of(25); err == nil {
			t.Errorf("%q was accepted", share)
		}
	}
}

func TestSourcesKeepTheirForm(t *testing.T) {
	for text, kind := range map[string]SourceKind{
		`"registry"`: SourceRegistry, `{"url":"u","sha256":"s"}`: SourceURL, `{"path":"p"}`: SourcePath,
	} {
		var source Source
		if err := json.Unmarshal([]byte(text), &source); err != nil || source.Kind != kind {
			t.Errorf("%s is %q (%v)", text, source.Kind, err)
		}
		if again, _ := json.Marshal(source); string(again) != text {
			t.Errorf("%s came back as %s", text, again)
		}
	}
}

func TestAWrappedErrorKeepsItsCodeAndContext(t *testing.T) {
	got := AsError(fmt.Errorf("main-1: %w", Errorf(CodeFailed, "the disk is full").WithRemedy("Free some space.")))
	if got.Code != CodeFailed || got.Message != "main-1: the disk is full" || got.Remedy != "Free some space." {
		t.Errorf("got %#v", got)
	}
}
