package farm

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
)

// Plant makes the running machines of a copy of a cluster that is at rest, and returns its record
// for the caller to store. That is far quicker than an operation for each cluster of a fleet.
func (f *Farm) Plant(ctx context.Context, original model.Cluster, id, name string) (cluster model.Cluster, err error) {
	text, err := json.Marshal(original)
	if err != nil {
		return cluster, err
	}
	renamed := strings.NewReplacer(original.ID, id, `"`+original.Name, `"`+name).Replace(string(text))
	if err := json.Unmarshal([]byte(renamed), &cluster); err != nil {
		return cluster, err
	}
	view := &model.View{ID: id, Name: name, Target: cluster.Target, State: cluster.State}
	goal, err := quorum{f}.Goal(view, model.Pass{Nodes: cluster.Target.Nodes, Trust: cluster.Target.Trust})
	if err != nil {
		return cluster, err
	}
	for _, member := range goal.Members {
		machine, marks, digests := cluster.State.Machines[member.ID.Node()], cluster.State.Members[member.ID], member.Bundle.Digests()
		if machine.Location, err = f.Ensure(ctx, machine); err != nil {
			return cluster, err
		}
		marks.Given = digests.Restart
		cluster.State.Machines[member.ID.Node()], cluster.State.Members[member.ID] = machine, marks
		own := &agent{farm: f, id: machine.ID, epoch: 1}
		if err := own.Stage(ctx, Kind, host.Bundle{Digests: digests, Version: member.Bundle.Version, Run: member.Bundle.Run}); err != nil {
			return cluster, err
		}
		if err := own.Start(ctx, Kind, host.Start{Staged: digests.Whole}); err != nil {
			return cluster, err
		}
	}
	return cluster, nil
}
