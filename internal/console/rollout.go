package console

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/drover/drover/api"
)

// A rollout's page is as large for any fleet: so many waves have a grid, each of so many cells.
const (
	mostGrids    = 6
	mostCells    = 160
	mostNamed    = 30
	mostWaves    = 40
	mostRunning  = 10
	mostFailures = 20
)

type rolloutView struct {
	api.Rollout
	Progress bar
	Grids    []grid
	Running  []cell
	// Awaited is the wave that waits for approval now, if any.
	Awaited int
	// MoreWaves and MoreCauses count those that are left out.
	MoreWaves, MoreCauses int
	// Sought is a cluster that was asked for, and Found its target.
	Sought string
	Found  []cell
}

// A grid is a wave with some of its targets.
type grid struct {
	api.Wave
	Progress bar
	Cells    []cell
	// First and Last number the cells within the wave. Earlier and Later, unless negative, skip to other ones.
	First, Last, Earlier, Later int
	Named                       bool
}

type cell struct {
	api.RolloutTarget
	Path string
}

// Note says what it waits for, or why it failed.
func (c cell) Note() string {
	const longest = 160
	note := c.Reason
	if c.Error != nil {
		note = c.Error.Message
	}
	if runes := []rune(note); len(runes) > longest {
		return string(runes[:longest]) + "…"
	}
	return note
}

func progressOf(t api.Tally) bar {
	return newBar(share{"succeeded", t.Succeeded}, share{"skipped", t.Skipped}, share{"failed", t.Failed}, share{"canceled", t.Canceled},
		share{"running", t.Running}, share{"waiting", t.Waiting}, share{"pending", t.Pending})
}

func outline(rollout api.Rollout) rolloutView {
	view := rolloutView{Rollout: rollout, Progress: progressOf(rollout.Counts)}
	if at := slices.IndexFunc(rollout.Waves, func(w api.Wave) bool { return w.Approval && !w.Approved }); at >= 0 && rollout.WaitsFor == api.ObstacleApproval {
		view.Awaited = rollout.Waves[at].Number
	}
	return view
}

func (v *visit) rollouts() (page, error) {
	const listed = 200
	all, err := v.client.Rollouts(v.ctx)
	var views []rolloutView
	for i, rollout := range all {
		if i < listed || !rollout.State.Ended() {
			views = append(views, outline(rollout))
		}
	}
	return page{view: "rollouts", Title: "Rollouts", Section: "rollouts", Data: views, Live: true}, err
}

func (v *visit) rollout() (page, error) {
	rollout, err := v.client.Rollout(v.ctx, v.r.PathValue("rollout"))
	if err != nil {
		return page{}, err
	}
	view := outline(rollout)
	view.MoreCauses = max(len(view.Failures)-mostFailures, 0)
	view.Failures = view.Failures[:len(view.Failures)-view.MoreCauses]
	if view.Sought = v.field("cluster"); view.Sought != "" {
		view.Found, _ = v.cells(rollout.Name, api.TargetQuery{Cluster: view.Sought}) // The page says that there is none.
	}
	if rollout.Counts.Running > 0 {
		if view.Running, err = v.cells(rollout.Name, api.TargetQuery{State: api.RolloutRunning, Limit: mostRunning}); err != nil {
			return page{}, err
		}
	}
	err = v.drawWaves(&view)
	return page{view: "rollout", Title: rollout.Name, Section: "rollouts", Data: view, Live: true}, err
}

func (v *visit) cells(rollout string, query api.TargetQuery) ([]cell, error) {
	targets, err := v.client.RolloutTargets(v.ctx, rollout, query)
	cells := make([]cell, len(targets))
	for i, target := range targets {
		path := "/clusters/" + target.Cluster
		if target.Operation != "" {
			path = "/operations/" + target.Operation
		}
		cells[i] = cell{target, v.projectPath(target.Project) + path}
	}
	return cells, err
}

// drawWaves gives grids to those around the wave that was asked for, or else the one at work.
func (v *visit) drawWaves(view *rolloutView) error {
	asked, _ := strconv.Atoi(v.field("wave"))
	focus := cmp.Or(asked, slices.IndexFunc(view.Waves, func(w api.Wave) bool { return w.Counts.Left() > 0 })+1, len(view.Waves))
	around := func(most int) int { return max(min(focus-most/2, len(view.Waves)-most+1), 1) }
	before := 0
	for _, wave := range view.Waves {
		g, total := grid{Wave: wave, Progress: progressOf(wave.Counts), Earlier: -1, Later: -1}, wave.Counts.Total()
		// The cells follow the work through a wave, a quarter of them at a time.
		skipped := (total - wave.Counts.Left() - mostCells/2) / (mostCells / 4) * (mostCells / 4)
		if from, err := strconv.Atoi(v.field("from")); err == nil && wave.Number == asked {
			skipped = from
		}
		if first := around(mostGrids); wave.Number >= first && wave.Number < first+mostGrids && total > 0 {
			if err := v.fillGrid(&g, view.Name, before, max(min(skipped, total-mostCells), 0)); err != nil {
				return err
			}
		}
		if first := around(mostWaves); wave.Number >= first && wave.Number < first+mostWaves {
			view.Grids = append(view.Grids, g)
		}
		before += total
	}
	view.MoreWaves = len(view.Waves) - len(view.Grids)
	return nil
}

func (v *visit) fillGrid(g *grid, rollout string, before, skipped int) (err error) {
	total := g.Counts.Total()
	g.Cells, err = v.cells(rollout, api.TargetQuery{After: before + skipped, Limit: min(total, mostCells)})
	g.First, g.Last, g.Named = skipped+1, skipped+len(g.Cells), total <= mostNamed
	if skipped > 0 {
		g.Earlier = max(skipped-mostCells, 0)
	}
	if g.Last < total {
		g.Later = g.Last
	}
	return err
}

func (v *visit) steer() (page, error) {
	verb := api.RolloutVerb(v.r.PathValue("verb"))
	if !slices.Contains([]api.RolloutVerb{api.RolloutApprove, api.RolloutPause, api.RolloutResume, api.RolloutCancel, api.RolloutRetry}, verb) {
		return page{}, api.Errorf(api.CodeNotFound, "there is no page at this address")
	}
	name := v.r.PathValue("rollout")
	present, err := v.client.Rollout(v.ctx, name)
	if err != nil {
		return page{}, err
	}
	// A name can be used again. Those who may not steer are left for the API to refuse.
	if present.ID != v.field("id") && v.may(api.RoleOperator) {
		return page{}, api.Errorf(api.CodeStale, "nothing was done, since the page showed an earlier rollout named %s", name).
			WithRemedy("Go back, and read the present one.")
	}
	// With its number, a second press cannot approve the next wave.
	wave, _ := strconv.Atoi(v.field("wave"))
	rollout, err := v.client.SteerRollout(v.ctx, name, verb, api.Steering{Wave: wave, Clusters: v.r.PostForm["cluster"]})
	return page{redirect: v.path("rollouts", rollout.Name)}, err
}
