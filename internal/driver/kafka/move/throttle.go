package move

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/drover/drover/internal/driver/kafka/balance"
)

// Every rate and every PARTITION:BROKER entry that we write starts with a needless zero. Kafka reads
// the same number, and we can tell ours from the user's with no record of our own.
//
// Entries for brokers that cannot exist throttle nothing, and serve as marks.
const (
	// movingMark says that the partition's move is ours.
	movingMark = math.MaxInt32
	// settledMark, plus a broker's id, says that its replica has moved once to even out bytes.
	// It does not do so again, so that a run ends however the sizes change.
	settledMark = 2_000_000_000
	// mostSettled keeps a list within the 32 KiB of a setting. A topic with so many is all settled.
	mostSettled = 600
)

func isOurs(number string) bool { return len(number) > 1 && number[0] == '0' && number[1] != ':' }

func entry(partition, broker int32) string { return fmt.Sprintf("0%d:%d", partition, broker) }

func parseEntry(text string) (partition, broker int32, ours bool) {
	left, right, _ := strings.Cut(text, ":")
	p, badPartition := strconv.ParseInt(left, 10, 32)
	b, badBroker := strconv.ParseInt(right, 10, 32)
	return int32(p), int32(b), isOurs(left) && badPartition == nil && badBroker == nil
}

func isSettledMark(broker int32) bool { return broker >= settledMark && broker != movingMark }

// throttleLists are a topic's lists of throttled replicas, by key, where they are set.
type throttleLists struct {
	entries map[string][]string
	settled int
}

// open reports whether a list takes entries: one that throttles everything does not.
func (l throttleLists) open(key string) bool { return !slices.Contains(l.entries[key], "*") }

// markKey is the list that holds the marks, if any can.
func (l throttleLists) markKey() (string, bool) {
	if l.open(followerList) {
		return followerList, true
	}
	return leaderList, l.open(leaderList)
}

// allSettled reports whether the topic has no room to mark more replicas as settled.
func (l throttleLists) allSettled() bool {
	_, markable := l.markKey()
	return !markable || l.settled >= mostSettled
}

func (s *survey) readMarks(ctx context.Context) error {
	var topics []string
	for _, p := range s.partitions {
		if len(topics) == 0 || topics[len(topics)-1] != p.topic {
			topics = append(topics, p.topic)
		}
	}
	described, err := s.describe(ctx, s.witness, kmsg.ConfigResourceTypeTopic, topics, listKeys())
	if err != nil {
		return err
	}
	s.lists = map[string]throttleLists{}
	for topic, settings := range described {
		if len(settings) > 0 {
			s.lists[topic] = s.noteMarks(topic, settings)
		}
	}
	// Where the user's lists leave no room for a mark, a move is taken for ours while our rates are set.
	throttled := s.throttled()
	for _, p := range s.where((*partition).moving) {
		if _, markable := s.lists[p.topic].markKey(); !markable {
			p.marked = throttled
		}
	}
	return nil
}

func (s *survey) noteMarks(topic string, settings map[string]string) throttleLists {
	lists := throttleLists{entries: map[string][]string{}}
	for name, value := range settings {
		lists.entries[name] = strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == ' ' })
		for _, text := range lists.entries[name] {
			number, broker, ours := parseEntry(text)
			switch p := s.byKey[key{topic, number}]; {
			case !ours || p == nil:
			case isSettledMark(broker):
				p.settled = append(p.settled, broker-settledMark)
				lists.settled++
			default:
				p.marked = true
			}
		}
	}
	return lists
}

func (b *broker) throttled() bool {
	return slices.ContainsFunc(rateKeys(), func(key string) bool { return isOurs(b.settings[key]) })
}

func (s *survey) throttled() bool { return slices.ContainsFunc(s.brokers, (*broker).throttled) }

// busy reports whether a move of ours is under way. A move between volumes shows before its mark
// may have reached the witness, so any counts while our rates are set.
func (s *survey) busy() bool {
	throttled := s.throttled()
	return slices.ContainsFunc(s.partitions, func(p *partition) bool { return p.ours() || throttled && len(p.futures) > 0 })
}

// rateInForce is the rate that our moves run at, which lags a new Want until the next Advance.
func (s *survey) rateInForce() int64 {
	for _, b := range s.brokers {
		if rate, err := strconv.ParseInt(b.settings[followerRate], 10, 64); err == nil && rate > 0 && isOurs(b.settings[followerRate]) {
			return rate
		}
	}
	return s.want.Throttle
}

