package haproxy

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/artifact"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
)

// A Kind is a driver that balancers can stand in front of. It never sees them, apart from their
// addresses in Spec.TLS.Names and what Through tells it.
type Kind interface {
	driver.Driver
	Offer
}

// Front gives a kind balancers. A cluster without any is left exactly as the kind makes it.
func Front(kind Kind) driver.Driver {
	f := &front{kind: kind, balancers: Balancers{Offer: behind{kind}}}
	backups, backsUp := kind.(driver.Backups)
	administered, isAdministered := kind.(driver.Administered)
	packaged, isPackaged := kind.(driver.Packaged)
	switch {
	case backsUp && isPackaged:
		return struct {
			*front
			driver.Backups
			driver.Packaged
		}{f, frontBackups{backups}, frontPackaged{packaged}}
	case backsUp && isAdministered:
		return struct {
			*front
			driver.Backups
			driver.Administered
		}{f, frontBackups{backups}, administered}
	case backsUp:
		return struct {
			*front
			driver.Backups
		}{f, frontBackups{backups}}
	case isAdministered:
		return struct {
			*front
			driver.Administered
		}{f, administered}
	}
	return f
}

type front struct {
	kind      Kind
	balancers Balancers
}

// behind asks a kind for its offer without showing it the balancers.
type behind struct{ kind Kind }

func (b behind) Targets(spec api.Spec) []string { return b.kind.Targets(innerSpec(spec)) }

func (b behind) Service(view *model.View, target string) Service {
	return b.kind.Service(hide(view), target)
}

func (b behind) Ports(spec api.Spec, pool api.Pool) map[int]string {
	pool.Roles = innerRoles(pool.Roles)
	return b.kind.Ports(innerSpec(spec), pool)
}

func (f *front) Complete(spec api.Spec) (api.Spec, []api.Problem) {
	if len(spec.Balancers) == 0 && !anyBalances(spec.Pools) {
		return f.kind.Complete(spec)
	}
	inner := innerSpec(spec)
	if len(inner.Pools) == 0 && len(spec.Pools) > 0 {
		return spec, []api.Problem{{Path: "pools", Message: fmt.Sprintf("has only balancers; add a pool for %s itself", spec.Kind)}}
	}
	whole, problems := f.kind.Complete(inner)
	whole.Balancers, whole.Pools = spec.Balancers, maps.Collect(maps.All(whole.Pools))
	for name, pool := range spec.Pools {
		switch {
		case onlyBalances(pool.Roles):
			pool.Roles = []string{Role}
			whole.Pools[name] = pool
		case balances(pool.Roles):
			completed := whole.Pools[name]
			completed.Roles = append(slices.Clone(completed.Roles), Role)
			whole.Pools[name] = completed
			renumberRoles(problems, name, pool.Roles)
		}
	}
	return whole, append(problems, f.balancers.Check(whole)...)
}

// renumberRoles makes the kind's problems with a pool's roles point into the list as it was written.
func renumberRoles(problems []api.Problem, pool string, written []string) {
	prefix := "pools." + pool + ".roles."
	for i, problem := range problems {
		digits, found := strings.CutPrefix(problem.Path, prefix)
		if at, err := strconv.Atoi(digits); found && err == nil && at >= slices.Index(written, Role) {
			problems[i].Path = prefix + strconv.Itoa(at+1)
		}
	}
}

func (f *front) Goal(view *model.View, pass model.Pass) (model.Goal, error) {
	goal, err := f.kind.Goal(hide(view), model.Pass{Nodes: innerNodes(pass.Nodes), Trust: pass.Trust})
	if err == nil {
		f.balancers.Extend(&goal, view, pass)
	}
	return goal, err
}

func (f *front) Packages() []artifact.Package { return append(f.kind.Packages(), Package()) }

func (f *front) Boot(view *model.View, member model.MemberID) (model.Boot, error) {
	if member.Name() == Role {
		return model.Boot{}, nil
	}
	return f.kind.Boot(hide(view), member)
}

func (f *front) Endpoints(view *model.View) map[string][]string {
	endpoints := f.kind.Endpoints(f.forClients(view))
	maps.Copy(endpoints, f.balancers.Endpoints(view))
	return endpoints
}

func (f *front) Access(view *model.View, credentials driver.Credentials) (api.Access, []string) {
	return f.kind.Access(f.forClients(view), credentials)
}

// Identify implements driver.Users, and refuses as the engine does for a kind that has none.
func (f *front) Identify(view *model.View, user string) (driver.Identity, error) {
	if users, ok := f.kind.(driver.Users); ok {
		return users.Identify(hide(view), user)
	}
	return driver.Identity{}, api.Errorf(api.CodeInvalid, "Drover keeps no users for %s clusters", view.Target.Spec.Kind).WithRemedy("Leave out --user.")
}

// Settings implements driver.Renderer.
func (f *front) Settings(view *model.View) map[string]string {
	if renderer, ok := f.kind.(driver.Renderer); ok {
		return renderer.Settings(hide(view))
	}
	return nil
}

// CheckSecrets implements driver.SecretChecker.
func (f *front) CheckSecrets(spec api.Spec) []api.Problem {
	if checker, ok := f.kind.(driver.SecretChecker); ok {
		return checker.CheckSecrets(innerSpec(spec))
	}
	return nil
}

type frontBackups struct{ driver.Backups }

func (b frontBackups) Backup(ctx context.Context, from driver.Session, view *model.View, to io.Writer) error {
	if wrapped, ok := from.(interface{ unwrap() driver.Session }); ok {
		from = wrapped.unwrap()
	}
	return b.Backups.Backup(ctx, from, hide(view), to)
}
