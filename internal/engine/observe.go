package engine

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/engine/world"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/together"
)

func viewOf(record model.Record) *model.View {
	cluster := record.Cluster
	return &model.View{ID: cluster.ID, Name: cluster.Name, Target: cluster.Target, State: cluster.State}
}

// reader returns a world that can only read. The caller closes or parks it.
func (e *Engine) reader(kind driver.Driver, cluster model.Cluster) *world.World {
	if parked := e.parked.take(cluster.ID); parked != nil {
		return parked
	}
	return world.New(e.shared, kind, cluster.ID, cluster.Name, world.Owner{})
}

// observe returns a cluster's view with fresh facts. With park, its connections stay open a while.
func (e *Engine) observe(ctx context.Context, kind driver.Driver, record model.Record, park bool) (*model.View, error) {
	reader := e.reader(kind, record.Cluster)
	view := viewOf(record)
	err := together.Contain(func() (err error) {
		view.Facts, err = reader.Observe(ctx, view)
		return err
	})
	if err != nil || !park || !e.parked.put(view.ID, reader) {
		reader.Close()
	}
	return view, err
}

// parkedWorlds keeps a plan's connections for the submission that often follows at once. It keeps
// no facts, so the submission sees the cluster afresh.
type parkedWorlds struct {
	mu     sync.Mutex
	worlds map[string]parkedWorld
	closed bool
}

type parkedWorld struct {
	world *world.World
	timer *time.Timer
}

// parkedFor outlasts the checks of hosts that come between a plan's observation and its answer.
const parkedFor = 10 * time.Second

// put reports false if the world is not wanted.
func (p *parkedWorlds) put(clusterID string, w *world.World) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, taken := p.worlds[clusterID]; taken || p.closed || len(p.worlds) >= parallelClusters {
		return false
	}
	if p.worlds == nil {
		p.worlds = map[string]parkedWorld{}
	}
	p.worlds[clusterID] = parkedWorld{w, time.AfterFunc(parkedFor, func() { p.discard(clusterID) })}
	return true
}

// take returns nil if the cluster has none.
func (p *parkedWorlds) take(clusterID string) *world.World {
	p.mu.Lock()
	defer p.mu.Unlock()
	parked, ok := p.worlds[clusterID]
	if ok {
		parked.timer.Stop()
		delete(p.worlds, clusterID)
	}
	return parked.world
}

func (p *parkedWorlds) discard(clusterID string) {
	if w := p.take(clusterID); w != nil {
		w.Close()
	}
}

func (p *parkedWorlds) close() {
	p.mu.Lock()
	p.closed = true
	ids := slices.Collect(maps.Keys(p.worlds))
	p.mu.Unlock()
	together.Each(ids, parallelClusters, func(_ int, id string) error {
		p.discard(id)
		return nil
	})
}
