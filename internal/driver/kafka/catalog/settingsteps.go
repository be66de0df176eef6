package catalog

import (
	"context"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

func (c Catalog) ensureSetting(ctx context.Context, view *model.View, name string) error {
	settings := liveSettings(&view.Target, c.Brokers)
	at := slices.IndexFunc(settings, func(s setting) bool { return s.id() == idOf(kindSetting, name) })
	if at < 0 {
		// It is kept for a node that is out, and no longer declared.
		return nil
	}
	s := settings[at]
	if slices.Contains(view.Target.Out, s.node()) {
		return nil
	}
	if err := c.store(ctx, s, &s.value); err != nil && (waiting(err) || !c.storeTogether(ctx, s, settings)) {
		return err
	}
	if s.broker == nil {
		err := c.clearBrokers(ctx, s.key, func(broker Broker) bool { return !declaresOwn(&view.Target, broker, s.key) })
		if err != nil {
			return err
		}
	}
	return c.confirm(ctx, view, s)
}

// confirm waits until the brokers use a setting. It fails if they store it and use another value,
// which no repetition and no restart would change.
func (c Catalog) confirm(ctx context.Context, view *model.View, s setting) error {
	survives := false
	err := c.await(ctx, func() error {
		readings, err := c.read(ctx, s)
		survives = false
		for _, r := range readings {
			if how := s.difference(&view.Target, r); how != "" {
				survives = s.stored(r).is(s.value) && (s.broker != nil || !r.configs[s.key].ofBroker().set)
				return &model.NotYet{Reason: how}
			}
		}
		return err
	})
	if survives && ctx.Err() == nil {
		return api.Errorf(api.CodeFailed, "%v", err).WithRemedy("The broker's log says why: drover logs %s NODE. "+
			"One cause is a thread pool that was set by hand to over double, or under half, its size at start.", view.Name)
	}
	return err
}

func (c Catalog) deleteSetting(ctx context.Context, view *model.View, name string, past ledger) error {
	key, node := splitSettingName(name)
	s := setting{key: key}
	if node != "" {
		at := slices.IndexFunc(c.Brokers, func(broker Broker) bool { return broker.Member.Node() == node })
		if at < 0 {
			return nil // The broker has gone, and its id is never used again.
		}
		s.broker = &c.Brokers[at]
	}
	readings, err := c.read(ctx, s)
	if err != nil {
		return err
	}
	ours := func(r reading) bool {
		present := s.stored(r)
		return present.set && (present.hidden || past.wrote(key, present.text) || steppedTowards(past, key))
	}
	if !slices.ContainsFunc(readings, ours) {
		return nil
	}
	if key == minInSync && s.broker == nil {
		// With eligible leader replicas, the cluster's value cannot be removed.
		return c.store(ctx, s, new(readings[0].configs[key].atStart().text))
	}
	if err := c.store(ctx, s, nil); err != nil && (waiting(err) || !c.removeTogether(ctx, view, s)) {
		return err
	}
	return nil
}

// steppedTowards reports whether an unfinished step may have left a thread pool part of the way.
func steppedTowards(past ledger, key string) bool {
	tried, _ := past.lookup(verbTried, key)
	_, isSize := parseSize(tried)
	return isSize && defaultThreads(key) > 0
}

// removeOverrides removes the dynamic values of a key that win over the brokers' files.
func (c Catalog) removeOverrides(ctx context.Context, view *model.View, key string) error {
	masked := func(broker Broker) bool { return slices.Contains(maskable(&view.Target, broker), key) }
	if err := c.clearBrokers(ctx, key, masked); err != nil {
		return err
	}
	return c.store(ctx, setting{key: key}, nil)
}

// clearBrokers removes the chosen brokers' own values of a key. One that is down keeps its own,
// which is seen as drift once it is back.
func (c Catalog) clearBrokers(ctx context.Context, key string, chosen func(Broker) bool) error {
	readings, err := c.read(ctx, setting{key: key})
	if err != nil {
		return err
	}
	for _, r := range readings {
		if r.configs[key].ofBroker().set && chosen(r.Broker) {
			if err := c.store(ctx, setting{key: key, broker: &r.Broker}, nil); err != nil {
				return err
			}
		}
	}
	return nil
}

// read asks the brokers that a setting is for. Without an error there is at least one answer.
func (c Catalog) read(ctx context.Context, s setting) ([]reading, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{}
	metadata, err := request.RequestWith(ctx, c.Client)
	if err != nil {
		return nil, unanswered("its brokers", err)
	}
	brokers := c.serving(metadata)
	if s.broker != nil {
		if !slices.Contains(brokers, *s.broker) {
			return nil, model.NotYetf("%s is down, and only a running broker takes a change to its own %s", s.node(), s.key)
		}
		brokers = []Broker{*s.broker}
	}
	if len(brokers) == 0 {
		return nil, model.NotYetf("no broker is serving")
	}
	return c.readBrokers(ctx, brokers, []string{s.key})
}

// store makes the dynamic value at a setting's level want, or removes it if want is nil. It never
// writes a value that is there: for min.insync.replicas that would clear the eligible leaders.
func (c Catalog) store(ctx context.Context, s setting, want *string) error {
	// Halving reaches any size from any other in this many steps.
	const mostSteps = 32
	readings, err := c.awaitStored(ctx, s, func(value) bool { return true })
	for step := 0; err == nil && step < mostSteps; step++ {
		present := s.stored(readings[0])
		if want == nil && !present.set || want != nil && present.is(*want) {
			return nil
		}
		next := s.nextValue(readings, want, step > 0)
		if err := c.alter(ctx, s.edit(map[string]*string{s.key: next})); err != nil {
			return err
		}
		readings, err = c.awaitStored(ctx, s, func(v value) bool { return next == nil && !v.set || next != nil && v.mayBe(*next) })
		if next == want {
			break
		}
	}
	return err
}

// awaitStored waits until all the brokers show one stored value, and it is as expected.
func (c Catalog) awaitStored(ctx context.Context, s setting, expected func(value) bool) (readings []reading, err error) {
	err = c.await(ctx, func() error {
		if readings, err = c.read(ctx, s); err != nil {
			return err
		}
		for _, r := range readings {
			if seen := s.stored(r); seen != s.stored(readings[0]) || !expected(seen) {
				return model.NotYetf("the change to %s has yet to reach every broker; on %s it is %s", s.key, r.Member.Node(), seen)
			}
		}
		return nil
	})
	return readings, err
}

// nextValue returns want itself, unless a thread pool must take a step on the way there.
func (s setting) nextValue(readings []reading, want *string, underWay bool) *string {
	if defaultThreads(s.key) == 0 {
		return want
	}
	// The cluster's value is in use only on brokers that have none of their own.
	at := slices.IndexFunc(readings, func(r reading) bool { return s.broker != nil || !r.configs[s.key].ofBroker().set })
	if at < 0 {
		return want
	}
	entry := readings[at].configs[s.key]
	end := entry.atStart()
	if want != nil {
		end = textValue(want)
	} else if s.broker != nil && entry.ofCluster().set {
		end = entry.ofCluster()
	}
	start := entry.inUse()
	if underWay {
		start = s.stored(readings[at]) // A broker shows a new size as stored just before it shows it in use.
	}
	from, known := parseSize(start.text)
	goal, isSize := parseSize(end.text)
	if next := stepTowards(from, goal); known && isSize && next != goal {
		return new(strconv.Itoa(next))
	}
	return want
}

// storeTogether tries a rejected setting with the others of its level, for Kafka checks some
// against each other, such as the least and the most compaction lag. It reports whether that worked.
func (c Catalog) storeTogether(ctx context.Context, s setting, all []setting) bool {
	values := map[string]*string{}
	for _, other := range all {
		if other.node() == s.node() && combines(other.key) {
			values[other.key] = &other.value
		}
	}
	return len(values) > 1 && values[s.key] != nil && c.alter(ctx, s.edit(values)) == nil
}

// removeTogether is storeTogether for the settings of one level that were dropped at once.
func (c Catalog) removeTogether(ctx context.Context, view *model.View, s setting) bool {
	values := map[string]*string{}
	for _, stored := range view.State.Resources {
		key, node := splitSettingName(nameOf(stored))
		if stored.Kind == kindSetting && stored.Digest != "" && node == s.node() && combines(key) {
			values[key] = nil
		}
	}
	for _, kept := range liveSettings(&view.Target, c.Brokers) {
		if kept.node() == s.node() {
			delete(values, kept.key)
		}
	}
	_, included := values[s.key]
	return len(values) > 1 && included && c.alter(ctx, s.edit(values)) == nil
}

// combines reports whether a key can be written with others, without a look at its present value.
func combines(key string) bool { return key != minInSync && defaultThreads(key) == 0 }

func (s setting) edit(values map[string]*string) edit {
	if s.broker == nil {
		return edit{kind: kmsg.ConfigResourceTypeBroker, owner: "the cluster", values: values}
	}
	return edit{kind: kmsg.ConfigResourceTypeBroker, name: strconv.Itoa(int(s.broker.ID)), owner: s.node(), values: values}
}
