package cloudtest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/provider/cloud"
)

// Run checks that a cloud keeps the promises of cloud.Cloud. Each subtest starts an emulator.
func Run(t *testing.T, start Start) {
	for _, test := range []struct {
		name string
		run  func(*trial)
	}{
		{"Repeats", repeats}, {"Together", together}, {"Reshapes", reshapes}, {"DeletesNothing", deletesNothing},
		{"Sweeps", sweeps}, {"Refuses", refuses}, {"Quota", quota}, {"LostTags", lostTags},
		{"CrashInGrounds", crashInGrounds}, {"CrashInEnsure", crashInEnsure}, {"CrashInReshape", crashInReshape},
		{"CrashInDelete", crashInDelete}, {"CrashThenDestroy", crashThenDestroy}, {"LostReplies", lostReplies},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(begin(t, start)) })
	}
}

func repeats(r *trial) {
	order := r.order(1)
	var first, again cloud.Instance
	r.do(r.ensureGrounds, r.ensure(order, &first))
	r.wantShape(order, first)
	made := r.census()

	r.cloud = r.New()
	r.do(r.ensureGrounds, r.ensure(order, &again))
	r.wantShape(order, again)
	r.wantCensus(made)
	if again.ID != first.ID {
		r.t.Fatalf("the machine was %s, and is now %s", first.ID, again.ID)
	}
	r.eventually("the machine", func(ctx context.Context) (bool, error) {
		found, err := r.cloud.Find(ctx, r.account, order.Ref)
		return err == nil && found.ID == first.ID && found.Public == first.Public && found.Running, err
	})

	r.do(r.delete(order), r.delete(order))
	r.wantMachines(0)
	r.eventually("it go", func(ctx context.Context) (bool, error) {
		_, err := r.cloud.Find(ctx, r.account, order.Ref)
		return errors.Is(err, provider.ErrGone) || errors.Is(err, cloud.ErrAbsent), err
	})
	r.do(r.deleteGrounds, r.deleteGrounds)
	r.wantNothing()
}

// together also adds a zone and a rule to grounds that exist.
func together(r *trial) {
	const count = 4
	r.do(r.ensureGrounds)
	r.grounds.Zones = r.Zones[:]
	r.grounds.Rules = append(r.grounds.Rules, model.Rule{Purpose: "clients", Protocol: "tcp", Port: 2379, Sources: []string{"192.0.2.0/24"}})
	r.do(r.ensureGrounds)

	var orders [count]cloud.Order
	var made [count]cloud.Instance
	var errs [count]error
	var all sync.WaitGroup
	for i := range orders {
		orders[i] = r.order(i + 1)
		orders[i].Zone = r.Zones[i%2]
		all.Go(func() { errs[i] = r.try(r.ensure(orders[i], &made[i])) })
	}
	all.Wait()
	r.must(errors.Join(errs[:]...))
	r.wantMachines(count)
	addresses := map[string]bool{}
	for i := range orders {
		r.wantShape(orders[i], made[i])
		addresses[made[i].Private] = true
	}
	if len(addresses) != count {
		r.t.Fatalf("machines share private addresses: %+v", made)
	}
	for i, order := range orders {
		r.do(r.delete(order))
		r.wantMachines(count - i - 1)
	}
	r.do(r.deleteGrounds)
	r.wantNothing()
}

// larger returns the order with all that the cloud can change in place.
func (r *trial) larger(order cloud.Order) cloud.Order {
	can := r.cloud.Abilities(r.Config)
	if can.Resize {
		order.Shape.Type = r.Types[1]
	}
	if can.GrowDisks {
		order.Shape.Disks = map[string]model.Disk{"data": {GiB: 20}}
	}
	return order
}

func reshapes(r *trial) {
	order := r.order(1)
	var first, now cloud.Instance
	r.do(r.ensureGrounds, r.ensure(order, &first))
	order = r.larger(order)
	for _, off := range []bool{false, r.cloud.Abilities(r.Config).Power, false} {
		order.Shape.Off = off
		for range 2 {
			r.do(r.reshape(order, &now))
			r.wantShape(order, now)
		}
	}
	if now.ID != first.ID || now.Private != first.Private {
		r.t.Fatalf("the machine was %+v, and is now %+v", first, now)
	}
	// An undo asks for the first shape again, and a disk that has grown stays as it is.
	r.do(r.reshape(r.order(1), &now))
	order.Shape.Type = r.Types[0]
	r.wantShape(order, now)
	order.Shape.Off = r.cloud.Abilities(r.Config).Power
	r.do(r.reshape(order, &now), r.delete(order), r.deleteGrounds)
	r.wantNothing()
}

func deletesNothing(r *trial) {
	r.do(r.delete(r.order(1)), r.deleteGrounds)
	r.wantNothing()
}

func (r *trial) inventory(account cloud.Account) (items []api.CloudItem) {
	r.t.Helper()
	r.do(func(ctx context.Context) (err error) {
		items, err = r.cloud.Inventory(ctx, account)
		return err
	})
	return items
}

