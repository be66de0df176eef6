package keys

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

func TestRedactorHidesEveryForm(t *testing.T) {
	const (
		secret     = "-----BEGIN THING-----\nfirst-secret-line\nsecond-secret-line\n-----END THING-----\n"
		begin, end = "-----BEGIN EC PRIVATE KEY-----", "-----END EC PRIVATE KEY-----"
		body       = "MHcCAQEEIAbcdefghijklmnopqrstuvwxyz0123456789"
		digest     = "0123456789abcdef0123456789abcdef"
	)
	redactor := NewRedactor([][]byte{[]byte(secret), []byte("pw1"), []byte(`a"b\c`), nil})
	for text, want := range map[string]string{
		`requirepass "a\"b\\c"`:                                      `requirepass "[redacted]"`,
		"password pw1 refused\n":                                     "password [redacted] refused\n",
		`{"a": "first-secret-line\nsecond-secret-line"}`:             `{"a": "[redacted]\n[redacted]"}`,
		base64.StdEncoding.EncodeToString([]byte(secret)):            "[redacted]",
		begin + "\n" + body + "\nAb==\n" + end + "\n" + digest:       begin + "\n[redacted]\n[redacted]\n" + end + "\n" + digest,
		digest + " " + begin + " " + body + " " + end + " " + digest: digest + " " + begin + " [redacted] " + end + " " + digest,
		begin + "\n" + body + strings.Repeat("\n", 200) + digest:     begin + "\n[redacted]" + strings.Repeat("\n", 200) + digest,
		strings.Repeat("x", 2<<20) + " pw1":                          strings.Repeat("x", 2<<20) + " [redacted]",
	} {
		streamed, err := io.ReadAll(redactor.Reader(iotest.OneByteReader(strings.NewReader(text))))
		if got := redactor.Text(text); got != want || string(streamed) != want || err != nil {
			t.Errorf("%.200q\nbecame %.200q,\nand streamed %.200q (%v)", text, got, streamed, err)
		}
	}
}

func TestAShortSecretIsHiddenOnlyAsAWord(t *testing.T) {
	redactor := NewRedactor([][]byte{[]byte("act"), []byte("23"), []byte("pw1"), []byte("longword")})
	for text, want := range map[string]string{
		"compaction is active on port 2379": "compaction is active on port 2379",
		"act":                               "#",
		"act act,act:23 x23 act1":           "# #,#:# x# #1",
		`a\nact a%3Dact -pact exact`:        `a\n# a%3D# -p# exact`,
		`a\u003dact a\u002623 \x0aact`:      `a\u003d# a\u0026# \x0a#`,
		"\x1b[1;31mact\x1b[mact \\04023":    "\x1b[1;31m#\x1b[m# \\040#",
		"xpw1x alongwordx":                  "x#x a#x",
	} {
		if got := redactor.Text(text); got != strings.ReplaceAll(want, "#", hidden) {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func TestRedactedErrorsKeepTheirSort(t *testing.T) {
	redactor := NewRedactor([][]byte{[]byte("hunter2")})
	typed := api.AsError(redactor.Error(fmt.Errorf("staging: %w", &api.Error{Code: api.CodeUnavailable, Message: "no", Log: "hunter2"})))
	if typed.Code != api.CodeUnavailable || typed.Message != "staging: no" || typed.Log != hidden {
		t.Errorf("got %#v", typed)
	}
	if notYet, ok := errors.AsType[*model.NotYet](redactor.Error(model.NotYetf("hunter2"))); !ok || notYet.Reason != hidden {
		t.Errorf("got %#v", notYet)
	}
	if plain := redactor.Error(errors.New("hunter2")); plain.Error() != hidden || api.HasCode(plain, api.CodeInternal) {
		t.Errorf("got %#v", plain)
	}
	if !errors.Is(redactor.Error(model.ErrRetargeted), model.ErrRetargeted) {
		t.Error("a clean error lost its identity")
	}
}
