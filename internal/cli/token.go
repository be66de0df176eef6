package cli

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
	"github.com/drover/drover/internal/model"
)

// tenanted makes the body of a command about tokens, projects or the audit log.
func (a *app) tenanted(body func(context.Context, api.Tenancy, []string) error) func(*cobra.Command, []string) error {
	return a.served(func(ctx context.Context, service api.Service, args []string) error {
		tenancy, ok := service.(api.Tenancy)
		if !ok {
			return api.Errorf(api.CodeFailed, "this service keeps no tokens or projects")
		}
		return body(ctx, tenancy, args)
	})
}

// projectOr returns the project that a flag names, or else the one in DROVER_PROJECT, if any.
func (a *app) projectOr(named string) string {
	fromEnvironment, _ := a.LookupEnv("DROVER_PROJECT")
	return cmp.Or(named, fromEnvironment)
}

func (a *app) tokenCommand() *cobra.Command {
	return group("token", "Make, list and revoke the tokens that a server takes", a.tokenCreateCommand(), a.tokenListCommand(), a.tokenRevokeCommand())
}

func (a *app) tokenCreateCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "create NAME",
		Short: "Make a token, and print it this once",
		Long: "Without DROVER_SERVER it works on the home or database itself, which is how the first token is made. " +
			"With neither --project nor DROVER_PROJECT, an admin's token holds in all projects and any other in default. A project that is new is made.",
		Example: `drover token create alice --role admin
drover token create deploy --role operator --project shop --expires 30d`,
	}
	var request api.TokenRequest
	flags := command.Flags()
	flags.StringVar((*string)(&request.Role), "role", "", "the `ROLE` that it gives: viewer, operator, admin, or alerter, which only sends alerts")
	flags.StringVar(&request.Project, "project", "", "the `PROJECT` in which it holds")
	a.warnIfEmpty(command, "project", "the token holds where it would without the flag: an admin's may hold in all projects")
	flags.BoolVar(&request.AllProjects, "all-projects", false, "make it hold in all projects")
	flags.StringVar((*string)(&request.Lifetime), "expires", "90d", "end it after this `DURATION`")
	_ = command.RegisterFlagCompletionFunc("role", fixed(string(api.RoleViewer), string(api.RoleOperator), string(api.RoleAdmin), string(api.RoleAlerter)))
	command.RunE = a.tenanted(func(ctx context.Context, tenancy api.Tenancy, args []string) error {
		if request.Name = args[0]; request.Role == "" {
			return usage(command, "--role is missing; choose from viewer, operator, admin")
		}
		if !request.AllProjects {
			request.Project = a.projectOr(request.Project)
		}
		issued, err := tenancy.CreateToken(ctx, request)
		if err != nil {
			return err
		}
		if issued.NewProject {
			a.stderr.Lines(screen.Format("Made the project %s.", issued.Project))
		}
		a.stderr.Lines(screen.Format("%s is %s in %s until %s. The token is not shown again.", issued.Name, issued.Role, scopeName(issued.Project), moment(issued.Expires)))
		if a.format == formatJSON {
			return writeJSON(a, issued)
		}
		return a.writeRaw([]byte(issued.Secret + "\n"))
	})
	return a.withArgs(command)
}

func scopeName(project string) string { return cmp.Or(project, "all projects") }

func (a *app) tokenListCommand() *cobra.Command {
	command := &cobra.Command{Use: "list", Short: "List tokens, oldest first, without their secrets", Example: "drover token list"}
	project := command.Flags().String("project", "", "keep only this `PROJECT`'s")
	command.RunE = a.tenanted(func(ctx context.Context, tenancy api.Tenancy, _ []string) error {
		tokens, err := tenancy.Tokens(ctx, a.projectOr(*project))
		if err != nil {
			return err
		}
		return answer(a, named("tokens", tokens), func() []screen.Text {
			if len(tokens) == 0 {
				return []screen.Text{screen.Plain("There are no tokens.")}
			}
			rows := [][]screen.Text{screen.Header("ID", "NAME", "ROLE", "PROJECT", "STATE", "EXPIRES", "MADE BY")}
			for _, token := range tokens {
				rows = append(rows, []screen.Text{cell(token.ID), screen.Bold.Of(token.Name), cell(string(token.Role)), cell(scopeName(token.Project)),
					cell(tokenState(token, a.Now())), cell(moment(token.Expires)), cell(token.By)})
			}
			return screen.Table("", rows)
		})
	})
	return a.withArgs(command)
}

