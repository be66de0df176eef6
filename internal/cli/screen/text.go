// Package screen writes text for people: safe from control characters, coloured where that is
// wanted, in tables, and redrawn in place.
//
// It never asks the terminal anything and changes none of its modes, so it cannot stall, and a
// killed process leaves the terminal as it was.
package screen

import (
	"fmt"
	"reflect"
	"strings"
	"unicode"

	"github.com/charmbracelet/x/ansi"
)

// Text is safe to print: its only escape sequences are this package's styles.
type Text string

// Plain makes one line of text from a string that may have come from anywhere.
func Plain(raw string) Text {
	return Text(strings.ReplaceAll(Clean(raw), "\t", " "))
}

// Clean drops escape sequences and control characters, keeps tabs, and turns line breaks into spaces.
func Clean(raw string) string {
	raw = strings.ToValidUTF8(raw, string(unicode.ReplacementChar))
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\n':
			return ' '
		case r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)):
			return -1
		default:
			return r
		}
	}, ansi.Strip(raw))
}

// Format is fmt.Sprintf that passes every string but a Text through Plain.
func Format(format string, args ...any) Text {
	safe := make([]any, len(args))
	for i, arg := range args {
		safe[i] = arg
		if _, ok := arg.(Text); ok {
			continue
		}
		if value := reflect.ValueOf(arg); value.Kind() == reflect.String {
			safe[i] = Plain(value.String())
		}
	}
	return Text(fmt.Sprintf(format, safe...))
}

// A Style stresses what the words already say.
type Style string

// The styles use the terminal's own palette, which suits its background.
const (
	Normal Style = ""
	Bold   Style = "1"
	Faint  Style = "2"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
	Cyan   Style = "36"
)

// Format is the package's Format, in the style.
func (s Style) Format(format string, args ...any) Text {
	text := Format(format, args...)
	if s == Normal || text == "" {
		return text
	}
	return "\x1b[" + Text(s) + "m" + text + ansi.ResetStyle
}

// Of is Plain, in the style.
func (s Style) Of(raw string) Text { return s.Format("%s", raw) }

// Width returns how many columns the text takes.
func (t Text) Width() int { return ansi.StringWidth(string(t)) }

// Table lines up the cells of rows. A column that is empty in every row takes no room.
func Table(indent string, rows [][]Text) []Text {
	var widths []int
	for _, row := range rows {
		for column, cell := range row {
			if column == len(widths) {
				widths = append(widths, 0)
			}
			widths[column] = max(widths[column], cell.Width())
		}
	}
	lines := make([]Text, len(rows))
	for i, row := range rows {
		var line strings.Builder
		line.WriteString(indent)
		for column, cell := range row {
			if widths[column] > 0 {
				line.WriteString(string(cell) + strings.Repeat(" ", widths[column]-cell.Width()+2))
			}
		}
		lines[i] = Text(strings.TrimRight(line.String(), " "))
	}
	return lines
}

// Header makes the first row of a table.
func Header(titles ...string) []Text {
	row := make([]Text, len(titles))
	for i, title := range titles {
		row[i] = Faint.Of(title)
	}
	return row
}

// Wrap breaks text at spaces into indented lines of at most width columns, where it can.
func Wrap(indent string, text Text, width int) []Text {
	var lines []Text
	line := Text("")
	for word := range strings.FieldsSeq(string(text)) {
		if line != "" && len(indent)+line.Width()+1+Text(word).Width() > width {
			lines, line = append(lines, Text(indent)+line), ""
		}
		if line != "" {
			line += " "
		}
		line += Text(word)
	}
	if line != "" {
		lines = append(lines, Text(indent)+line)
	}
	return lines
}
