package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// restoreMargin is added to the furthest position seen, for writes that were not.
const restoreMargin = 1_000_000_000

// applyCommand edits the target as the command asks.
func (d *draft) applyCommand(command api.Command) error {
	command.Node = d.nodeOn(command.Node, command.Verb)
	d.ask.Command = &command
	if err := d.admitCommand(command); err != nil {
		return err
	}
	d.cause = cmp.Or(d.ask.Cause, causeOf(command))
	target := &d.target
	switch command.Verb {
	case api.VerbScale:
		return d.scale(command.Pool, command.Count)
	case api.VerbEdit:
		return d.edit()
	case api.VerbRollback:
		return d.rollback(command.Revision)
	case api.VerbReplace:
		return d.replace(command.Node)
	case api.VerbRestart:
		return d.restart(command.Node, command.Reboot)
	case api.VerbForgetHost:
		return d.forgetHost(command.Node)
	case api.VerbStop, api.VerbStart:
		target.Stopped = command.Verb == api.VerbStop
	case api.VerbNodeOut:
		target.Out = slices.Compact(slices.Sorted(slices.Values(append(target.Out, command.Node))))
	case api.VerbNodeIn:
		target.Out = slices.DeleteFunc(target.Out, func(name string) bool { return name == command.Node })
	case api.VerbRotateCertificates:
		d.again(func() { target.Renewals++ })
	case api.VerbRotateCA:
		return d.rotateCA()
	case api.VerbFinishRotation:
		return d.finishRotation()
	case api.VerbDefragment:
		d.askChore(model.ChoreDefragment)
		if command.Compact {
			d.askChore(model.ChoreCompact)
		}
	case api.VerbRebalance:
		d.again(func() { d.askChore(model.ChoreRebalance) })
	case api.VerbThrottle:
		d.chores = []string{model.ChoreRebalance} // Only a kind that moves data has a throttle.
		if d.unfinished != nil {
			d.cause = d.unfinished.Cause
		}
	case api.VerbFinalize:
		d.chores, d.consents, target.Finalized = []string{model.ChoreFinalize}, api.RiskIrreversible, target.Spec.Version
	case api.VerbRestore:
		return d.restore()
	case api.VerbDestroy:
		d.takeLogins()
		return d.destroyOrKeep(command.Keep)
	case api.VerbAbandon:
		return d.abandon()
	case api.VerbRecover:
		return d.recoverKept()
	case api.VerbPurge:
		return d.destroy()
	default:
		return api.Errorf(api.CodeInvalid, "%q is not a command", command.Verb)
	}
	return nil
}

func causeOf(command api.Command) string {
	verb := strings.ReplaceAll(string(command.Verb), "node-", "node ")
	if command.Reboot {
		verb = "reboot"
	}
	return strings.TrimSpace(verb + " " + command.Node)
}

// admitCommand refuses a command that makes no sense where the cluster stands.
func (d *draft) admitCommand(command api.Command) error {
	name, target, verb := d.cluster.Name, &d.target, command.Verb
	among := func(verbs ...api.Verb) bool { return slices.Contains(verbs, verb) }
	kept := !target.KeepUntil.IsZero()
	switch {
	case among(api.VerbDestroy, api.VerbAbandon, api.VerbForgetHost):
		return nil
	case target.Delete && verb != api.VerbPurge:
		return api.Errorf(api.CodeInvalid, "%s is being deleted", name).WithRemedy("Finish that with drover destroy %s.", name)
	case among(api.VerbRecover, api.VerbPurge) && !kept && !target.Delete && !d.repeats():
		return api.Errorf(api.CodeInvalid, "%s has not been destroyed with --keep, so there is nothing to %s", name, verb)
	case kept && !among(api.VerbRecover, api.VerbPurge):
		return keptError(name)
	case target.Stopped && among(api.VerbRestart, api.VerbDefragment, api.VerbRebalance, api.VerbFinalize):
		return api.Errorf(api.CodeInvalid, "%s is stopped", name).WithRemedy("Start it first: drover start %s", name)
	case command.Node == "" && among(api.VerbReplace, api.VerbNodeOut, api.VerbNodeIn):
		return api.Errorf(api.CodeInvalid, "%s needs the name of a node", verb)
	}
	return d.checkNode(command)
}

func (d *draft) checkNode(command api.Command) error {
	name, nodes := command.Node, nodeNames(d.target.Nodes)
	_, hasMachine := d.cluster.State.Machines[name]
	if name == "" || slices.Contains(nodes, name) || command.Verb == api.VerbReplace && (hasMachine || d.repeats()) {
		return nil
	}
	// Suggesting a neighbour for a node that is gone would invite replacing a healthy one.
	if at := strings.LastIndexByte(name, '-'); at > 0 {
		if number, err := strconv.Atoi(name[at+1:]); err == nil && number > 0 && number <= d.target.Numbers[name[:at]] {
			return api.Errorf(api.CodeNotFound, "%s has no node %q any more; its nodes are %s", d.cluster.Name, name, list(nodes))
		}
	}
	return api.Errorf(api.CodeNotFound, "%s has no node %q; %s", d.cluster.Name, name, model.Suggest(name, nodes))
}

