package keys

import (
	"bufio"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/store"
)

const hidden = "[redacted]"

// A Redactor hides known secrets, and any private key in PEM, such as a member's own.
type Redactor struct {
	known *strings.Replacer
	// words are the secrets that could be part of an ordinary word or number.
	words []string
	// keyText matches a run of the text between a key's first and last lines.
	keyText *regexp.Regexp
}

// NewRedactor returns one that hides the values: whole, quoted, line by line, and in base64.
func NewRedactor(values [][]byte) *Redactor {
	// A shorter piece of a secret says nothing, and would blot out ordinary words.
	const shortestPiece = 8
	var needles []string
	for _, value := range values {
		whole := strings.TrimSpace(string(value))
		if whole == "" {
			continue
		}
		needles = append(needles, whole, model.Escape(whole), base64.StdEncoding.EncodeToString(value))
		for line := range strings.Lines(whole) {
			if line = strings.TrimSpace(line); len(line) >= shortestPiece && !strings.HasPrefix(line, "-----") {
				needles = append(needles, line)
			}
		}
	}
	slices.SortFunc(needles, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs, words []string
	for _, needle := range slices.Compact(needles) {
		if len(needle) < shortestPiece && !strings.ContainsFunc(needle, func(c rune) bool { return !alike(c, rune(needle[0])) }) {
			words = append(words, needle)
		} else {
			pairs = append(pairs, needle, hidden)
		}
	}
	return &Redactor{strings.NewReplacer(pairs...), words, regexp.MustCompile(`[A-Za-z0-9+/]{16,}=*|[A-Za-z0-9+/]+=+`)}
}

// alike reports whether two characters are both ASCII letters, or both digits.
func alike(a, b rune) bool {
	return a < utf8.RuneSelf && b < utf8.RuneSelf && (unicode.IsLetter(a) && unicode.IsLetter(b) || unicode.IsDigit(a) && unicode.IsDigit(b))
}

func (r *Redactor) hideKnown(text string) string {
	text = r.known.Replace(text)
	for _, word := range r.words {
		text = hideWord(text, word)
	}
	return text
}

// hideWord leaves a word alone inside a longer one, where a blot would give it away.
func hideWord(text, word string) string {
	var clean strings.Builder
	done, sort := 0, rune(word[0])
	for from := 0; ; {
		at := strings.Index(text[from:], word)
		if at < 0 {
			return clean.String() + text[done:]
		}
		start := from + at
		end := start + len(word)
		if from = start + 1; endsInWord(text[:start], sort) || end < len(text) && alike(rune(text[end]), sort) {
			continue
		}
		clean.WriteString(text[done:start] + hidden)
		done, from = end, end
	}
}

// escapeAtEnd matches what is no part of the word in \nword, \u003dword, %3Dword and -pword, or after a colour.
var escapeAtEnd = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`([\\-].|%..|\\x[[:xdigit:]]{2}|\\u[[:xdigit:]]{4}|\\[0-7]{3}|(\x1b\[|\[[0-9;]+)m)$`)
})

// endsInWord reports whether a character of the sort would continue the text's last word.
func endsInWord(text string, sort rune) bool {
	const longestEscape = 24
	return text != "" && alike(rune(text[len(text)-1]), sort) && !escapeAtEnd().MatchString(text[max(len(text)-longestEscape, 0):])
}

