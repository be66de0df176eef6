package sim

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/drover/drover/internal/model"
)

const minInSync = 2

// brokers is the data plane of the stream kind.
type brokers struct {
	registered map[model.MemberID]bool
	partitions []*partition
	resources  map[string]string
}

type partition struct {
	topic    string
	replicas []model.MemberID
	// synced is when each replica is, or will be, in sync. One that is down has no entry.
	synced map[model.MemberID]time.Time
	// from is a replica that goes once the one added in its place is in sync.
	from model.MemberID
}

func newBrokers() brokers {
	return brokers{registered: map[model.MemberID]bool{}, resources: map[string]string{}}
}

func (p *partition) need() int {
	if p.from != "" {
		return min(minInSync, len(p.replicas)-1)
	}
	return min(minInSync, len(p.replicas))
}

func (w *world) inSync(p *partition, id model.MemberID) bool {
	at, syncing := p.synced[id]
	return syncing && !w.now.Before(at) && w.alive(id)
}

// replicate registers brokers, lets replicas catch up slowly, and ends moves.
func (w *world) replicate() {
	for _, p := range w.processes() {
		if p.is(broker) && w.serves(p) {
			w.registered[p.id] = true
		}
	}
	for _, p := range w.partitions {
		for _, id := range p.replicas {
			if _, syncing := p.synced[id]; !w.alive(id) {
				delete(p.synced, id)
			} else if !syncing {
				p.synced[id] = w.soon(6 * time.Second)
			}
		}
		arrived := !slices.ContainsFunc(p.replicas, func(id model.MemberID) bool { return id != p.from && !w.inSync(p, id) })
		if p.from != "" && arrived {
			p.replicas = slices.DeleteFunc(p.replicas, func(id model.MemberID) bool { return id == p.from })
			p.from = ""
		}
	}
}

func (w *world) holds(id model.MemberID) bool {
	return slices.ContainsFunc(w.partitions, func(p *partition) bool { return slices.Contains(p.replicas, id) })
}

// staying returns the target's serving brokers.
func (w *world) staying(view *model.View) []model.MemberID {
	var ids []model.MemberID
	for _, node := range view.Target.Nodes {
		if p := w.process(model.NewMemberID(node.Name, "server")); p != nil && p.is(broker) && w.serves(p) {
			ids = append(ids, p.id)
		}
	}
	return ids
}

// evacuate moves each of a broker's replicas to one that stays.
func (w *world) evacuate(view *model.View, id model.MemberID) error {
	staying := w.staying(view)
	for _, p := range w.partitions {
		if !slices.Contains(p.replicas, id) {
			continue
		}
		// A move to a broker that is itself leaving or lost is given up.
		if last := len(p.replicas) - 1; p.from != "" && !slices.Contains(staying, p.replicas[last]) {
			delete(p.synced, p.replicas[last])
			p.replicas, p.from = p.replicas[:last], ""
		}
		free := slices.DeleteFunc(slices.Clone(staying), func(other model.MemberID) bool { return slices.Contains(p.replicas, other) })
		if !slices.Contains(p.replicas, id) || len(free) == 0 || p.from != "" && w.alive(id) {
			continue
		}
		to := free[w.random.IntN(len(free))]
		if w.alive(id) {
			p.replicas, p.from = append(p.replicas, to), id
		} else if slices.ContainsFunc(p.replicas, func(other model.MemberID) bool { return w.inSync(p, other) }) {
			p.replicas[slices.Index(p.replicas, id)] = to
			if p.from == id {
				p.from = to
			}
		}
	}
	if w.holds(id) {
		return model.NotYetf("replicas are moving off %s", id.Node())
	}
	return nil
}

// ensureResource makes a topic with one partition for each broker, its replicas in different zones.
func (w *world) ensureResource(view *model.View, resource model.Resource) error {
	_, name, _ := strings.Cut(resource.ID, "/")
	_, exists := w.resources["topic/"+name]
	if resource.Kind == "acl" && !exists {
		w.violate("%s was ensured before its topic", resource.ID)
	}
	if resource.Kind == "topic" && !exists {
		replicas, _ := strconv.Atoi(resource.Digest)
		staying := w.staying(view)
		if len(staying) < replicas {
			return model.NotYetf("too few brokers serve")
		}
		for first := range staying {
			p := &partition{topic: name, synced: map[model.MemberID]time.Time{}}
			for i := range replicas {
				id := staying[(first+i)%len(staying)]
				p.replicas, p.synced[id] = append(p.replicas, id), w.now
			}
			w.partitions = append(w.partitions, p)
		}
	}
	w.resources[resource.ID] = resource.Digest
	return nil
}

func (w *world) deleteResource(resource model.Resource) {
	_, name, _ := strings.Cut(resource.ID, "/")
	if resource.Kind == "topic" {
		if _, used := w.resources["acl/"+name]; used {
			w.violate("%s was deleted before its acl", resource.ID)
		}
		w.partitions = slices.DeleteFunc(w.partitions, func(p *partition) bool { return p.topic == name })
	}
	delete(w.resources, resource.ID)
}

// guards gives one for each distinct in-sync set of a topic.
func (w *world) guards() []model.Guard {
	distinct := map[string]model.Guard{}
	for _, p := range w.partitions {
		guard := model.Guard{Name: "topic " + p.topic, Members: slices.Sorted(slices.Values(p.replicas)), Need: p.need()}
		guard.Behind = slices.DeleteFunc(slices.Clone(guard.Members), func(id model.MemberID) bool { return w.inSync(p, id) })
		distinct[fmt.Sprint(guard)] = guard
	}
	var guards []model.Guard
	for _, key := range slices.Sorted(maps.Keys(distinct)) {
		guards = append(guards, distinct[key])
	}
	return guards
}
