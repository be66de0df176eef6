package hetzner

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/drover/drover/api"
)

const (
	pageSize = 50
	// actionsAtOnce is the most that Hetzner answers about in one request. It leaves out the rest.
	actionsAtOnce = 25
	// actionLimit is how long one call waits. Repeating the call then goes by the resource's state.
	actionLimit = 10 * time.Minute
)

// A watch holds the actions that a project's calls wait for. Whichever call is due first asks
// about all of them, so that many machines cost few more requests than one.
type watch struct {
	mutex   sync.Mutex
	actions map[int64]*hcloud.Action
	// news is closed when a round of asking ends, and asking is set during one.
	news   chan struct{}
	asking bool
}

// await returns once all the actions have succeeded, or one has failed.
func (p *project) await(ctx context.Context, doing string, actions ...*hcloud.Action) error {
	ids := p.watch.add(actions)
	defer p.watch.drop(ids)
	for began := time.Now(); ; {
		done, news, err := p.watch.state(ids)
		switch {
		case err != nil:
			return &failure{doing: doing, cause: err}
		case done:
			return nil
		case time.Since(began) > actionLimit:
			return api.Errorf(api.CodeUnavailable, "the action to %s is still running", doing)
		}
		select {
		case <-ctx.Done():
			return &failure{doing: doing, cause: ctx.Err()}
		case <-news:
		case <-time.After(p.pause(time.Since(began))):
			if err := p.ask(ctx, news); err != nil {
				return err
			}
		}
	}
}

// pause is short at first, for the many actions that end at once. It is then a tick for every
// two requests that a round takes, and longer for an action that has been slow.
func (p *project) pause(age time.Duration) time.Duration {
	const slow, longest = 20, 5
	pause := min(max(age/2, p.tick/4), max(p.tick, age/slow), longest*p.tick)
	return pause * time.Duration(1+(len(p.watch.running())-1)/(2*actionsAtOnce))
}

// ask makes the round that news stands for, unless another call has begun it.
func (p *project) ask(ctx context.Context, news <-chan struct{}) error {
	if !p.watch.begin(news) {
		return nil
	}
	defer p.watch.end()
	for ids := range slices.Chunk(p.watch.running(), actionsAtOnce) {
		listed, err := call(ctx, p, "follow actions", func() ([]*hcloud.Action, error) {
			return p.client.Action.AllWithOpts(ctx, hcloud.ActionListOpts{ID: ids})
		})
		if kind := classify(err); err != nil && kind != missing && kind != badInput && kind != refused {
			return err
		}
		for _, id := range ids {
			if err := p.follow(ctx, id, listed); err != nil {
				return err
			}
		}
	}
	return nil
}

// follow asks singly for an action that the list lacks. One that is not there either counts as
// over: each caller goes on to look at the resource itself.
func (p *project) follow(ctx context.Context, id int64, listed []*hcloud.Action) error {
	if at := slices.IndexFunc(listed, func(action *hcloud.Action) bool { return action.ID == id }); at >= 0 {
		p.watch.update(id, listed[at])
		return nil
	}
	action, err := call(ctx, p, "follow an action", func() (*hcloud.Action, error) { return plain(p.client.Action.GetByID(ctx, id)) })
	if err := unlessMissing(err); err != nil {
		return err
	}
	if action == nil {
		action = &hcloud.Action{ID: id}
	}
	p.watch.update(id, action)
	return nil
}

func (w *watch) add(actions []*hcloud.Action) (ids []int64) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.actions == nil {
		w.actions, w.news = map[int64]*hcloud.Action{}, make(chan struct{})
	}
	for _, action := range actions {
		if action != nil {
			w.actions[action.ID], ids = action, append(ids, action.ID)
		}
	}
	return ids
}

func (w *watch) drop(ids []int64) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for _, id := range ids {
		delete(w.actions, id)
	}
}

func (w *watch) update(id int64, action *hcloud.Action) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.actions[id] != nil {
		w.actions[id] = action
	}
}

func (w *watch) state(ids []int64) (done bool, news <-chan struct{}, err error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	done = true
	for _, id := range ids {
		if action := w.actions[id]; action != nil {
			if err := action.Error(); err != nil {
				return true, nil, err
			}
			done = done && action.Status != hcloud.ActionStatusRunning
		}
	}
	return done, w.news, nil
}

func (w *watch) running() []int64 {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(w.actions)), func(id int64) bool { return w.actions[id].Status != hcloud.ActionStatusRunning })
}

func (w *watch) begin(news <-chan struct{}) bool {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.asking || w.news != news {
		return false
	}
	w.asking = true
	return true
}

func (w *watch) end() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	close(w.news)
	w.asking, w.news = false, make(chan struct{})
}