const tokenActive = "active"

func tokenState(token api.Token, now time.Time) string {
	switch {
	case !token.Revoked.IsZero():
		return "revoked"
	case !now.Before(token.Expires):
		return "expired"
	}
	return tokenActive
}

func (a *app) tokenRevokeCommand() *cobra.Command {
	command := &cobra.Command{Use: "revoke NAME", Short: "End a token at once, by its name or its ID", Example: "drover token revoke deploy"}
	project := command.Flags().String("project", "", "look only among this `PROJECT`'s")
	a.warnIfEmpty(command, "project", "it narrows nothing")
	command.RunE = a.tenanted(func(ctx context.Context, tenancy api.Tenancy, args []string) error {
		tokens, err := tenancy.Tokens(ctx, a.projectOr(*project))
		if err != nil {
			return err
		}
		token, err := tokenMeant(tokens, args[0], a.Now())
		if err != nil {
			return err
		}
		if token, err = tenancy.RevokeToken(ctx, token.ID); err != nil {
			return err
		}
		return answer(a, token, func() []screen.Text {
			return []screen.Text{screen.Format("Revoked %s (%s), which was %s in %s.", token.Name, token.ID, token.Role, scopeName(token.Project))}
		})
	})
	return a.withArgs(command)
}

// tokenMeant goes by ID, and then by name. Its errors do not repeat the word, which may be a secret.
func tokenMeant(tokens []api.Token, word string, now time.Time) (meant api.Token, err error) {
	var names, active []string
	for _, token := range tokens {
		switch names = append(names, token.Name); {
		case token.ID == word:
			return token, nil
		case token.Name != word:
		case tokenState(token, now) == tokenActive:
			meant, active = token, append(active, token.ID+" in "+scopeName(token.Project))
		case active == nil:
			meant = token
		}
	}
	slices.Sort(names)
	switch {
	case meant.ID == "":
		err = api.Errorf(api.CodeNotFound, "no token has that name or ID; %s", model.Suggest(word, slices.Compact(names)))
	case len(active) > 1:
		err = api.Errorf(api.CodeInvalid, "%d tokens have that name: %s", len(active), strings.Join(active, ", ")).WithRemedy("Give the ID of one.")
	}
	return meant, err
}

func (a *app) whoamiCommand() *cobra.Command {
	return a.withArgs(&cobra.Command{
		Use: "whoami", Short: "Say whom your token stands for, and what it may do", Example: "drover whoami",
		RunE: a.tenanted(func(ctx context.Context, tenancy api.Tenancy, _ []string) error {
			identity, err := tenancy.Whoami(ctx)
			if err != nil {
				return err
			}
			return answer(a, identity, func() []screen.Text { return identityLines(identity) })
		}),
	})
}

func identityLines(identity api.Identity) []screen.Text {
	lines := []screen.Text{screen.Bold.Of(identity.Name)}
	if identity.Role != "" {
		lines = append(lines, screen.Format("  %s in all projects", identity.Role))
	}
	for _, project := range sortedKeys(identity.Projects) {
		lines = append(lines, screen.Format("  %s in %s", identity.Projects[project], project))
	}
	if len(lines) == 1 {
		lines = append(lines, screen.Plain("  no role"))
	}
	if !identity.Expires.IsZero() {
		lines = append(lines, screen.Format("  until %s", moment(identity.Expires)))
	}
	return lines
}
