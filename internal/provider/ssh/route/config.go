package route

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/drover/drover/api"
)

// maxIncludes is OpenSSH's limit on files that include one another.
const maxIncludes = 16

// A directive is one line of an OpenSSH client's configuration. Drover reads the file itself
// because it must pass over whatever it does not know, such as Match exec, and still find aliases.
type directive struct {
	// keyword is in lower case.
	keyword string
	words   []string
	// included holds the files that an Include names.
	included [][]directive
}

func readConfig(path, home string, depth int) ([]directive, error) {
	text, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, api.Errorf(api.CodeInvalid, "cannot read your SSH settings: %v", err).WithRemedy("Make the file readable, or remove it.")
	case depth > maxIncludes:
		return nil, api.Errorf(api.CodeInvalid, "%s includes itself", path).WithRemedy("Correct its Include lines.")
	}
	var directives []directive
	for line := range strings.Lines(string(text)) {
		next, ok := parseDirective(line)
		if !ok {
			continue
		}
		if next.keyword == "include" {
			if next.included, err = readIncluded(next.words, home, depth+1); err != nil {
				return nil, err
			}
		}
		directives = append(directives, next)
	}
	return directives, nil
}

func readIncluded(patterns []string, home string, depth int) ([][]directive, error) {
	var files [][]directive
	for _, pattern := range patterns {
		if pattern = expandHome(pattern, home); !filepath.IsAbs(pattern) {
			pattern = filepath.Join(home, ".ssh", pattern)
		}
		paths, _ := filepath.Glob(pattern) // A malformed pattern matches nothing.
		for _, path := range paths {
			if info, err := os.Stat(path); err == nil && info.IsDir() {
				continue
			}
			file, err := readConfig(path, home, depth)
			if err != nil {
				return nil, err
			}
			files = append(files, file)
		}
	}
	return files, nil
}

func parseDirective(line string) (directive, bool) {
	line = strings.TrimSpace(line)
	end := strings.IndexAny(line, " \t=")
	if end <= 0 || line[0] == '#' {
		return directive{}, false
	}
	words := splitWords(strings.TrimPrefix(strings.TrimSpace(line[end:]), "="))
	return directive{keyword: strings.ToLower(line[:end]), words: words}, len(words) > 0
}

// splitWords honours quotes, and stops at a comment.
func splitWords(text string) []string {
	var words []string
	var word strings.Builder
	var quote rune
	for _, char := range text + " " {
		switch {
		case quote != 0 && char == quote:
			quote = 0
		case quote != 0:
			word.WriteRune(char)
		case char == '"' || char == '\'':
			quote = char
		case char == '#' && word.Len() == 0:
			return words
		case !unicode.IsSpace(char):
			word.WriteRune(char)
		case word.Len() > 0:
			words = append(words, word.String())
			word.Reset()
		}
	}
	return words
}

// A lookup gathers the settings that apply to one alias.
type lookup struct {
	alias, user, localUser string
	values                 map[string][]string
}

func (l *lookup) first(keyword string) string {
	if words := l.values[keyword]; len(words) > 0 {
		return words[0]
	}
	return ""
}

func (l *lookup) read(directives []directive) {
	applies := true
	for _, line := range directives {
		switch {
		case line.keyword == "host":
			applies = Matches(line.words, l.alias)
		case line.keyword == "match":
			applies = l.meets(line.words)
		case applies:
			l.take(line)
		}
	}
}

// take keeps the first value of each setting, as ssh does.
func (l *lookup) take(line directive) {
	switch line.keyword {
	case "include":
		for _, file := range line.included {
			l.read(file)
		}
	case "identityfile", "certificatefile":
		l.values[line.keyword] = append(l.values[line.keyword], line.words[0])
	case "proxyjump", "proxycommand":
		if l.values["proxyjump"] == nil && l.values["proxycommand"] == nil {
			l.values[line.keyword] = line.words
		}
	default:
		if l.values[line.keyword] == nil {
			l.values[line.keyword] = line.words
		}
	}
}

// meets judges a Match line. One that Drover cannot judge without running something does not apply.
func (l *lookup) meets(criteria []string) bool {
	subjects := map[string]string{"host": l.hostName(), "originalhost": l.alias, "user": l.remoteUser(l.localUser), "localuser": l.localUser}
	for len(criteria) > 0 {
		name, negated := strings.CutPrefix(strings.ToLower(criteria[0]), "!")
		criteria = criteria[1:]
		met := true
		if !slices.Contains([]string{"all", "final"}, name) {
			subject, known := subjects[name]
			if !known || len(criteria) == 0 {
				return false
			}
			met, criteria = Matches(strings.Split(criteria[0], ","), subject), criteria[1:]
		}
		if met == negated {
			return false
		}
	}
	return true
}

// Matches reports whether a name fits one of OpenSSH's patterns, and none that begins with "!".
func Matches(patterns []string, name string) bool {
	found := false
	for _, pattern := range patterns {
		pattern, negated := strings.CutPrefix(pattern, "!")
		if fits(strings.ToLower(pattern), strings.ToLower(name)) {
			if negated {
				return false
			}
			found = true
		}
	}
	return found
}

// fits knows only * and ?, since brackets are part of a name in known_hosts.
func fits(pattern, name string) bool {
	fit, _ := filepath.Match(strings.NewReplacer(`\`, `\\`, `[`, `\[`).Replace(pattern), name)
	return fit
}

func expandHome(path, home string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return filepath.Join(home, rest)
	}
	return path
}
