package pack

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/drover/drover/internal/model"
)

// A Schema is the JSON Schema of a cluster's settings: an object whose properties are scalars.
type Schema struct {
	Dialect    string              `yaml:"$schema"`
	Type       string              `yaml:"type"`
	Properties map[string]*Setting `yaml:"properties"`
	Required   []string            `yaml:"required"`
	// AdditionalProperties lets settings through that are not declared, as strings.
	AdditionalProperties bool `yaml:"additionalProperties"`
}

// A Type is a setting's. With none it is a string.
type Type string

// The types.
const (
	String  Type = "string"
	Integer Type = "integer"
	Number  Type = "number"
	Boolean Type = "boolean"
)

// A Setting is one property of a Schema.
type Setting struct {
	Type             Type           `yaml:"type"`
	Title            string         `yaml:"title"`
	Description      string         `yaml:"description"`
	Default          *string        `yaml:"default"`
	Examples         []string       `yaml:"examples"`
	Enum             []string       `yaml:"enum"`
	Minimum          *float64       `yaml:"minimum"`
	Maximum          *float64       `yaml:"maximum"`
	ExclusiveMinimum *float64       `yaml:"exclusiveMinimum"`
	ExclusiveMaximum *float64       `yaml:"exclusiveMaximum"`
	MultipleOf       *float64       `yaml:"multipleOf"`
	MinLength        int            `yaml:"minLength"`
	MaxLength        *int           `yaml:"maxLength"`
	Pattern          *regexp.Regexp `yaml:"pattern"`

	// Multiline lets line breaks in, which could otherwise add lines to a file.
	Multiline bool `yaml:"multiline"`
	// Secret settings come from a manifest's secrets, or are generated.
	Secret bool   `yaml:"secret"`
	Change Change `yaml:"change"`
}

// maxValueBytes keeps a setting well within what one environment variable can hold.
const maxValueBytes = 64 << 10

// Check says why a manifest's config cannot have the value under that name.
func (s Schema) Check(name, value string) error {
	setting, declared := s.Properties[name]
	switch {
	case declared && setting.Secret:
		return fmt.Errorf("is a secret, which plans and history would show here; write secrets: {%s: {env: NAME}} or {file: PATH}", name)
	case declared:
		return setting.Check(value)
	case !s.AdditionalProperties:
		return fmt.Errorf("the package has no such setting; %s", model.Suggest(name, sortedKeys(s.Properties)))
	case !isSettingName(name):
		return errors.New("the name of a setting has only letters, digits, dots, dashes and underscores")
	}
	return new(Setting).Check(value)
}

// Check says why the setting cannot have the value. It never quotes a secret.
func (s *Setting) Check(value string) error {
	shown := "the value"
	if !s.Secret && len(value) < 60 {
		shown = strconv.Quote(value)
	}
	reason := s.checkText(value)
	switch {
	case reason != "":
	case s.Type == Boolean:
		if _, err := parseBool(value); err != nil {
			reason = "is neither true nor false"
		}
	case s.Type == Integer || s.Type == Number:
		reason = s.checkNumber(value)
	}
	if reason == "" && len(s.Enum) > 0 && !slices.Contains(s.Enum, value) {
		reason = "is not allowed; " + model.Suggest(value, s.Enum)
	}
	if reason != "" {
		return errors.New(shown + " " + reason)
	}
	return nil
}

func (s *Setting) checkText(value string) string {
	forbidden := func(r rune) bool {
		return unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp) && r != '\t' && (!s.Multiline || r != '\n' && r != '\r')
	}
	switch length := utf8.RuneCountInString(value); {
	case len(value) > maxValueBytes:
		return fmt.Sprintf("is larger than %d KiB", maxValueBytes>>10)
	case strings.ContainsFunc(value, forbidden) || !utf8.ValidString(value):
		return "holds a line break or a byte that is not text"
	case length < s.MinLength:
		return fmt.Sprintf("is shorter than %d characters", s.MinLength)
	case s.MaxLength != nil && length > *s.MaxLength:
		return fmt.Sprintf("is longer than %d characters", *s.MaxLength)
	case s.Pattern != nil && !s.Pattern.MatchString(value):
		return "does not match " + s.Pattern.String()
	}
	return ""
}

func (s *Setting) checkNumber(value string) string {
	if _, err := strconv.ParseInt(value, 10, 64); err != nil && s.Type == Integer {
		return "is not a whole number"
	}
	number, err := parseNumber(value)
	text := func(bound *float64) string { return strconv.FormatFloat(*bound, 'f', -1, 64) }
	switch {
	case err != nil:
		return "is not a number"
	case s.Minimum != nil && number < *s.Minimum:
		return "is less than " + text(s.Minimum)
	case s.Maximum != nil && number > *s.Maximum:
		return "is more than " + text(s.Maximum)
	case s.ExclusiveMinimum != nil && number <= *s.ExclusiveMinimum:
		return "is not more than " + text(s.ExclusiveMinimum)
	case s.ExclusiveMaximum != nil && number >= *s.ExclusiveMaximum:
		return "is not less than " + text(s.ExclusiveMaximum)
	case s.MultipleOf != nil && math.Abs(math.Remainder(number, *s.MultipleOf)) > 1e-9:
		return "is not a multiple of " + text(s.MultipleOf)
	}
	return ""
}

// Resolve returns the defaults with what was given laid over them. A setting with neither is missing.
func (s Schema) Resolve(layers ...map[string]string) map[string]string {
	values := map[string]string{}
	for name, setting := range s.Properties {
		if setting.Default != nil {
			values[name] = *setting.Default
		}
	}
	for _, layer := range layers {
		for name, value := range layer {
			values[name] = value
		}
	}
	return values
}

// Typed splits resolved values into a Scope's Settings and Extra.
func (s Schema) Typed(values map[string]string) (settings map[string]any, extra map[string]string) {
	settings, extra = make(map[string]any, len(s.Properties)), map[string]string{}
	for name := range s.Properties {
		settings[name] = ""
	}
	for name, value := range values {
		switch setting := s.Properties[name]; {
		case setting == nil:
			extra[name] = value
		case setting.Type == Boolean:
			settings[name], _ = parseBool(value)
		case setting.Type == Integer:
			settings[name], _ = strconv.Atoi(value)
		default:
			settings[name] = value
		}
	}
	return settings, extra
}

// Variable spells a name as part of an environment variable's.
func Variable(name string) string {
	return strings.Map(func(r rune) rune {
		if r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r)) {
			return unicode.ToUpper(r)
		}
		return '_'
	}, name)
}

func isSettingName(name string) bool { return madeOf(name, letters+digits+"._-") }

func parseBool(text string) (bool, error) {
	if text != "true" && text != "false" {
		return false, fmt.Errorf("%q is neither true nor false", text)
	}
	return text == "true", nil
}

func parseNumber(text string) (float64, error) {
	number, err := strconv.ParseFloat(text, 64)
	if err != nil || !madeOf(text, digits+"+-.eE") {
		return 0, fmt.Errorf("%q is not a number", text)
	}
	return number, nil
}
