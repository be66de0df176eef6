package course

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// Reverse returns the targets and waves that undo a rollout: those whose spec it changed, last first.
func Reverse(r *model.Rollout, targets []model.RolloutTarget) (undo []model.RolloutTarget, waves []model.Wave) {
	changed := slices.DeleteFunc(slices.Clone(targets), func(target model.RolloutTarget) bool { return target.To == 0 })
	slices.SortFunc(changed, func(a, b model.RolloutTarget) int {
		return cmp.Or(cmp.Compare(b.Wave, a.Wave), b.Started.Compare(a.Started), cmp.Compare(b.Position, a.Position))
	})
	for i, target := range changed {
		if i == 0 || target.Wave != changed[i-1].Wave {
			waves = append(waves, model.Wave{Parallel: r.Waves[target.Wave-1].Parallel})
		}
		waves[len(waves)-1].Counts.Pending++
		undo = append(undo, model.RolloutTarget{
			RolloutTarget: api.RolloutTarget{
				Cluster: target.Cluster, Project: target.Project, Wave: len(waves), Position: i + 1,
				State: api.RolloutPending, Operation: target.Operation,
			},
			ClusterID: target.ClusterID, From: target.From, To: target.To,
		})
	}
	return undo, waves
}

// Undoing returns the merge patch that takes back what changed between two specs, but for the
// fields that have changed again since. It is empty if nothing is left to take back.
func Undoing(before, after, live api.Spec) string {
	return string(takeBack(asJSON(before), asJSON(after), asJSON(live), 0, false))
}

// takeBack repeats the unchanged fields of an object that nobody else has touched, since a source
// or a secret is only ever replaced whole.
func takeBack(before, after, live json.RawMessage, depth int, repeat bool) json.RawMessage {
	var was, became, is map[string]json.RawMessage
	untouched := bytes.Equal(live, after)
	switch {
	case bytes.Equal(before, after) && repeat:
		return before
	case bytes.Equal(before, after):
		return nil
	case untouched && before == nil:
		return json.RawMessage("null")
	case untouched && (json.Unmarshal(before, &was) != nil || json.Unmarshal(after, &became) != nil):
		return before
	}
	_, _, _ = json.Unmarshal(before, &was), json.Unmarshal(after, &became), json.Unmarshal(live, &is) // What is no object has no fields.
	patch := map[string]json.RawMessage{}
	for _, side := range []map[string]json.RawMessage{was, became} {
		for key := range side {
			if part := takeBack(was[key], became[key], is[key], depth+1, untouched && depth > 0); part != nil {
				patch[key] = part
			}
		}
	}
	if len(patch) == 0 {
		return nil
	}
	return asJSON(patch)
}

func asJSON[T any](value T) json.RawMessage {
	data, _ := json.Marshal(value) // Specs are plain data.
	return data
}
