package screen

import (
	"slices"
	"testing"
)

func TestFormatLetsOnlyItsOwnStylesThrough(t *testing.T) {
	type state string
	for raw, want := range map[string]Text{
		"plain 世界":                "plain 世界",
		"a\x1b[2Jb":               "ab",
		"a\x1b]0;title\x07b":      "ab",
		"a\rb\x00\x08\x7f\u009bc": "abc",
		"two\nlines\tand a tab":   "two lines and a tab",
		"a\u202eb":                "ab",
		"a\x9bb":                  "a\uFFFDb",
	} {
		if got := Format("%s %s", state(raw), Bold.Of("x")); got != want+" \x1b[1mx\x1b[m" {
			t.Errorf("%q gives %q, want %q", raw, got, want)
		}
	}
}

func TestTableCountsColumnsAsTheyAreSeen(t *testing.T) {
	got := Table(" ", [][]Text{{Red.Of("ab"), "", "c"}, {"世界", "", "d"}, {"e"}})
	if want := []Text{" " + Red.Of("ab") + "    c", " 世界  d", " e"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestWrapBreaksNoWord(t *testing.T) {
	got := Wrap("  ", "a bb ccc dddddddddddd e", 8)
	if want := []Text{"  a bb", "  ccc", "  dddddddddddd", "  e"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
