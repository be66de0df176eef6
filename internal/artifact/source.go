package artifact

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// A source is one place that software comes from. A *miss from its methods lets the next source
// be tried, and any other error ends the search.
type source interface {
	// String names it for people, without credentials.
	fmt.Stringer
	// origin differs whenever the source may give something else. It uses no network.
	origin(pkg Package) string
	canGive(pin string) bool
	check(ctx context.Context, job job) error
	newest(ctx context.Context, pkg Package, series model.Version) (string, error)
	// obtain puts the package's files into scratch.tree, and returns their pin, which it has
	// compared with the job's.
	obtain(ctx context.Context, job job, scratch scratch) (pin string, err error)
}

// AccessorySource returns as much of a cluster's source as applies to an accessory package, so
// that a new URL or path does not change the accessory's reference.
func AccessorySource(source *api.Source) *api.Source {
	if source == nil || source.Kind == api.SourceURL || source.Kind == api.SourcePath {
		return nil
	}
	return source
}

// Describe returns the Source of the entries that come from a URL or a path.
func Describe(source api.Source) string {
	if source.Kind == api.SourceURL {
		return redactURL(source.URL)
	}
	return source.Path
}

// sources returns those to try, in order.
func (c *Cache) sources(pkg Package, named *api.Source) ([]source, error) {
	if pkg.Own != nil {
		return []source{own{*pkg.Own}}, nil
	}
	if named != nil && (!pkg.Accessory || named.Kind == api.SourceRelease || named.Kind == api.SourceRegistry) {
		if from, err := c.source(pkg, *named); err == nil || !pkg.Accessory {
			return []source{from}, err
		}
	}
	kinds, err := parseDefaults(c.defaults)
	if err != nil {
		return nil, err
	}
	var sources []source
	var refusals []error
	for _, kind := range kinds {
		if from, err := c.source(pkg, api.Source{Kind: kind}); err != nil {
			refusals = append(refusals, err)
		} else {
			sources = append(sources, from)
		}
	}
	if len(sources) == 0 {
		return nil, refusals[0]
	}
	return sources, nil
}

func (c *Cache) source(pkg Package, named api.Source) (source, error) {
	switch named.Kind {
	case api.SourceRelease:
		if pkg.Release != nil {
			return c.newRelease(*pkg.Release), nil
		}
	case api.SourceRegistry:
		switch {
		case pkg.Go != nil:
			return goModule{recipe: *pkg.Go, environ: c.options.Environ, stall: c.options.Stall}, nil
		case pkg.Maven != nil:
			return maven{cache: c, recipe: *pkg.Maven}, nil
		case pkg.Conda != nil:
			return conda{cache: c, recipe: *pkg.Conda}, nil
		case pkg.Apt != nil:
			return apt{cache: c, recipe: *pkg.Apt}, nil
		}
	case api.SourceURL:
		return c.newURL(named)
	case api.SourcePath:
		if pkg.File != "" {
			return localFile{localPath{cache: c, path: named.Path}}, nil
		}
		return localPath{cache: c, path: named.Path}, nil
	}
	return nil, api.Errorf(api.CodeInvalid, "%s is not offered by the source %q", pkg.Name, named.Kind).
		WithRemedy("Name another source in the manifest, such as source: {url, sha256} or source: {path}.")
}

func parseDefaults(text string) ([]api.SourceKind, error) {
	names := []string{string(api.SourceRelease), string(api.SourceRegistry)}
	var kinds []api.SourceKind
	for name := range strings.SplitSeq(cmp.Or(strings.TrimSpace(text), strings.Join(names, ",")), ",") {
		name = strings.TrimSpace(name)
		if !slices.Contains(names, name) {
			return nil, api.Errorf(api.CodeInvalid, "DROVER_SOURCES: %q is not a source; %s", redactText(name), model.Suggest(name, names)).
				WithRemedy("Set it to a list such as release,registry, or unset it. A URL or a path goes in the cluster's source field.")
		}
		if kind := api.SourceKind(name); !slices.Contains(kinds, kind) {
			kinds = append(kinds, kind)
		}
	}
	return kinds, nil
}

// A miss is why one source cannot give the software, though another might.
type miss struct {
	reason, remedy, log string
	// absent means that the source answered, and does not have it.
	absent bool
}

func (m *miss) Error() string { return m.reason }

func isAbsent(err error) bool {
	failure, ok := errors.AsType[*miss](err)
	return ok && failure.absent
}

// errUnreachable is among the causes of an error when no source answered.
var errUnreachable = errors.New("no source answered")

func isUnreachable(err error) bool { return errors.Is(err, errUnreachable) }

// tryEach stops at the first source that does not miss. If all do, it gives each one's reason.
func tryEach(ctx context.Context, what string, sources []source, try func(source) error) error {
	report := api.Errorf(api.CodeFailed, "cannot get %s:", what)
	separator := " "
	if len(sources) > 1 {
		separator = "\n  "
	}
	var remedies []string
	for _, from := range sources {
		err := try(from)
		failure, missed := errors.AsType[*miss](err)
		if !missed || ctx.Err() != nil {
			return err
		}
		report.Message += fmt.Sprintf("%s%s: %s", separator, from, failure.reason)
		report.Log = cmp.Or(failure.log, report.Log)
		if failure.absent && report.Code != api.CodeInvalid {
			// A source that answered outweighs those that did not.
			report.Code, remedies = api.CodeInvalid, nil
		}
		if failure.remedy != "" && failure.absent == (report.Code == api.CodeInvalid) && !slices.Contains(remedies, failure.remedy) {
			remedies = append(remedies, failure.remedy)
		}
	}
	report.Remedy = strings.Join(remedies, " ")
	if report.Code == api.CodeFailed {
		if !strings.Contains(report.Remedy, "artifact bundle") {
			report.Remedy = strings.TrimSpace(report.Remedy + " With no network, pass --bundle and a file from drover artifact bundle.")
		}
		return errors.Join(report, errUnreachable)
	}
	return report
}
