package access

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/access/privilege"
	"github.com/drover/drover/internal/access/quota"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/store"
)

func isProjectName(name string) bool {
	const longest = 63
	return name != "" && len(name) <= longest && strings.Trim(name, "-") == name && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-") == ""
}

func checkProjectName(name string) error {
	if isProjectName(name) {
		return nil
	}
	return api.Errorf(api.CodeInvalid, "a project's name has 1 to 63 lower-case letters, digits and inner hyphens")
}

func (g *Gate) project(ctx context.Context, name string) (api.Project, error) {
	if !isProjectName(name) {
		return api.Project{}, api.Errorf(api.CodeNotFound, "there is no such project: %v", checkProjectName(name))
	}
	return g.Store.Project(ctx, name)
}

func checkProject(project api.Project) error {
	problems := privilege.Check(project.Allow)
	for path, limit := range map[string]*int{"quota.clusters": project.Quota.Clusters, "quota.nodes": project.Quota.Nodes} {
		if limit != nil && *limit < 0 {
			problems = append(problems, api.Problem{Path: path, Message: "cannot be negative"})
		}
	}
	if problems != nil {
		return &api.Error{Code: api.CodeInvalid, Message: "the project is not valid", Problems: problems}
	}
	return checkProjectName(project.Name)
}

// projectEntry keeps what was set, since who allowed what is the log's purpose.
func projectEntry(action, name string, change api.ProjectChange) api.AuditEntry {
	detail, _ := json.Marshal(change) // It holds only text and numbers.
	return api.AuditEntry{Project: name, Action: action, Detail: string(detail)}
}

// CreateProject implements api.Tenancy.
func (g *Gate) CreateProject(ctx context.Context, project api.Project) (api.Project, error) {
	if err := require(caller.Identity(ctx), "", api.RoleAdmin); err != nil {
		return api.Project{}, err
	}
	if err := checkProject(project); err != nil {
		return api.Project{}, err
	}
	project.Created, project.Usage = g.moment(), nil
	entry := projectEntry("create-project", project.Name, api.ProjectChange{Quota: &project.Quota, Allow: &project.Allow, Confine: &project.Confine})
	return project, g.change(ctx, entry, func(tx *store.Tx) error {
		switch _, err := tx.Project(ctx, project.Name); {
		case err == nil:
			return api.Errorf(api.CodeExists, "the project %s exists already", project.Name).WithRemedy("To change it: drover project change %s", project.Name)
		case !api.HasCode(err, api.CodeNotFound):
			return err
		}
		return tx.PutProject(ctx, project)
	})
}

// Projects implements api.Tenancy.
func (g *Gate) Projects(ctx context.Context) ([]api.Project, error) {
	projects, err := g.Store.Projects(ctx)
	return slices.DeleteFunc(projects, func(project api.Project) bool { return !caller.Sees(ctx, project.Name) }), err
}

// ShowProject implements api.Tenancy.
func (g *Gate) ShowProject(ctx context.Context, name string) (api.Project, error) {
	ctx, err := g.Enter(ctx, name, api.RoleViewer)
	if err != nil {
		return api.Project{}, err
	}
	project, err := g.project(ctx, name)
	if err != nil {
		return api.Project{}, err
	}
	usage, err := quota.Usage(ctx, g.Store.Reader)
	project.Usage = &usage
	return project, err
}

// ChangeProject implements api.Tenancy. An admin of that project alone can change only its allowances.
func (g *Gate) ChangeProject(ctx context.Context, name string, change api.ProjectChange) (project api.Project, err error) {
	if ctx, err = g.Enter(ctx, name, api.RoleAdmin); err != nil {
		return project, err
	}
	err = g.change(ctx, projectEntry("change-project", name, change), func(tx *store.Tx) (err error) {
		if project, err = tx.Project(ctx, name); err != nil {
			return err
		}
		if change.Quota != nil || change.Confine != nil || project.Confine {
			if err := require(caller.Identity(ctx), "", api.RoleAdmin); err != nil {
				return err
			}
		}
		project.Quota, project.Allow = or(change.Quota, project.Quota), or(change.Allow, project.Allow)
		project.Confine = or(change.Confine, project.Confine)
		if err := checkProject(project); err != nil {
			return err
		}
		return tx.PutProject(ctx, project)
	})
	return project, err
}

func or[T any](given *T, otherwise T) T {
	if given != nil {
		return *given
	}
	return otherwise
}

// DeleteProject implements api.Tenancy.
func (g *Gate) DeleteProject(ctx context.Context, name string) error {
	if err := require(caller.Identity(ctx), "", api.RoleAdmin); err != nil {
		return err
	}
	if _, err := g.project(ctx, name); err != nil {
		return err
	}
	if name == api.DefaultProject {
		return api.Errorf(api.CodeInvalid, "the project %s cannot be deleted", name)
	}
	return g.change(ctx, api.AuditEntry{Project: name, Action: "delete-project"}, func(tx *store.Tx) error { return tx.DeleteProject(ctx, name) })
}
