package kafka

import (
	"slices"
	"strings"
)

const (
	// mostTelling is how many lines of a failed member's log are shown.
	mostTelling = 6
	// frameBreak is what the logging layout writes in place of a line break in a stack trace.
	frameBreak = "|"
)

// tellingLines reduces the end of a member's log to why it exited: its errors and their causes,
// without stack frames or the lines of an orderly shutdown.
func tellingLines(log string) string {
	var kept []string
	for line := range strings.Lines(log) {
		if stamp, rest, found := strings.Cut(line, "] "); found && strings.HasPrefix(stamp, "[") {
			if level, _, _ := strings.Cut(rest, " "); slices.Contains([]string{"TRACE", "DEBUG", "INFO", "WARN"}, level) {
				continue
			}
			line = rest
		}
		for part := range strings.SplitSeq(line, frameBreak+"\t") {
			// A cause follows the last frame of what it caused.
			if _, cause, found := strings.Cut(part, frameBreak+"Caused by: "); found {
				part = "Caused by: " + cause
			}
			part = strings.TrimRight(part, frameBreak+" \r\n")
			if bare := strings.TrimSpace(part); bare == "" || strings.HasPrefix(bare, "at ") || strings.HasPrefix(bare, "... ") {
				continue
			}
			// A member that is started again says the same again.
			kept = append(slices.DeleteFunc(kept, func(earlier string) bool { return earlier == part }), part)
		}
	}
	if len(kept) == 0 {
		return log
	}
	return strings.Join(kept[max(len(kept)-mostTelling, 0):], "\n")
}
