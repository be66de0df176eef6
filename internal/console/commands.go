package console

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strconv"

	"github.com/drover/drover/api"
)

// A commandView is the form of one command, with its plan.
type commandView struct {
	brief
	Verb           api.Verb
	Label, Explain string
	Command        api.Command
	// These are the choices, for the commands that have them.
	Pools     []poolChoice
	Revisions []api.Revision
	Count     string
	review
}

type poolChoice struct {
	Name  string
	Count int
}

func describeVerb(verb api.Verb) (label, explanation string) {
	switch verb {
	case api.VerbScale:
		return "Scale", "New nodes join before old ones are drained and leave."
	case api.VerbRestart:
		return "Restart", "Members restart in turn, and only while the others can carry the service."
	case api.VerbReplace:
		return "Replace", "A new node takes the place of this one, and copies its data from the others."
	case api.VerbRollback:
		return "Roll back", "An earlier spec comes back as a new revision, under the same guards as any change."
	case api.VerbDestroy:
		return "Destroy", "The cluster and its machines go. Its backups stay."
	case api.VerbRecover:
		return "Recover", "A cluster that was destroyed and kept starts again, with its data."
	default:
		return "", ""
	}
}

func (v *visit) command() (page, error) {
	view := commandView{Verb: api.Verb(v.r.PathValue("verb")), Count: v.field("count")}
	if view.Label, view.Explain = describeVerb(view.Verb); view.Label == "" {
		return page{}, api.Errorf(api.CodeNotFound, "there is no page at this address")
	}
	stored, err := v.storedCluster("")
	if err != nil {
		return page{}, err
	}
	view.brief = stored.brief
	cluster, etag, err := v.client.Cluster(v.ctx, view.Name)
	if err != nil {
		return page{}, err
	}
	complete, err := v.readCommand(&view, cluster.Spec)
	if view.Refusal = mendable(err); err == nil && complete {
		p := proposal{request: api.Request{Commands: []api.Command{view.Command}}, against: etag}
		if view.Verb == api.VerbDestroy && view.Command.Keep == "" {
			p.destroys = view.Name
		}
		var next string
		if view.review, next, err = v.consider(p); next != "" {
			return page{redirect: next}, nil
		}
	}
	if view.Refusal != nil {
		err = nil
	}
	return page{view: "command", Title: view.Label + " " + view.Name, Section: "fleet", Data: view, status: statusOf(view.Refusal)}, err
}

// readCommand reports whether the form says enough to make a plan.
func (v *visit) readCommand(view *commandView, spec api.Spec) (complete bool, err error) {
	command, sent := &view.Command, v.r.Method == http.MethodPost
	command.Verb, command.Cluster = view.Verb, view.Name
	switch view.Verb {
	case api.VerbScale:
		return sent, v.readScale(view, spec.Pools)
	case api.VerbRestart:
		command.Node, command.Reboot = v.field("node"), v.field("reboot") != ""
	case api.VerbReplace:
		command.Node = v.field("node")
		return sent || command.Node != "", nil
	case api.VerbRollback:
		command.Revision, _ = strconv.Atoi(v.field("revision")) // None means the last that converged.
		view.Revisions, err = v.client.History(v.ctx, view.Name)
		view.Revisions = slices.DeleteFunc(view.Revisions, func(r api.Revision) bool { return r.Number == view.Revision })
	case api.VerbDestroy:
		command.Keep = api.Duration(v.field("keep"))
	default:
	}
	return true, err
}

func (v *visit) readScale(view *commandView, pools map[string]api.Pool) (err error) {
	command := &view.Command
	for _, name := range slices.Sorted(maps.Keys(pools)) {
		view.Pools = append(view.Pools, poolChoice{name, pools[name].Count})
		command.Pool = cmp.Or(command.Pool, v.field("pool"), name)
	}
	if v.r.Method == http.MethodGet {
		view.Count = strconv.Itoa(pools[command.Pool].Count)
	}
	if command.Count, err = strconv.Atoi(view.Count); err != nil || command.Count < 0 {
		return api.Errorf(api.CodeInvalid, "the count must be a whole number of nodes, such as 3")
	}
	return nil
}
