package ssh

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/provider/ssh/script"
	"github.com/drover/drover/internal/provider/ssh/trust"
)

// surveyLimit ends the preflight of a host that hangs, as on a dead network mount.
const surveyLimit = time.Minute

// A survey is a host's answer to a preflight, and the judgement of it.
type survey struct {
	site
	cluster string
	demand  model.Demand
	// root is set if the answer is root's. Another user cannot see or try everything.
	root   bool
	answer script.Answer
	// The host read its clock between asked and answered.
	asked, answered time.Time
	found           claim
	report          provider.Report
}

// Preflight implements provider.Preflighter, with one command unless sudo fails.
func (p *Provider) Preflight(ctx context.Context, cluster string, demand model.Demand) provider.Report {
	ctx, cancel := context.WithTimeout(ctx, surveyLimit)
	defer cancel()
	v := survey{cluster: cluster, demand: demand, root: true}
	var err error
	if v.site, err = p.onlyHost(ctx, demand.Machine.Provider); err == nil {
		v.machineID = demand.Machine.ID
		err = v.conduct(ctx)
	}
	if errors.Is(err, script.ErrSudo) {
		v.refuse(api.AsError(err))
		v.root = false
		err = v.conduct(ctx)
	}
	if unknown, is := errors.AsType[*trust.UnknownError](err); is {
		v.report.Unknown = &unknown.Key
	} else if err != nil {
		v.refuse(api.AsError(err))
	} else {
		v.judge()
	}
	return v.report
}

func (v *survey) conduct(ctx context.Context) error {
	talk, err := script.Begin(ctx, v.pool, v.hops, script.Options{Claim: v.claimPath, Unprivileged: !v.root})
	if err != nil {
		return err
	}
	defer talk.Close()
	v.asked = time.Now()
	v.answer, err = talk.Ask(ctx, v.questions(), nil)
	v.answered = time.Now()
	return v.explain(err)
}

func (v *survey) questions() script.Job {
	ports := " "
	for _, port := range v.demand.Ports {
		ports += fmt.Sprintf("%04X ", port)
	}
	job := script.Survey().Then("tell_clock").Then("tell_platform").Then("tell_missing_tools").Then("tell_memory").
		Then("tell_identity").Then("tell_init").
		Then("tell_addresses").Then("tell_claim").Then("tell_listeners", ports).
		Then("tell_content", v.folder).Then("tell_place", v.place())
	if v.root {
		job = job.Then("probe", v.place())
	}
	for _, volume := range v.demand.Machine.Node.Volumes {
		if validPath(volume.Path) {
			job = job.Then("tell_place", path.Clean(volume.Path))
		}
	}
	for _, owned := range v.demand.Owns {
		job = job.Then("tell_content", owned)
	}
	return job
}

// place is the folder that the machine is in, or will be.
func (v *survey) place() string {
	if machine := v.demand.Machine; machine.Created && validPath(machine.Location.Folder) {
		return path.Dir(machine.Location.Folder)
	}
	return v.folder
}

func (v *survey) refuse(problem *api.Error) {
	if problem != nil {
		v.report.Problems = append(v.report.Problems, problem)
	}
}

func (v *survey) warn(problem *api.Error) {
	v.report.Warnings = append(v.report.Warnings, problem.Message+". "+problem.Remedy)
}

// refuseIfNew only warns of a machine that exists, because a change may be what mends it.
func (v *survey) refuseIfNew(problem *api.Error) {
	if v.demand.Machine.Created {
		v.warn(problem)
	} else {
		v.refuse(problem)
	}
}

func (v *survey) judge() {
	v.report.Platform, v.report.Identity = platformOf(v.answer), v.answer.Last("identity")
	if _, err := v.buildFor(v.report.Platform); err != nil {
		v.refuseIfNew(api.AsError(err))
	}
	v.judgeTools()
	v.judgeInit()
	v.judgeAddress()
	v.judgeClock()
	v.judgeMemory()
	v.judgeFolder()
	volumes := v.demand.Machine.Node.Volumes
	for _, name := range slices.Sorted(maps.Keys(volumes)) {
		v.judgeVolume(name, volumes[name])
	}
	v.judgeClaim()
}

// judgeClaim also judges what is in use on the host, since that depends on whose it is.
func (v *survey) judgeClaim() {
	var err error
	if v.found, err = v.claimIn(v.answer); err != nil {
		v.refuse(api.AsError(err))
		return
	}
	switch {
	case v.holds(v.found):
		v.judgePorts()
	case v.demand.Machine.Created:
		v.warn(api.Errorf(api.CodeFailed, "%s no longer has %s", v.site, v.demand.Machine.Node.Name).WithRemedy("Replace the node."))
	case v.found.state == unclaimed:
		v.refuse(v.folderInUse(v.answer))
		for _, owned := range v.demand.Owns {
			v.refuse(v.occupied(v.answer, owned, "The software needs that folder to itself. Move its content away, or choose another host."))
		}
		v.judgePorts()
	case v.demand.Follows && v.found.installation == v.owner && v.found.cluster == v.cluster:
		v.judgePorts()
	default:
		v.refuse(v.taken(v.found))
	}
}