// repeats reports whether the unfinished operation was begun by the same command.
func (d *draft) repeats() bool {
	return d.unfinished != nil && d.unfinished.Cause == causeOf(*d.ask.Command)
}

// again asks for something once more, unless the command only resumes its own unfinished work.
func (d *draft) again(ask func()) {
	if !d.repeats() {
		ask()
	}
}

func (d *draft) scale(name string, size int) error {
	spec := model.Clone(d.target.Spec)
	pool, ok := spec.Pools[name]
	if !ok {
		return api.Errorf(api.CodeNotFound, "%s has no pool %q; %s", d.cluster.Name, name, model.Suggest(name, sortedKeys(spec.Pools)))
	}
	if size < 0 {
		return invalid("pools."+name+".count", "a count cannot be negative")
	}
	if err := checkBounds(name, pool, size); err != nil {
		return err
	}
	pool.Count = size
	spec.Pools[name] = pool
	d.dismiss(d.ask.Command.Node)
	d.cause = cmp.Or(d.ask.Cause, fmt.Sprintf("scale %s to %d", name, size))
	return d.override(spec)
}

func (d *draft) rollback(number int) error {
	name := d.cluster.Name
	if number == 0 && d.unfinished != nil && strings.HasPrefix(d.unfinished.Cause, "rollback") && !d.unfinished.Undoing {
		d.cause = d.unfinished.Cause
		return nil // Going back from a rollback under way would undo it.
	}
	at := slices.IndexFunc(d.ask.History, func(revision api.Revision) bool {
		return revision.Number == number || number == 0 && revision.Converged && !sameSpec(d.rolledBackTo(revision), d.target.Spec)
	})
	switch {
	case at < 0 && number == 0:
		return api.Errorf(api.CodeInvalid, "%s has never run another spec, so there is nothing to roll back to", name)
	case at < 0:
		return api.Errorf(api.CodeNotFound, "%s has no revision %d", name, number).WithRemedy("List them with drover history %s.", name)
	case d.ask.History[at].Spec.Kind != d.target.Spec.Kind:
		return api.Errorf(api.CodeInvalid, "revision %d of %s is of another kind", d.ask.History[at].Number, name)
	}
	d.cause, d.dropsFile = fmt.Sprintf("rollback to revision %d", d.ask.History[at].Number), true
	return d.override(d.rolledBackTo(d.ask.History[at]))
}

// rolledBackTo returns a revision's spec. Only a manifest lifts protection.
func (d *draft) rolledBackTo(revision api.Revision) api.Spec {
	revision.Spec.Protect = d.target.Spec.Protect
	return stillScaled(revision.Spec, d.target.Spec)
}

// override sets a spec that a command made, and notes the fields that it holds against the file.
func (d *draft) override(spec api.Spec) error {
	paths := append(differing(meaning(d.target.Spec), meaning(spec)), d.target.Overrides...)
	d.target.Overrides = sortedKeys(setOf(paths))
	return d.setSpec(spec)
}

func (d *draft) replace(node string) error {
	if d.present != nil && d.present.quorumLost() && d.cluster.State.Bootstrapped {
		return api.Errorf(api.CodeInvalid, "%s has lost too many members for a new one to join", d.cluster.Name).
			WithRemedy("%s", d.present.quorumRemedy())
	}
	d.target.Replaced = append(d.target.Replaced, node)
	return nil
}

func (d *draft) restart(node string, reboot bool) error {
	if slices.Contains(d.target.Out, node) {
		return api.Errorf(api.CodeInvalid, "%s is out", node).WithRemedy("Bring it back: drover node in %s %s", d.cluster.Name, node)
	}
	if reboot {
		return d.askReboot(node)
	}
	d.again(func() {
		d.target.Restarts = copyOf(d.target.Restarts)
		d.target.Restarts[node]++
	})
	return nil
}

func (d *draft) askChore(chore string) {
	d.chores = append(d.chores, chore)
	d.target.Chores = copyOf(d.target.Chores)
	d.target.Chores[chore]++
}

func (d *draft) rotateCA() error {
	target := &d.target
	if rotating(target.Trust) {
		return nil
	}
	if target.Trust.Signer.Generation == 0 {
		return api.Errorf(api.CodeInvalid, "%s uses your own CA, so Drover cannot make the next one", d.cluster.Name).
			WithRemedy("Put the new CA under tls.ca and apply, then run drover rotate-certificates %s --finish.", d.cluster.Name)
	}
	target.Trust.Trusted = []model.Authority{target.Trust.Signer, generateCA(target)}
	return nil
}