// sweeps leaves alone a second installation in the same account.
func sweeps(r *trial) {
	ours := r.account
	r.account.Installation = "9f8e7d6c5b4a3f2e"
	r.do(r.ensureGrounds, r.ensure(r.order(1), new(cloud.Instance)))
	theirs := r.census()

	r.account = ours
	r.nextCluster()
	order := r.order(2)
	r.do(r.ensureGrounds, r.ensure(order, new(cloud.Instance)))
	var items []api.CloudItem
	r.eventually("all in the inventory", func(context.Context) (bool, error) {
		items = r.inventory(ours)
		counts := maps.Clone(theirs)
		for _, item := range items {
			counts[item.Kind]++
		}
		return maps.Equal(counts, r.census()), fmt.Errorf("it has %+v, of %v less %v", items, r.census(), theirs)
	})
	kinds := []string{api.ItemMachine, api.ItemVolume, api.ItemFirewall, api.ItemNetwork, api.ItemKey}
	slices.SortFunc(items, func(a, b api.CloudItem) int { return slices.Index(kinds, a.Kind) - slices.Index(kinds, b.Kind) })
	for _, item := range items {
		ofMachine := item.Kind == api.ItemMachine || item.Kind == api.ItemVolume
		if item.ClusterID != order.ClusterID || ofMachine && item.MachineID != order.ID || !ofMachine && item.Grounds != order.Grounds {
			r.t.Fatalf("%+v is not tagged for %+v", item, order.Ref)
		}
		sweep := func(ctx context.Context) error { return r.cloud.Sweep(ctx, ours, item) }
		r.do(sweep, sweep)
	}
	r.wantCensus(theirs)
	r.wantMachines(1)
}

// wantRefusal wants an error for a person, which names the cloud and the word and holds no secret.
func (r *trial) wantRefusal(do call, word string) {
	r.t.Helper()
	err := r.try(do)
	typed, is := errors.AsType[*api.Error](err)
	if !is || typed.Code == api.CodeUnavailable || typed.Code == api.CodeInternal {
		r.t.Fatalf("got %v, want a refusal", err)
	}
	text := err.Error() + typed.Log
	if !strings.Contains(strings.ToLower(text), r.Config.Kind) || !strings.Contains(text, word) || strings.Contains(text, "private-main") {
		r.t.Fatalf("%q should name %s and %q, and show no user data", text, r.Config.Kind, word)
	}
	for _, config := range []api.Provider{r.Config, r.Refused} {
		for name, secret := range config.Secrets() {
			if strings.Contains(text, string(secret.Value)) {
				r.t.Fatalf("%q shows the %s", text, name)
			}
		}
	}
}

func refuses(r *trial) {
	good := r.order(1)
	check := func(order cloud.Order) call {
		return func(ctx context.Context) error {
			platform, err := r.cloud.Check(ctx, r.account, order.Zone, order.Shape)
			if err == nil && !strings.HasPrefix(platform, "linux/") {
				return fmt.Errorf("the platform is %q", platform)
			}
			return err
		}
	}
	badType, badImage, badZone := good, good, good
	badType.Shape.Type, badImage.Shape.Image, badZone.Zone = "no-such-type", "no-such-image", "no-such-zone"
	r.wantRefusal(check(badType), "no-such-type")
	r.wantRefusal(check(badImage), "no-such-image")
	r.wantRefusal(check(badZone), "no-such-zone")
	r.do(check(good))
	r.account.Config = r.Refused
	r.wantRefusal(check(good), "")
	r.wantRefusal(r.ensure(good, new(cloud.Instance)), "")
	r.wantRefusal(r.delete(good), "")
	r.wantNothing()

	r.account.Config = r.Config
	var made cloud.Instance
	r.do(r.ensureGrounds)
	r.wantRefusal(r.ensure(badType, &made), "no-such-type")
	r.do(r.ensure(good, &made))
	r.wantShape(good, made)
	r.wantMachines(1)
}

func quota(r *trial) {
	var made cloud.Instance
	r.Limit(1)
	r.do(r.ensureGrounds, r.ensure(r.order(1), &made))
	r.wantRefusal(r.ensure(r.order(2), &made), "")
	r.wantRefusal(r.ensure(r.order(3), &made), "")
	r.Limit(0)
	r.do(r.delete(r.order(3)), r.ensure(r.order(2), &made))
	r.wantShape(r.order(2), made)
	r.wantMachines(2)
}

// lostTags asks for a machine under another ID than its tags have, as if someone had changed those.
func lostTags(r *trial) {
	if r.Config.Kind == api.ExecProvider {
		r.t.Skip("a program is asked only for its list")
	}
	var made cloud.Instance
	order, renamed := r.order(1), r.order(2)
	r.do(r.ensureGrounds, r.ensure(order, &made))
	order.CloudID, renamed.CloudID = made.ID, made.ID
	find := func(ctx context.Context) error {
		_, err := r.cloud.Find(ctx, r.account, renamed.Ref)
		return err
	}
	for _, each := range []call{find, r.reshape(renamed, new(cloud.Instance)), r.delete(renamed)} {
		r.wantRefusal(each, cloud.TagMachine+"="+renamed.ID)
	}
	r.wantShape(order, made)
	r.do(r.delete(order), r.delete(order), r.delete(renamed), r.deleteGrounds)
	r.wantNothing()
}
