package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
	"github.com/drover/drover/internal/model"
)

const (
	// mostObserved is how many clusters a list through a server looks at. For more, it shows what
	// the monitor last saw. Without a server nothing else looks, so mostObservedHere is larger.
	mostObserved     = 50
	mostObservedHere = api.MaxPageSize
	// mostRows is how many clusters a table shows unless all are asked for.
	mostRows = 50
)

// A selection is the flags that choose among clusters.
type selection struct {
	labels                        labelFilter
	manifest, kind, state, health string
	all                           bool
}

func (s *selection) addTo(command *cobra.Command) {
	flags := command.Flags()
	flags.VarP(&s.labels, "label", "l", "list only clusters with these labels: a comma list; may be repeated")
	flags.StringVar(&s.manifest, "manifest", "", "list only the clusters of the manifest with this `NAME`")
	flags.StringVar(&s.kind, "kind", "", "list only clusters of this `KIND`")
	flags.StringVar(&s.state, "state", "", "list only clusters in this `STATE`, such as failed")
	flags.StringVar(&s.health, "health", "", "list only clusters of this `HEALTH`, such as degraded")
	flags.BoolVar(&s.all, "all", false, "list every cluster of a large fleet, and not only those that need attention")
}

func (s *selection) narrows() bool {
	return len(s.labels) > 0 || s.manifest+s.kind+s.state+s.health != ""
}

// A labelFilter is the value of --label.
type labelFilter map[string]string

func (l *labelFilter) String() string { return labelText(*l) }
func (l *labelFilter) Type() string   { return "NAME=VALUE" }

func (l *labelFilter) Set(text string) error {
	if *l == nil {
		*l = labelFilter{}
	}
	for pair := range strings.SplitSeq(text, ",") {
		name, value, whole := strings.Cut(strings.TrimSpace(pair), "=")
		if other, twice := (*l)[name]; !whole || name == "" || twice && other != value {
			return errors.New("write NAME=VALUE, with one value for each name, as in env=prod")
		}
		(*l)[name] = value
	}
	return nil
}

// selected returns clusters by name, and whether they were observed for this.
func (a *app) selected(ctx context.Context, service api.Service, s selection) (clusters []api.Status, live bool, err error) {
	// Without a server the API never sees it, and a slip would match nothing.
	healths := []string{string(api.Healthy), string(api.Degraded), string(api.Unavailable), string(api.UnknownHealth)}
	if s.health != "" && !slices.Contains(healths, s.health) {
		return nil, false, api.Errorf(api.CodeInvalid, "--health: %q is no health; %s", s.health, model.Suggest(s.health, healths))
	}
	most := mostObservedHere
	query := api.ClusterQuery{Page: api.Page{Limit: api.MaxPageSize}, Labels: s.labels, Manifest: s.manifest, Kind: s.kind, State: api.Lifecycle(s.state)}
	if a.remote() {
		most, query.Health = mostObserved, api.Health(s.health)
	} else if !s.narrows() {
		clusters, err = service.Clusters(ctx)
		return clusters, true, err
	}
	resources, err := resourcesOf(service)
	if err != nil {
		return nil, false, err
	}
	for more := true; more; {
		page, err := resources.ClusterPage(ctx, query)
		if err != nil {
			return nil, false, err
		}
		clusters, query.After, more = append(clusters, page.Clusters...), page.Next, page.Next != ""
	}
	if live = len(clusters) <= most; live && !s.narrows() {
		clusters, err = service.Clusters(ctx)
	} else if live {
		observe(ctx, service, clusters)
	}
	return slices.DeleteFunc(clusters, func(c api.Status) bool { return s.health != "" && string(c.Health) != s.health }), live, cmp.Or(err, ctx.Err())
}

// observe leaves a cluster as it was stored if it cannot be looked at.
func observe(ctx context.Context, service api.Service, clusters []api.Status) {
	const together = 16
	var group sync.WaitGroup
	slots := make(chan struct{}, together)
	for i := range clusters {
		slots <- struct{}{}
		group.Go(func() {
			defer func() { <-slots }()
			if status, err := service.Status(ctx, clusters[i].Name); err != nil {
				clusters[i].Warnings = []string{"it cannot be observed: " + api.AsError(err).Message}
			} else {
				clusters[i] = status
			}
		})
	}
	group.Wait()
}

func (a *app) listClusters(ctx context.Context, service api.Service, s selection) error {
	clusters, live, err := a.selected(ctx, service, s)
	if err != nil {
		return err
	}
	for i := range clusters {
		clusters[i] = filled(clusters[i])
	}
	whole := censusOf(clusters)
	return answer(a, whole, func() []screen.Text {
		switch {
		case len(clusters) == 0 && s.narrows():
			return []screen.Text{"No cluster matches."}
		case live:
			return paragraphs(a.clustersLines(clusters), whole.lines())
		}
		return paragraphs(whole.lines(), a.fleetLines(clusters, s.all))
	})
}

// fleetLines shows more clusters than a person can read through.
func (a *app) fleetLines(clusters []api.Status, all bool) []screen.Text {
	heading := screen.Format("%s, as last observed.", count(len(clusters), "cluster"))
	if all {
		return paragraphs(a.clustersLines(clusters), []screen.Text{heading})
	}
	unwell := slices.DeleteFunc(slices.Clone(clusters), func(c api.Status) bool { return urgency(c) == 0 })
	slices.SortStableFunc(unwell, func(x, y api.Status) int { return urgency(y) - urgency(x) })
	var table []screen.Text
	if len(unwell) > 0 {
		table = a.clustersLines(unwell[:min(len(unwell), mostRows)])
	}
	return paragraphs(table, []screen.Text{
		heading + screen.Format(" Unwell or changing: %d, of which %d are shown.", len(unwell), min(len(unwell), mostRows)),
		"To choose: " + a.command("drover status --label NAME=VALUE") + ". For all: " + a.command("drover status --all"),
	})
}

// urgency is zero for a cluster that needs nobody's attention.
func urgency(c api.Status) int {
	switch resting := c.State == api.Stopped || c.State == api.Deleted; {
	case c.State == api.Failed || c.Failure != nil:
		return 3
	case c.Operation != nil:
		return 1
	case c.Health != api.Healthy && !resting || c.Drifted:
		return 2
	}
	return 0
}

// failureSummary is one line on what failed.
func failureSummary(failure *api.Failure) screen.Text {
	return screen.Format("%s: %s (%s)", failure.Cause, tinted(failure.State), failure.Error.Code)
}

func (a *app) lastFailureLines(failure *api.Failure) []screen.Text {
	if failure == nil {
		return nil
	}
	heading := screen.Format("Operation %s of %s, at %s: ", screen.Bold.Of(failure.Operation), failure.Cluster, moment(failure.Time))
	return append([]screen.Text{heading + failureSummary(failure)}, a.errorLines(failure.Error)...)
}
