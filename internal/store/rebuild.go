package store

import (
	"bytes"
	"cmp"
	"context"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/admin/snapshot"
)

// Rebuild is Restore for a home that has only its key left. The database then holds nothing but
// the installation's ID, by which a takeover knows its hosts and clouds.
func Rebuild(ctx context.Context, options Options, installation string, force bool, confirm func(api.Snapshot) error) (replaced string, err error) {
	const longest = 63
	if installation == "" || len(installation) > longest || strings.Trim(installation, "abcdefghijklmnopqrstuvwxyz0123456789") != "" {
		return "", api.Errorf(api.CodeInvalid, "an installation's ID has 1 to %d lower-case letters and digits", longest).
			WithRemedy("It is in /var/lib/drover.claim on each host, and in the tag drover-installation in a cloud.")
	}
	h := home(options.Home)
	if keys, err := h.presentKeys(); err != nil {
		return "", err
	} else if len(keys) == 0 {
		return "", api.Errorf(api.CodeInvalid, "there is no %s, and without it the machines' records cannot be read", h.path(keyFile)).
			WithRemedy("Nothing was changed. Put your copy of the key there.")
	}
	// A snapshot of the first schema needs only this row, and migrations add the rest.
	var blank bytes.Buffer
	file, err := snapshot.NewWriter(&blank, snapshot.Header{Snapshot: api.Snapshot{Schema: 1, Installation: installation}})
	if err = cmp.Or(err, file.Table("setting", []string{"name", "value"}), file.Row([]any{"installation", installation}), file.Close()); err != nil {
		return "", err
	}
	_, replaced, err = Restore(ctx, options, Restoration{From: &blank, Force: force, Confirm: confirm})
	return replaced, err
}
