package console

import (
	"fmt"
	"html/template"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// vocabulary is what templates can call. None of it returns markup, so all text is escaped.
func vocabulary() template.FuncMap {
	return template.FuncMap{
		"tone": func(state any) string { return toneOf(fmt.Sprint(state)) },
		"say":  func(word any) string { return capital(strings.ReplaceAll(fmt.Sprint(word), "-", " ")) },
		"ago":  ago, "span": span, "count": count, "number": number, "size": size, "capital": capital, "sentence": sentence,
		"since":    func(moment time.Time) string { return span(time.Since(moment)) },
		"took":     func(from, to time.Time) string { return span(to.Sub(from)) },
		"utc":      func(moment time.Time) string { return moment.UTC().Format("2006-01-02 15:04:05 UTC") },
		"clock":    func(moment time.Time) string { return moment.UTC().Format(time.TimeOnly) },
		"date":     func(moment time.Time) string { return moment.UTC().Format("2 Jan 2006") },
		"iso":      func(moment time.Time) string { return moment.UTC().Format(time.RFC3339) },
		"join":     strings.Join,
		"list":     func(words ...string) []string { return words },
		"subtract": func(a, b int) int { return a - b },
	}
}

// toneOf sorts the words for states. Each tone has a shape of its own, as well as a colour.
func toneOf(state string) string {
	switch state {
	case "healthy", "ready", "succeeded", "done", "in-sync", "serving", "online", "active", "converged", "valid", "approved":
		return "ok"
	case "degraded", "drifted", "out-of-sync", "recovering", "action-needed", "backup-failing", "refused", "expiring", "interrupted", "stalled":
		return "warn"
	case "unavailable", "failed", "down", "unhealthy", "unreachable", "lost", "dead", "crashing", "offline", "expired":
		return "bad"
	case "running", "creating", "updating", "deleting", "changing", "switching", "draining", "filling", "leaving", "undoing":
		return "busy"
	case "waiting":
		return "wait"
	case "paused":
		return "pause"
	case "stopped", "deleted", "canceled", "revoked", "out":
		return "stop"
	case "skipped":
		return "skip"
	}
	return "idle"
}

func capital(text string) string {
	first, width := utf8.DecodeRuneInString(text)
	if width == 0 {
		return text
	}
	return string(unicode.ToUpper(first)) + text[width:]
}

// sentence dresses one of the API's messages, unless it may begin with a name, whose case matters.
func sentence(text string) string {
	first, _, _ := strings.Cut(text, " ")
	switch first {
	case "the", "there", "this", "that", "a", "an", "it", "its", "no", "nothing", "you", "could", "cannot", "only", "some":
		text = capital(text)
	}
	if last, _ := utf8.DecodeLastRuneInString(text); unicode.IsLetter(last) && !strings.ContainsAny(text, ":\n") {
		text += "."
	}
	return text
}

const day = 24 * time.Hour

// ago is coarse, so that a live page does not change every second. It also speaks of the future.
func ago(moment time.Time) string {
	passed := time.Since(moment)
	var text string
	switch far := passed.Abs(); {
	case far < time.Minute && passed < 0:
		return "in a moment"
	case far < time.Minute:
		return "just now"
	case far < time.Hour:
		text = fmt.Sprintf("%d min", int(far.Minutes()))
	case far < 2*day:
		text = count(int(far.Round(time.Hour).Hours()), "hour")
	default:
		text = count(int(far.Round(day)/day), "day")
	}
	if passed < 0 {
		return "in " + text
	}
	return text + " ago"
}

func span(length time.Duration) string {
	switch length = max(length, 0); {
	case length < time.Second:
		return fmt.Sprintf("%d ms", length.Milliseconds())
	case length < 10*time.Second:
		return fmt.Sprintf("%.1f s", length.Seconds())
	case length < time.Minute:
		return fmt.Sprintf("%d s", int(length.Seconds()))
	case length < time.Hour:
		return strings.TrimSuffix(fmt.Sprintf("%d min %d s", int(length.Minutes()), int(length.Seconds())%60), " 0 s")
	}
	return strings.TrimSuffix(fmt.Sprintf("%d h %d min", int(length.Hours()), int(length.Minutes())%60), " 0 min")
}

func number(n int) string {
	text := strconv.Itoa(n)
	for at := len(text) - 3; at > 0 && n > 0; at -= 3 {
		text = text[:at] + "," + text[at:]
	}
	return text
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return number(n) + " " + noun + "s"
}

func size(bytes int64) string {
	value, units := float64(bytes), []string{"B", "KiB", "MiB", "GiB", "TiB", "PiB"}
	for value >= 1024 && len(units) > 1 {
		value, units = value/1024, units[1:]
	}
	return strings.TrimSuffix(strconv.FormatFloat(value, 'f', 1, 64), ".0") + " " + units[0]
}

// A stretch is a part of a bar, in percent of the whole. Bars are SVG, since the policy allows no inline style.
type stretch struct {
	Class    string
	X, Width string
}

func percent(part, whole float64) string {
	return strconv.FormatFloat(100*part/max(whole, 1e-9), 'f', 2, 64) + "%"
}

// A share is how many have a state.
type share struct {
	State string
	Count int
}

// A bar shows shares side by side.
type bar struct {
	Shares []share
	Total  int
}

func newBar(shares ...share) (b bar) {
	for _, s := range shares {
		if s.Count > 0 {
			b.Shares, b.Total = append(b.Shares, s), b.Total+s.Count
		}
	}
	return b
}

// Stretches leaves even the smallest share wide enough to see.
func (b bar) Stretches() (stretches []stretch) {
	least, whole, x := float64(b.Total)/80, 0.0, 0.0
	for _, s := range b.Shares {
		whole += max(float64(s.Count), least)
	}
	for _, s := range b.Shares {
		width := max(float64(s.Count), least)
		stretches, x = append(stretches, stretch{toneOf(s.State), percent(x, whole), percent(width, whole)}), x+width
	}
	return stretches
}
