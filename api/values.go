package api

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// A Duration is a span of time as people write it: 2s, 1h30m or 7d.
type Duration string

// Parse returns the span, or why the text is none.
func (d Duration) Parse() (time.Duration, error) {
	const maxDays = 36_500
	text := string(d)
	if count, ok := strings.CutSuffix(text, "d"); ok {
		if days, err := strconv.Atoi(count); err == nil && days >= 0 && days <= maxDays {
			return time.Duration(days) * 24 * time.Hour, nil
		}
	}
	span, err := time.ParseDuration(text)
	if err != nil || span < 0 {
		return 0, fmt.Errorf("%q is not a duration; write a number with a unit, such as 2s, 10m, 4h or 7d", text)
	}
	return span, nil
}

// Or returns the span, or fallback if it is unset or malformed.
func (d Duration) Or(fallback time.Duration) time.Duration {
	if span, err := d.Parse(); err == nil {
		return span
	}
	return fallback
}

// A Share is a count, such as 3, or a percentage, such as 10%.
type Share string

// Of returns how many of total the share allows, at least one. An unset share allows all.
func (s Share) Of(total int) (int, error) {
	if s == "" {
		return max(total, 1), nil
	}
	digits, percent := strings.CutSuffix(string(s), "%")
	n, err := strconv.Atoi(digits)
	if err != nil || n < 1 || percent && n > 100 {
		return 1, fmt.Errorf("%q is neither a count of at least 1 nor a percentage from 1%% to 100%%", string(s))
	}
	if percent {
		return max(total*n/100, 1), nil
	}
	return n, nil
}

// MarshalJSON writes a named source as its name.
func (s Source) MarshalJSON() ([]byte, error) {
	if s.Kind == SourceRelease || s.Kind == SourceRegistry {
		return json.Marshal(s.Kind)
	}
	type fields Source
	return json.Marshal(fields(s))
}

// UnmarshalJSON reads either form of a source.
func (s *Source) UnmarshalJSON(data []byte) error {
	*s = Source{}
	if json.Unmarshal(data, &s.Kind) == nil {
		return nil
	}
	type fields Source
	if err := json.Unmarshal(data, (*fields)(s)); err != nil {
		return fmt.Errorf("a source is release, registry, {url, sha256} or {path}: %w", err)
	}
	s.Kind = SourceURL
	if s.Path != "" {
		s.Kind = SourcePath
	}
	return nil
}
