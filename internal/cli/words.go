package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover/drover/internal/cli/screen"
)

// typed rewrites the commands in a text to start as the user starts this program.
func (a *app) typed(text string) string {
	const name = "drover "
	if a.Invocation+" " == name {
		return text
	}
	var result strings.Builder
	for {
		before, after, found := strings.Cut(text, name)
		result.WriteString(before)
		if !found {
			return result.String()
		}
		word := after[:len(after)-len(strings.TrimLeft(after, "abcdefghijklmnopqrstuvwxyz-"))]
		isCommand := strings.HasPrefix(word, "--") ||
			slices.ContainsFunc(a.root.Commands(), func(c *cobra.Command) bool { return c.Name() == word })
		if isCommand && (before == "" || strings.ContainsAny(before[len(before)-1:], " \n(`'\"")) {
			result.WriteString(a.Invocation + " ")
		} else {
			result.WriteString(name)
		}
		text = after
	}
}

// paragraph indents a text that may have several lines, and commands in it.
func (a *app) paragraph(indent, text string) []screen.Text {
	var lines []screen.Text
	for line := range strings.Lines(a.typed(text)) {
		lines = append(lines, screen.Format("%s%s", indent, strings.TrimRight(line, "\r\n")))
	}
	return lines
}

// command shows a command line for the user to type.
func (a *app) command(format string, args ...any) screen.Text {
	return screen.Cyan.Of(a.typed(fmt.Sprintf(format, args...)))
}

// Quote makes one word for a POSIX shell.
func Quote(word string) string {
	const harmless = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:,@+"
	if word != "" && strings.Trim(word, harmless) == "" {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

func count(n int, noun string) string {
	switch {
	case n == 1:
		return "1 " + noun
	case strings.HasSuffix(noun, "ch"):
		return fmt.Sprintf("%d %ses", n, noun)
	default:
		return fmt.Sprintf("%d %ss", n, noun)
	}
}

// some lists the first few names, and counts the rest.
func some(names []string) string {
	const shown = 6
	if len(names) <= shown+1 {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}

// span gives a length of time about as exactly as a person cares.
func span(d time.Duration) string {
	const day = 24 * time.Hour
	switch d = max(d, 0); {
	case d < 10*time.Second:
		return fmt.Sprintf("%.1fs", d.Seconds())
	case d < time.Hour:
		return d.Truncate(time.Second).String()
	case d < 2*day:
		return strings.TrimSuffix(d.Truncate(time.Minute).String(), "0s")
	default:
		return count(int(d/day), "day")
	}
}

func moment(t time.Time) string { return t.Local().Format(time.DateTime) }

func size(bytes int64) string {
	value, unit := float64(bytes), ""
	for _, next := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if value >= 1024 {
			value, unit = value/1024, next
		}
	}
	if unit == "" {
		return fmt.Sprintf("%d B", bytes)
	}
	return fmt.Sprintf("%.1f %s", value, unit)
}

// tinted colours a state by how much it calls for a person.
func tinted[State ~string](state State) screen.Text {
	style := screen.Yellow
	switch state {
	case "":
		return "-"
	case "ready", "healthy", "running", "in-sync", "succeeded", "serving", "online":
		style = screen.Green
	case "failed", "unavailable", "down", "dead", "crashing", "lost", "paused", "offline":
		style = screen.Red
	}
	return style.Of(string(state))
}

// cell marks an empty value, so that every row of a table has the same fields.
func cell(value string) screen.Text {
	if value == "" {
		return "-"
	}
	return screen.Plain(value)
}

func sortedKeys[Key cmp.Ordered, Value any](m map[Key]Value) []Key {
	return slices.Sorted(maps.Keys(m))
}