func (d *draft) finishRotation() error {
	name, next := d.cluster.Name, d.target.Trust.Newest()
	switch {
	case !rotating(d.target.Trust) && d.unfinished == nil && d.cluster.State.Trust.Equal(d.target.Trust):
		return api.Errorf(api.CodeInvalid, "%s has no CA rotation to finish", name).
			WithRemedy("Begin one with drover rotate-certificates %s --ca.", name)
	case !slices.Contains(d.cluster.State.Trust.Trusted, next):
		return api.Errorf(api.CodeInvalid, "not every member of %s trusts the new CA yet, so no client can have it", name).
			WithRemedy("Let drover rotate-certificates %s --ca end, and give clients the new drover env %s.", name, name)
	}
	d.target.Trust = model.Trust{Signer: next, Trusted: []model.Authority{next}}
	return nil
}

func (d *draft) restore() error {
	backup, target, state := d.ask.Backup, &d.target, &d.cluster.State
	switch {
	case backup == nil:
		return api.Errorf(api.CodeInvalid, "a restore needs a backup")
	case backup.Kind != target.Spec.Kind:
		return api.Errorf(api.CodeInvalid, "backup %s is of kind %s, and %s is of kind %s", backup.ID, backup.Kind, d.cluster.Name, target.Spec.Kind)
	}
	d.cause = "restore " + backup.ID
	if d.ask.File != nil {
		d.warn(fmt.Sprintf("it belongs to the manifest %s, whose next apply plans its deletion unless the file names it", d.manifest))
	}
	if d.unfinished == nil || d.unfinished.Cause != d.cause || target.Restore.Backup.ID != backup.ID {
		target.Restore = model.Restore{
			Generation: max(target.Restore.Generation, state.Restoring) + 1,
			Backup:     *backup,
			Beyond:     max(d.facts.Position, target.Restore.Beyond+restoreMargin*int64(min(target.Restore.Generation, 1)), backup.Position),
		}
	}
	target.Stopped, target.Out = false, nil
	for name, machine := range state.Machines {
		if machine.Created && (!d.facts.Machines[name].Reachable && !machine.Asleep() || machine.Moved != "") {
			target.Replaced = append(target.Replaced, name)
		}
	}
	return nil
}

func (d *draft) checkUnprotected() error {
	if d.target.Spec.Protect && !d.target.Delete {
		return api.Errorf(api.CodeInvalid, "%s is protected, so it cannot be deleted", d.cluster.Name).
			WithRemedy("Apply its manifest with protect: false first.")
	}
	return nil
}

func (d *draft) destroy() error {
	if err := d.checkUnprotected(); err != nil {
		return err
	}
	d.target.Delete, d.dropsFile = true, true
	return nil
}

func (d *draft) destroyOrKeep(keep api.Duration) error {
	if keep == "" {
		return d.destroy()
	}
	span, err := keep.Parse()
	if err != nil {
		return api.Errorf(api.CodeInvalid, "--keep: %v", err)
	}
	if d.target.Delete {
		return api.Errorf(api.CodeInvalid, "the deletion of %s has begun, so it cannot be kept", d.cluster.Name)
	}
	d.target.Stopped, d.target.KeepUntil = true, d.ask.Now.Add(span)
	d.warn(fmt.Sprintf("its data is kept for %s: drover recover %s brings it back, and drover purge %s removes it", keep, d.cluster.Name, d.cluster.Name))
	return d.checkUnprotected()
}

func (d *draft) abandon() error {
	d.abandons = true
	for _, name := range sortedKeys(d.cluster.State.Machines) {
		machine := d.cluster.State.Machines[name]
		if machine.Provider.OnDemand() {
			d.warn(fmt.Sprintf("left behind: %s at %s from %s, as the machine %s", name,
				cmp.Or(machine.Location.Outward(), "no known address"), machine.Node.Provider, cmp.Or(machine.Location.CloudID, machine.ID)))
			continue
		}
		d.warn(fmt.Sprintf("left behind: %s at %s from %s, in %s", name, machine.Location.Address, machine.Node.Provider, machine.Location.Folder))
	}
	d.plan.Warnings = append(d.plan.Warnings, leftBehind(&d.cluster.State)...)
	for _, id := range outside(&d.cluster.State) {
		d.warn("left behind: " + id)
	}
	return d.destroy()
}

func (d *draft) recoverKept() error {
	if until := d.target.KeepUntil; !until.IsZero() && d.ask.Now.After(until) {
		return api.Errorf(api.CodeInvalid, "%s could be recovered until %s", d.cluster.Name, until.Format(time.RFC3339)).
			WithRemedy("Its data has not been removed yet. Keep it longer with drover destroy %[1]s --keep 1d and then recover it, or run drover purge %[1]s.", d.cluster.Name)
	}
	d.target.Stopped, d.target.KeepUntil = false, time.Time{}
	return nil
}
