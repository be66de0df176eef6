package cli

import (
	"testing"
	"time"

	"github.com/drover/drover/api"
)

func TestOnlyLongWaitsAndThoseWithARemedyGetAPlainLine(t *testing.T) {
	now := time.Date(2027, 1, 9, 12, 0, 0, 0, time.UTC)
	for wait, want := range map[api.Wait]bool{
		{Reason: "starting", Since: now.Add(-2 * time.Second)}:                   true,
		{Reason: "starting", Since: now.Add(-time.Minute)}:                       false,
		{Reason: "lost", Remedy: "Replace it", Since: now.Add(-2 * time.Second)}: false,
		{Reason: "of unknown age"}:                                               false,
	} {
		if got := routine(wait, now); got != want {
			t.Errorf("%+v: routine is %t, want %t", wait, got, want)
		}
	}
}