// throttle sets the rates, takes the moves that have ended off the lists, and adds a wave's.
// Lists are changed by entry, so a witness that lags cannot make us drop one.
func (s *survey) throttle(ctx context.Context, wave []balance.Move) error {
	rate := fmt.Sprint("0", s.want.Throttle)
	for _, b := range s.brokers {
		var edits []edit
		for _, key := range rateKeys() {
			if have := b.settings[key]; b.answers && have != rate && (have == "" || isOurs(have)) {
				edits = append(edits, set(key, rate))
			}
		}
		if err := s.alterBroker(ctx, b, edits...); err != nil {
			return err
		}
	}
	if err := s.editLists(ctx, kmsg.IncrementalAlterConfigOpSubtract, s.endedEntries()); err != nil {
		return err
	}
	return s.editLists(ctx, kmsg.IncrementalAlterConfigOpAppend, s.waveEntries(wave))
}

// listEntries is by topic and key.
type listEntries map[string]map[string][]string

func (e listEntries) add(topic, key, text string) {
	if e[topic] == nil {
		e[topic] = map[string][]string{}
	}
	e[topic][key] = append(e[topic][key], text)
}

func (s *survey) endedEntries() listEntries {
	ended := listEntries{}
	for topic, lists := range s.lists {
		for name, entries := range lists.entries {
			for _, text := range entries {
				number, broker, ours := parseEntry(text)
				if p := s.byKey[key{topic, number}]; ours && !isSettledMark(broker) && p != nil && p.ended() {
					ended.add(topic, name, text)
				}
			}
		}
	}
	return ended
}

func (s *survey) waveEntries(wave []balance.Move) listEntries {
	added := listEntries{}
	for _, move := range wave {
		p := s.partitions[move.Partition]
		lists := s.lists[p.topic]
		add := func(key string, brokers ...int32) {
			for _, broker := range brokers {
				if lists.open(key) {
					added.add(p.topic, key, entry(p.number, broker))
				}
			}
		}
		if newcomers := without(brokersOf(move.To), p.replicas); len(newcomers) > 0 {
			add(leaderList, p.replicas...)
			add(followerList, newcomers...)
		}
		marks, _ := lists.markKey()
		add(marks, movingMark)
		for _, r := range arrivals(move) {
			if move.Purpose != balance.ForReplicas {
				add(marks, settledMark+r.Broker)
			}
		}
	}
	return added
}

func (s *survey) editLists(ctx context.Context, op kmsg.IncrementalAlterConfigOp, entries listEntries) error {
	return s.alterTopics(ctx, entries, func(_, key string, texts []string) edit {
		return edit{Name: key, Op: op, Value: new(strings.Join(texts, ","))}
	})
}

func (s *survey) alterTopics(ctx context.Context, entries listEntries, change func(topic, key string, texts []string) edit) error {
	var alterations []alteration
	for _, topic := range slices.Sorted(maps.Keys(entries)) {
		a := alteration{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic}
		for _, key := range slices.Sorted(maps.Keys(entries[topic])) {
			a.Configs = append(a.Configs, change(topic, key, entries[topic][key]))
		}
		alterations = append(alterations, a)
	}
	// The controller takes a bounded number of changes at once.
	for batch := range slices.Chunk(alterations, mostPerRequest) {
		if err := s.alter(ctx, s.witness, batch); err != nil {
			return err
		}
	}
	return nil
}

// unthrottle removes our entries and then our rates, which until then show that some may be left.
func (s *survey) unthrottle(ctx context.Context) error {
	ours, throttled := listEntries{}, s.throttled()
	for topic, lists := range s.lists {
		for key, entries := range lists.entries {
			if len(entries) == 0 && throttled { // Taking out the last entry leaves an empty setting.
				ours.add(topic, key, "")
			}
			for _, text := range entries {
				if isOurs(text) {
					ours.add(topic, key, text)
				}
			}
		}
	}
	err := s.alterTopics(ctx, ours, func(topic, key string, texts []string) edit {
		if len(texts) >= len(s.lists[topic].entries[key]) {
			return unset(key)
		}
		return edit{Name: key, Op: kmsg.IncrementalAlterConfigOpSubtract, Value: new(strings.Join(texts, ","))}
	})
	if err != nil {
		return err
	}
	for _, b := range s.brokers {
		var edits []edit
		for _, key := range rateKeys() {
			if isOurs(b.settings[key]) {
				edits = append(edits, unset(key))
			}
		}
		if err := s.alterBroker(ctx, b, edits...); err != nil {
			return err
		}
	}
	return nil
}
