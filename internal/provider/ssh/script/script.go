// Package script holds the shell code that runs on hosts, and holds conversations with it.
//
// The command that sshd gives to the login shell is fixed text, which shells that are not POSIX
// read the same way. All else travels on standard input, a job to a line, so that a line that
// was cut short does not run.
package script

import (
	_ "embed"
	"fmt"
	"strings"
)

//go:embed host.sh
var hostFunctions string

//go:embed survey.sh
var surveyFunctions string

const (
	// reader runs jobs. A shell's read takes no byte beyond the line, so a job may read what follows it.
	reader  = `while read -r tag job && [ "$tag" = drover ]; do eval "$(printf %b "$job")"; done`
	command = `exec /bin/sh -c '` + reader + `'`

	// mark begins each line of an answer, among whatever else the login prints.
	mark = "@drover"

	preamble = `PATH=$PATH:/usr/sbin:/usr/bin:/sbin:/bin
say() { printf '\n` + mark + `'; printf '\t%s' "$@"; printf '\n'; }
`
	greet = preamble + `echo ` + mark + ` >&2; say connection "$SSH_CONNECTION"
`
	elevate = `[ "$(id -u)" = 0 ] || exec sudo -n /bin/sh -c '` + reader + `'`
)

// A Job is shell code in which every value is quoted.
type Job struct{ code string }

// Call is a job that calls one of the functions of host.sh or survey.sh.
func Call(function string, args ...string) Job { return Job{}.Then(function, args...) }

// Then adds a call.
func (j Job) Then(function string, args ...string) Job {
	j.code += function
	for _, arg := range args {
		j.code += " " + quote(arg)
	}
	j.code += "\n"
	return j
}

// Survey is a job that defines the functions of survey.sh.
func Survey() Job { return Define(surveyFunctions) }

// Define is a job that defines functions of the caller's own. They may use those of host.sh.
func Define(functions string) Job { return Job{withoutComments(functions)} }

func quote(value string) string { return "'" + strings.ReplaceAll(value, "'", `'\''`) + "'" }

// withoutComments saves time, since the shell reads a byte at a time.
func withoutComments(source string) string {
	var code strings.Builder
	for line := range strings.Lines(source) {
		if line = strings.TrimLeft(line, "\t"); line != "\n" && !strings.HasPrefix(line, "#") {
			code.WriteString(line)
		}
	}
	return code.String()
}

// line encodes code for the reader.
func line(code string) string {
	var encoded strings.Builder
	for _, char := range []byte(code) {
		switch {
		case char == '\n':
			encoded.WriteString(`\n`)
		case char == '\\' || char < ' ' || char > '~':
			fmt.Fprintf(&encoded, `\0%03o`, char)
		default:
			encoded.WriteByte(char)
		}
	}
	return "drover " + encoded.String() + "\n"
}

// An Answer is what a job said: for each kind of fact, the words of each line.
type Answer map[string][][]string

// Has reports whether a fact was said.
func (a Answer) Has(fact string) bool { return len(a[fact]) > 0 }

// Last returns the words of the fact's last line, with spaces between them.
func (a Answer) Last(fact string) string {
	if lines := a[fact]; len(lines) > 0 {
		return strings.Join(lines[len(lines)-1], " ")
	}
	return ""
}

// All returns each line of the fact.
func (a Answer) All(fact string) []string {
	var all []string
	for _, words := range a[fact] {
		all = append(all, strings.Join(words, " "))
	}
	return all
}

// About returns the rest of the fact's last line that begins with the subject.
func (a Answer) About(fact, subject string) (rest string, said bool) {
	for _, words := range a[fact] {
		if len(words) > 0 && words[0] == subject {
			rest, said = strings.Join(words[1:], " "), true
		}
	}
	return rest, said
}
