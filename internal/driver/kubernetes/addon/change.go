package addon

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/internal/driver/kubernetes/kube"
	"github.com/drover/drover/internal/model"
)

// kindPatience is how long a kind that the set itself defines gets to be served.
const kindPatience, kindInterval = 10 * time.Second, 100 * time.Millisecond

// A change is one step on one set.
type change struct {
	client  *kube.Client
	ledger  ledger
	ledgers map[string]ledger
	// heirs names, for each object that other sets declare, one of those.
	heirs map[identity]string
}

// apply lists the objects before it makes them, so that none is forgotten if it is cut short.
func (c *change) apply(ctx context.Context, objects []kube.Object, resource model.Resource) error {
	objects = slices.Clone(objects)
	slices.SortStableFunc(objects, func(a, b kube.Object) int { return cmp.Compare(rank(kube.RefOf(a)), rank(kube.RefOf(b))) })
	if err := c.enlist(ctx, objects); err != nil {
		return err
	}
	for _, object := range objects {
		ref := kube.RefOf(object)
		meta, err := c.client.Apply(ctx, managerOf(c.ledger.ID), object)
		for began := time.Now(); kube.IsNotFound(err) && defines(objects, ref) && time.Since(began) < kindPatience; {
			time.Sleep(kindInterval)
			meta, err = c.client.Apply(ctx, managerOf(c.ledger.ID), object)
		}
		if err != nil {
			return c.explain(err, "apply", ref, object)
		}
		if !meta.DeletionTimestamp.IsZero() {
			return model.NotYetf("%s of %s is being deleted, and is made again once it has gone", ref, title(c.ledger.ID))
		}
		c.ledger.Entries[c.ledger.find(ref)].Fields = fieldsOf(meta, c.ledger.ID)
	}
	if err := c.prune(ctx, func(ref kube.Ref) bool { return !holdsData(ref) }); err != nil {
		return err
	}
	c.ledger.Digest = resource.Digest
	return c.ledger.write(ctx, c.client)
}

// defines reports whether one of the objects is the definition of the kind.
func defines(objects []kube.Object, kind kube.Ref) bool {
	return slices.ContainsFunc(objects, func(object kube.Object) bool {
		ref := kube.RefOf(object)
		return ref.Kind == "CustomResourceDefinition" && strings.HasSuffix(ref.Name, "."+kind.Group())
	})
}

func (c *change) enlist(ctx context.Context, objects []kube.Object) error {
	l := &c.ledger
	l.Digest, l.Entries = "", slices.Clone(l.Entries)
	for i := range l.Entries {
		l.Entries[i].Dropped = true
	}
	for _, object := range objects {
		ref := kube.RefOf(object)
		if at := l.find(ref); at >= 0 {
			l.Entries[at].Ref, l.Entries[at].Dropped = ref, false
			continue
		}
		found, err := c.foreign(ctx, ref)
		if err != nil {
			return c.explain(err, "read", ref, object)
		}
		l.Entries = append(l.Entries, entry{Ref: ref, Found: found})
	}
	return l.write(ctx, c.client)
}

// foreign reports whether the object exists, and no set made it.
func (c *change) foreign(ctx context.Context, ref kube.Ref) (bool, error) {
	for _, other := range c.ledgers {
		if at := other.find(ref); at >= 0 {
			return other.Entries[at].Found, nil
		}
	}
	_, _, err := lookUp(ctx, c.client, ref)
	if kube.IsNotFound(err) {
		return false, nil
	}
	return true, err
}

// prune takes dropped objects off the ledger, last first. It deletes those that are the set's
// alone, or leaves them listed if it may not.
func (c *change) prune(ctx context.Context, may func(kube.Ref) bool) error {
	entries := slices.Clone(c.ledger.Entries)
	slices.SortStableFunc(entries, func(a, b entry) int { return cmp.Compare(rank(a.Ref), rank(b.Ref)) })
	var kept []entry
	for _, e := range slices.Backward(entries) {
		keep, err := c.release(ctx, e, may)
		if err != nil {
			return c.explain(err, "delete", e.Ref, nil)
		}
		if keep {
			kept = append(kept, e)
		}
	}
	slices.Reverse(kept)
	c.ledger.Entries = kept
	return nil
}

func (c *change) release(ctx context.Context, e entry, may func(kube.Ref) bool) (keep bool, err error) {
	if !e.Dropped {
		return true, nil
	}
	if e.Found {
		return false, nil
	}
	if c.heirs[identify(e.Ref)] != "" {
		return false, c.handOver(ctx, e)
	}
	path, meta, err := lookUp(ctx, c.client, e.Ref)
	switch {
	case kube.IsNotFound(err):
		return false, nil
	case err != nil:
		return true, err
	case !may(e.Ref):
		return true, nil
	}
	return false, c.client.Delete(ctx, path, meta.UID)
}

// handOver sees to it that an object that another set declares stays on some ledger until that
// set is applied, which would otherwise take it for one that it had found.
func (c *change) handOver(ctx context.Context, e entry) error {
	for id, other := range c.ledgers {
		if id != c.ledger.ID && other.find(e.Ref) >= 0 {
			return nil
		}
	}
	heir := c.ledgers[c.heirs[identify(e.Ref)]]
	heir.ID, heir.Digest, heir.Entries = c.heirs[identify(e.Ref)], "", append(heir.Entries, entry{Ref: e.Ref})
	c.ledgers[heir.ID] = heir
	return heir.write(ctx, c.client)
}

// remove deletes all of the set, and then its ledger.
func (c *change) remove(ctx context.Context) error {
	for i := range c.ledger.Entries {
		c.ledger.Entries[i].Dropped = true
	}
	if err := c.prune(ctx, func(kube.Ref) bool { return true }); err != nil {
		return err
	}
	return c.client.Delete(ctx, ledgerPath+"/"+managerOf(c.ledger.ID), "")
}
