package addon

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/driver/kubernetes/kube"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/together"
)

const (
	// unmet is the observed digest of a set that must be applied again.
	unmet = "unmet"
	// recheck is how long a set that was found whole is taken to stay so.
	recheck       = 30 * time.Second
	parallelReads = 8
)

// A Keeper observes and applies sets for one session. It is safe for concurrent use.
type Keeper struct {
	passwords driver.Passwords

	mu sync.Mutex
	// whole says, by ID, when a set was last applied or found as it was applied. Trusting that for
	// a while also keeps Drover from fighting a controller that edits what it applies.
	whole map[string]time.Time
}

// NewKeeper does no I/O. The network gives the content of add-ons.
func NewKeeper(network driver.Network) *Keeper {
	passwords, _ := network.(driver.Passwords)
	return &Keeper{passwords: passwords, whole: map[string]time.Time{}}
}

// Observe sets the digest of each set that has been applied. One of which an object was deleted,
// or a declared field changed, is due again.
func (k *Keeper) Observe(ctx context.Context, client *kube.Client, view *model.View) error {
	ledgers, err := readLedgers(ctx, client)
	if err != nil {
		return err
	}
	for id, stored := range view.State.Resources {
		l, listed := ledgers[id]
		if stored.Kind != addonKind {
			continue
		}
		if !listed || l.Digest == "" || k.drifted(ctx, client, l) {
			view.Facts.Resources[id] = unmet
			continue
		}
		view.Facts.Resources[id] = l.Digest
		if dropped := l.dropped(); dropped != "" {
			view.Facts.Values[id], view.Facts.Values[pruneID(id)], view.Facts.Resources[pruneID(id)] = l.Digest, dropped, unmet
		}
	}
	return nil
}

// drifted takes an object that cannot be read for unchanged.
func (k *Keeper) drifted(ctx context.Context, client *kube.Client, l ledger) bool {
	k.mu.Lock()
	last := k.whole[l.ID]
	k.mu.Unlock()
	if time.Since(last) < recheck {
		return false
	}
	var drifted atomic.Bool
	var reads together.ErrGroup
	reads.SetLimit(parallelReads)
	for _, e := range l.Entries {
		if e.Dropped {
			continue
		}
		reads.Go(func() error {
			_, meta, err := lookUp(ctx, client, e.Ref)
			if kube.IsNotFound(err) || err == nil && fieldsOf(meta, l.ID) != e.Fields {
				drifted.Store(true)
			}
			return err
		})
	}
	if reads.Wait() == nil && !drifted.Load() {
		k.trust(l.ID)
	}
	return drifted.Load()
}

func (k *Keeper) trust(id string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.whole[id] = time.Now()
}

func lookUp(ctx context.Context, client *kube.Client, ref kube.Ref) (path string, meta kube.Meta, err error) {
	if path, err = client.Locate(ctx, ref); err == nil {
		meta, err = client.Meta(ctx, path)
	}
	return path, meta, err
}

// Do ensures or deletes a resource that the package Handles.
func (k *Keeper) Do(ctx context.Context, client *kube.Client, view *model.View, step model.Step) error {
	ledgers, err := readLedgers(ctx, client)
	if err != nil {
		return err
	}
	id := strings.TrimPrefix(step.Resource.ID, pruneKind+"/")
	c := change{client: client, ledger: ledgers[id], ledgers: ledgers, heirs: map[identity]string{}}
	c.ledger.ID = id
	objects, err := k.gather(ctx, view, &c)
	switch {
	case err != nil:
		return err
	case step.Action == model.DeleteResource:
		return c.remove(ctx)
	case step.Resource.Kind == pruneKind:
		if err := c.prune(ctx, func(kube.Ref) bool { return true }); err != nil {
			return err
		}
		return c.ledger.write(ctx, client)
	}
	if err := c.apply(ctx, objects, step.Resource); err != nil {
		return err
	}
	k.trust(id)
	return nil
}

// gather returns the objects of the change's set, and notes those that other sets declare.
func (k *Keeper) gather(ctx context.Context, view *model.View, c *change) ([]kube.Object, error) {
	sets := map[string][]kube.Object{}
	for id, ref := range declared(view) {
		objects, err := k.read(ctx, id, ref)
		if err != nil {
			return nil, err
		}
		sets[id] = objects
	}
	for id, objects := range sets {
		for _, object := range objects {
			if id != c.ledger.ID {
				c.heirs[identify(kube.RefOf(object))] = id
			}
		}
	}
	return sets[c.ledger.ID], nil
}

func (k *Keeper) read(ctx context.Context, id, ref string) ([]kube.Object, error) {
	if k.passwords == nil {
		return nil, api.Errorf(api.CodeInternal, "there is no store to read %s from", id)
	}
	content, err := k.passwords.Password(ctx, driver.Password{Ref: ref})
	if err != nil {
		return nil, err
	}
	objects, err := Parse([]byte(content))
	if err != nil {
		return nil, api.Errorf(api.CodeInvalid, "%s cannot be read: %v", title(id), err).WithRemedy(correctIt)
	}
	return objects, nil
}
