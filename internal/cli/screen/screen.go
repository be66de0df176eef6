package screen

import (
	"io"
	"os"
	"strings"
	"sync/atomic"

	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/term"
)

// A Screen is one stream of output.
type Screen struct {
	out io.Writer
	// terminal is nil if the stream is none.
	terminal *os.File
	rich     bool
	// drawn holds the width of each line that the next Redraw replaces.
	drawn []int
	// lost is the first failure to write.
	lost atomic.Pointer[error]
}

// New returns a screen that is rich if out is a terminal, unless the environment asks for plain text.
func New(out io.Writer, getenv func(string) string) *Screen {
	screen := &Screen{out: out}
	if IsTerminal(out) {
		screen.terminal, _ = out.(*os.File)
		screen.rich = getenv("NO_COLOR") == "" && getenv("TERM") != "dumb" && getenv("TERM") != ""
	}
	return screen
}

// IsTerminal reports whether a reader or writer is a terminal.
func IsTerminal[Stream any](stream Stream) bool {
	file, ok := any(stream).(*os.File)
	return ok && term.IsTerminal(file.Fd())
}

// Terminal reports whether a person is looking at the screen.
func (s *Screen) Terminal() bool { return s.terminal != nil }

// Rich reports whether the screen shows styles and can redraw.
func (s *Screen) Rich() bool { return s.rich }

// Size returns the terminal's present columns and rows.
func (s *Screen) Size() (width, height int) {
	if s.terminal != nil {
		if width, height, err := term.GetSize(s.terminal.Fd()); err == nil && width > 0 && height > 0 {
			return width, height
		}
	}
	return 80, 24
}

// Line prints one line, made by Format.
func (s *Screen) Line(format string, args ...any) { s.Lines(Format(format, args...)) }

// Lines prints the lines in one write.
func (s *Screen) Lines(lines ...Text) {
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(string(line) + "\n")
	}
	s.Print(Text(text.String()))
}

// Print prints text without ending the line. Output that nobody can read stops no work, so
// an error is only kept for Lost.
func (s *Screen) Print(text Text) {
	if !s.rich {
		text = Text(ansi.Strip(string(text)))
	}
	if text == "" {
		return
	}
	if _, err := io.WriteString(s.out, string(text)); err != nil {
		s.lost.CompareAndSwap(nil, &err)
	}
}

// Lost returns why some of what was printed did not arrive, or nil.
func (s *Screen) Lost() error {
	if err := s.lost.Load(); err != nil {
		return *err
	}
	return nil
}

// Redraw replaces the passing lines of the last call with the lasting lines, which then stay, and
// new passing ones. Passing lines are cut to fit the terminal, since one that wrapped or scrolled
// off could not be taken back. Only a rich screen can redraw.
func (s *Screen) Redraw(lasting, passing []Text) {
	if len(s.drawn)+len(lasting)+len(passing) == 0 {
		return
	}
	width, height := s.Size()
	var frame strings.Builder
	frame.WriteString("\r")
	rows := 0
	for _, drawn := range s.drawn {
		rows += max((drawn+width-1)/width, 1) // A terminal that was narrowed has wrapped them.
	}
	if rows > 0 {
		frame.WriteString(ansi.CursorUp(rows))
	}
	// A terminal remembers which rows it wrapped until they are erased, and joins them if it is widened.
	if len(lasting) > 0 || rows > len(s.drawn) {
		frame.WriteString(ansi.EraseScreenBelow)
	}
	for _, line := range lasting {
		frame.WriteString(string(line) + "\n")
	}
	// Writing over the old lines, without erasing them first, keeps them from flickering.
	s.drawn = s.drawn[:0]
	for _, line := range passing[:min(len(passing), max(height-1, 1))] {
		line = Text(ansi.Truncate(string(line), max(width-1, 1), "…"))
		s.drawn = append(s.drawn, line.Width())
		frame.WriteString(string(line) + ansi.ResetStyle + ansi.EraseLineRight + "\n")
	}
	s.Print(Text(frame.String() + ansi.EraseScreenBelow))
}
