package etcd

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// mostTelling is how many lines of a failed member's log are shown.
const mostTelling = 6

// A logLine is one line of etcd's output, and how much it says about a failure.
type logLine struct {
	text   string
	weight int
}

// The weights of lines.
const (
	routine = iota
	warning
	complaint
)

// tellingLines reduces the end of a member's log to why it exited. etcd buries that under its
// usage text, a stack trace or the lines of an orderly shutdown.
func tellingLines(log string) string {
	var lines []logLine
	heaviest, skipping := routine, false
	for text := range strings.Lines(log) {
		text = strings.TrimRight(text, "\r\n")
		line, structured := parseLine(text)
		switch {
		case text == "Usage:" || strings.HasPrefix(text, "goroutine "):
			skipping = true
		case structured || startsComplaint(text):
			skipping = false
		}
		if skipping || strings.TrimSpace(text) == "" {
			continue
		}
		// A member that is started again says the same again.
		lines = slices.DeleteFunc(lines, func(earlier logLine) bool { return earlier == line })
		lines, heaviest = append(lines, line), max(heaviest, line.weight)
	}
	var kept []string
	for _, line := range lines {
		if line.weight == heaviest {
			kept = append(kept, line.text)
		}
	}
	if len(kept) == 0 {
		return log
	}
	return strings.Join(kept[max(len(kept)-mostTelling, 0):], "\n")
}

// startsComplaint recognises what etcd prints before it has a logger, and what Go prints for it.
func startsComplaint(text string) bool {
	return slices.ContainsFunc([]string{"flag provided but", "flag needs", "invalid value", "invalid boolean", "bad flag", "panic:", "fatal error:", "Error:"},
		func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}

func parseLine(text string) (line logLine, structured bool) {
	var fields map[string]json.RawMessage
	if json.Unmarshal([]byte(text), &fields) != nil || fields["msg"] == nil {
		if startsComplaint(text) {
			return logLine{text, complaint}, false
		}
		return logLine{text, warning}, false
	}
	line.text = unquote(fields["msg"])
	switch level := unquote(fields["level"]); {
	case level == "fatal" || level == "panic" || line.text == "failed to verify flags" || line.text == "failed to start":
		line.weight = complaint
	case level == "warn" || level == "error":
		line.weight = warning
	}
	if cause := fields["error"]; cause != nil {
		// etcd logs every failure to start under this heading, whatever its cause.
		line.text = strings.TrimPrefix(line.text+": "+unquote(cause), "discovery failed: ")
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if !slices.Contains([]string{"level", "ts", "logger", "caller", "msg", "error", "stacktrace"}, name) {
			line.text += " " + name + "=" + unquote(fields[name])
		}
	}
	return line, true
}

func unquote(value json.RawMessage) string {
	var text string
	if json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return text
}