// Redactor returns one for every secret that the cluster has, or had in an earlier revision.
func (r *Ring) Redactor(ctx context.Context, view *model.View) (*Redactor, error) {
	revisions, err := r.store.Revisions(ctx, r.clusterID)
	if err != nil {
		return nil, err
	}
	refs := map[string]bool{}
	for _, revision := range append(revisions, api.Revision{Spec: view.Target.Spec}) {
		for _, secret := range revision.Spec.Secrets() {
			refs[secret.Ref] = true
		}
	}
	for _, secret := range store.ProviderSecrets(view.Target.Providers, view.State) {
		refs[secret.Ref] = true
	}
	for _, link := range view.Target.Links {
		for _, ref := range link.Hidden {
			refs[ref] = true
		}
	}
	var values [][]byte
	for ref := range refs {
		value, err := r.Secret(ctx, ref)
		if err != nil && !api.HasCode(err, api.CodeNotFound) {
			return nil, err
		}
		values = append(values, value)
	}
	passwords, err := r.Passwords(ctx)
	if err != nil {
		return nil, err
	}
	values = slices.AppendSeq(values, maps.Values(passwords))
	dataKeys, err := r.secretsUnder(ctx, keyPrefix)
	if err != nil {
		return nil, err
	}
	values = slices.AppendSeq(values, maps.Values(dataKeys))
	authorities, err := r.Existing(ctx, view)
	if err != nil {
		return nil, err
	}
	for _, authority := range authorities {
		ca, err := r.CA(ctx, authority)
		if err != nil {
			return nil, err
		}
		key, err := ca.KeyPEM()
		if err != nil {
			return nil, err
		}
		values = append(values, key)
	}
	return NewRedactor(values), nil
}

// Text returns text without secrets.
func (r *Redactor) Text(text string) string {
	var clean strings.Builder
	scan := keyScan{Redactor: r}
	for line := range strings.Lines(r.hideKnown(text)) {
		clean.WriteString(scan.line(line))
	}
	return clean.String()
}

// Error returns an error of the same sort without secrets.
func (r *Redactor) Error(err error) error {
	if typed, ok := errors.AsType[*api.Error](err); ok {
		if text := err.Error() + "\n" + typed.Log; r.Text(text) == text {
			return err
		}
		clean := api.AsError(err)
		clean.Message, clean.Remedy, clean.Log = r.Text(clean.Message), r.Text(clean.Remedy), r.Text(clean.Log)
		clean.Problems = slices.Clone(clean.Problems)
		for i := range clean.Problems {
			clean.Problems[i].Message = r.Text(clean.Problems[i].Message)
		}
		return clean
	}
	text := r.Text(err.Error())
	if text == err.Error() {
		return err
	}
	if _, ok := errors.AsType[*model.NotYet](err); ok {
		return &model.NotYet{Reason: text}
	}
	return errors.New(text)
}

// A keyScan follows private keys from one line to the next.
type keyScan struct {
	*Redactor
	// left counts the lines that may still belong to a key, so that one cut short does not hide all that follows.
	left int
}

func (s *keyScan) line(text string) string {
	const longestKey, marker = 128, "PRIVATE KEY-----"
	var clean strings.Builder
	for {
		part, rest, found := strings.Cut(text, marker)
		if s.left > 0 {
			clean.WriteString(s.keyText.ReplaceAllString(part, hidden))
			s.left--
		} else {
			clean.WriteString(part)
		}
		if !found {
			return clean.String()
		}
		s.left = 0
		if strings.LastIndex(part, "-----BEGIN") > strings.LastIndex(part, "-----END") {
			s.left = longestKey
		}
		clean.WriteString(marker)
		text = rest
	}
}

// Reader returns the text of from without secrets, a line at a time.
func (r *Redactor) Reader(from io.Reader) io.Reader {
	const longestLine = 1 << 20
	return &redactingReader{from: bufio.NewReaderSize(from, longestLine), scan: keyScan{Redactor: r}}
}

type redactingReader struct {
	from    *bufio.Reader
	scan    keyScan
	pending string
	err     error
}

func (r *redactingReader) Read(p []byte) (int, error) {
	for r.pending == "" {
		if r.err != nil {
			return 0, r.err
		}
		line, err := r.from.ReadSlice('\n')
		if !errors.Is(err, bufio.ErrBufferFull) {
			r.err = err
		}
		r.pending = r.scan.line(r.scan.hideKnown(string(line)))
	}
	n := copy(p, r.pending)
	r.pending = r.pending[n:]
	return n, nil
}
