package api

import "time"

// A Calendar holds the maintenance windows of clusters that have none of their own, and the
// dates on which no window opens.
type Calendar struct {
	APIVersion string           `json:"apiVersion" doc:"Always drover/v1."`
	Defaults   []DefaultWindows `json:"defaults,omitempty" doc:"Windows for clusters that have none. The first entry that matches counts."`
	Blackouts  []Blackout       `json:"blackouts,omitempty" doc:"Dates on which every window stays shut."`
}

// DefaultWindows are those of the clusters that have certain labels.
type DefaultWindows struct {
	Labels  map[string]string `json:"labels,omitempty" doc:"Labels that a cluster must all have. Without any, every cluster matches."`
	Zone    string            `json:"zone,omitempty" doc:"An IANA time zone, for clusters that name none. Default UTC."`
	Windows []Window          `json:"windows" doc:"The weekly windows."`
}

// A Blackout is a span of whole days.
type Blackout struct {
	From   string            `json:"from" doc:"The first day, as YYYY-MM-DD."`
	To     string            `json:"to,omitempty" doc:"The last day. Default: the first."`
	Zone   string            `json:"zone,omitempty" doc:"The IANA time zone of the dates. Default: each cluster's own."`
	Labels map[string]string `json:"labels,omitempty" doc:"Labels that a cluster must all have. Without any, every cluster matches."`
	Reason string            `json:"reason,omitempty" doc:"Shown to those who wait."`
}

// An Opening is a span in which a cluster may be worked on.
type Opening struct {
	// Zone is the IANA time zone of the cluster's windows.
	Zone string `json:"zone"`
	// Opens and Closes are in UTC. Opens is unset if it has always been open, and Closes if it stays so.
	Opens  time.Time `json:"opens,omitzero"`
	Closes time.Time `json:"closes,omitzero"`
	// Local is Opens in Zone, as RFC 3339.
	Local string `json:"local,omitempty"`
	// Blackout describes the one that puts the opening off, if any.
	Blackout string `json:"blackout,omitempty"`
}

// OpenAt reports whether the time is in the span.
func (o Opening) OpenAt(now time.Time) bool {
	return !now.Before(o.Opens) && (o.Closes.IsZero() || now.Before(o.Closes))
}
