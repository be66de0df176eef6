package engine

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/store"
)

// A keeper stores a change's answer in the change's own transaction.
type keeper func(ctx context.Context, tx *store.Tx, receipt api.Receipt) error

// once makes a change, unless the context's idempotency key has made it already. Without a key,
// change is given no keeper. Verb and request tell one change from another.
func once[Request any](ctx context.Context, e *Engine, verb string, request Request, change func(keeper) (api.Receipt, error)) (api.Receipt, error) {
	key := api.IdempotencyKey(ctx)
	if key == "" {
		return change(nil)
	}
	text, err := json.Marshal(request)
	if err != nil {
		return api.Receipt{}, api.Errorf(api.CodeInvalid, "the request is not JSON")
	}
	digest, err := e.digest(ctx, append([]byte(verb+"\n"), text...))
	if err != nil {
		return api.Receipt{}, err
	}
	earlier, found, err := e.store.Receipt(ctx, key)
	if err != nil {
		return api.Receipt{}, err
	}
	if !found {
		receipt, failure := change(func(ctx context.Context, tx *store.Tx, receipt api.Receipt) error {
			return tx.AddReceipt(ctx, key, store.Receipt{Receipt: receipt, Request: digest})
		})
		if failure == nil {
			return receipt, nil
		}
		// A duplicate that got there first can be the cause of any failure.
		if earlier, found, _ = e.store.Receipt(ctx, key); !found {
			return api.Receipt{}, failure
		}
	}
	if earlier.Request != digest {
		return api.Receipt{}, api.Errorf(api.CodeInvalid, "this idempotency key was used for another request, so nothing was changed").
			WithRemedy("Give each change a key of its own.")
	}
	return earlier.Receipt, nil
}

// digest is keyed, so that the database gives no way to test a guess at a request's secrets. With
// the home's key lost it is not: a destroy must work even then.
func (e *Engine) digest(ctx context.Context, request []byte) (string, error) {
	if err := e.store.Prepare(ctx); err != nil {
		return "", err
	}
	sum := sha256.Sum256(request)
	if err := e.store.CheckKey(ctx); api.HasCode(err, api.CodeFailed) {
		return hex.EncodeToString(sum[:]), nil
	}
	return e.store.SecretRef(ctx, sum[:])
}

// submitOnce is submit under the context's idempotency key.
func submitOnce[Request any](ctx context.Context, e *Engine, verb string, request Request, submission api.Submission, read func() ([]*change, error)) (api.Accepted, error) {
	receipt, err := once(ctx, e, verb, request, func(keep keeper) (api.Receipt, error) {
		var terms Terms
		if keep != nil {
			terms.Within = func(ctx context.Context, tx *store.Tx, accepted api.Accepted) error {
				return keep(ctx, tx, api.Receipt{Accepted: accepted})
			}
		}
		accepted, err := e.submit(ctx, submission, terms, read)
		return api.Receipt{Accepted: accepted}, err
	})
	return receipt.Accepted, err
}
