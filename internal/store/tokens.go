package store

import (
	"context"
	"slices"
	"time"

	"github.com/drover/drover/api"
)

// TokenByHash finds one, even if it has expired or been revoked.
func (r Reader) TokenByHash(ctx context.Context, hash string) (token api.Token, found bool, err error) {
	return first(ctx, r, scanJSON[api.Token], `SELECT data FROM token WHERE hash = $1`, hash)
}

// Token finds one by its ID.
func (r Reader) Token(ctx context.Context, id string) (token api.Token, found bool, err error) {
	return first(ctx, r, scanJSON[api.Token], `SELECT data FROM token WHERE id = $1`, id)
}

// Tokens lists those of all projects, oldest first.
func (r Reader) Tokens(ctx context.Context) ([]api.Token, error) {
	return list(ctx, r, scanJSON[api.Token], `SELECT data FROM token ORDER BY created, id`)
}

// AddToken stores a new one under the hash of its secret.
func (t *Tx) AddToken(ctx context.Context, token api.Token, hash string) error {
	t.copyDue = true
	return t.exec(ctx, `INSERT INTO token VALUES ($1, $2, $3, $4, $5)`, token.ID, hash, token.Project, token.Created.UnixMilli(), toJSON(token))
}

// UpdateToken replaces what is stored of one.
func (t *Tx) UpdateToken(ctx context.Context, token api.Token) error {
	t.copyDue = true
	return t.exec(ctx, `UPDATE token SET data = $2 WHERE id = $1`, token.ID, toJSON(token))
}

// PruneTokens drops those that expired or were revoked before a time.
func (s *Store) PruneTokens(ctx context.Context, before time.Time) error {
	tokens, err := s.Tokens(ctx)
	tokens = slices.DeleteFunc(tokens, func(token api.Token) bool {
		return !token.Expires.Before(before) && (token.Revoked.IsZero() || !token.Revoked.Before(before))
	})
	if err != nil || len(tokens) == 0 {
		return err
	}
	return s.Update(ctx, func(tx *Tx) error {
		for _, token := range tokens {
			if err := tx.exec(ctx, `DELETE FROM token WHERE id = $1`, token.ID); err != nil {
				return err
			}
		}
		return nil
	})
}
