package access

import (
	"cmp"
	"context"
	"strings"
	"time"
	"unicode"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/store"
)

const (
	defaultPage, largestPage = 100, 1000
	longestText              = 256
	// recordPatience is how long an answer waits for its entry. A local command that only reads
	// must not hang on another that is frozen in mid-write.
	recordPatience, localPatience = 10 * time.Second, time.Second
)

// change stores a change and its entry together.
func (g *Gate) change(ctx context.Context, entry api.AuditEntry, write func(*store.Tx) error) error {
	if who := caller.Of(ctx); !g.IsLocal() {
		who.Role = caller.Identity(ctx).RoleIn(entry.Project)
		ctx = caller.As(ctx, who)
	}
	err := g.Store.Update(ctx, func(tx *store.Tx) error {
		if err := write(tx); err != nil {
			return err
		}
		return tx.Audit(ctx, entry)
	})
	if err == nil {
		caller.MarkAudited(ctx)
	}
	return err
}

// Record adds the entry of a request, whose text may be the caller's own. Without a server it
// keeps only what was done, and makes no database for it.
func (g *Gate) Record(ctx context.Context, entry api.AuditEntry) error {
	patience := recordPatience
	if g.IsLocal() {
		if exists, _ := g.Store.Exists(ctx); !exists || entry.Outcome != api.OutcomeDone {
			return nil
		}
		patience = localPatience
	}
	if !isProjectName(entry.Project) {
		entry.Project = ""
	}
	entry.Action, entry.Target, entry.Detail = printable(entry.Action), printable(entry.Target), printable(entry.Detail)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	err := g.Store.Update(ctx, func(tx *store.Tx) error { return tx.Audit(ctx, entry) })
	if err == nil || g.IsLocal() {
		return nil
	}
	g.Logger.ErrorContext(ctx, "cannot write the audit log", "error", err,
		"who", caller.Of(ctx).Name, "project", entry.Project, "action", entry.Action, "target", entry.Target, "outcome", entry.Outcome)
	return api.Errorf(api.CodeUnavailable, "the audit log cannot be written")
}

// printable also drops a token that was typed in the wrong place.
func printable(text string) string {
	if before, _, found := strings.Cut(text, tokenPrefix); found {
		text = before + tokenPrefix + "..."
	}
	return strings.Map(func(char rune) rune {
		if unicode.IsPrint(char) {
			return char
		}
		return unicode.ReplacementChar
	}, text[:min(len(text), longestText)])
}

// Audit implements api.Tenancy. An admin of one project sees nothing of an earlier one of its name.
func (g *Gate) Audit(ctx context.Context, query api.AuditQuery) (page api.AuditPage, err error) {
	identity := caller.Identity(ctx)
	if query.Project, err = administered(identity, query.Project); err != nil {
		return page, err
	}
	var project api.Project
	if identity.Role != api.RoleAdmin {
		if project, err = g.project(ctx, query.Project); err != nil {
			return page, err
		}
	}
	size := min(cmp.Or(max(query.Limit, 0), defaultPage), largestPage)
	query.Who, query.Limit = printable(query.Who), size+1
	if page.Entries, err = g.Store.AuditEntries(ctx, query, project.Created); len(page.Entries) > size {
		page.Entries, page.Next = page.Entries[:size], page.Entries[size-1].ID
	}
	return page, err
}
