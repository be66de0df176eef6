package cloud

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider/ssh/script"
)

//go:embed boot.sh
var bootFunctions string

const (
	// reportAfter is how long one call waits for a machine before it says for what.
	reportAfter = 45 * time.Second
	// bootLimit is how long a machine that runs may take to be ready.
	bootLimit           = 10 * time.Minute
	firstPoll, slowPoll = 100 * time.Millisecond, time.Second
)

// Ensure has the cloud make the machine, and then replaces its host key, mounts its disks and
// installs the agent.
func (p *Provider) Ensure(ctx context.Context, machine model.Machine) (model.Location, error) {
	v, err := p.visit(ctx, machine, true)
	if err != nil {
		return model.Location{}, err
	}
	login, birth, own := v.seed.loginKey(v.ref.Grounds), v.seed.birthKey(machine.ID), v.seed.hostKey(machine.ID)
	order := Order{
		Ref: v.ref, Node: machine.Node.Name, Zone: machine.Node.Zone, Shape: machine.Shape,
		UserData: userData(v.user(), login, birth), LoginKey: login.public(),
	}
	order.Shape.Off = false
	instance, err := p.cloud.Ensure(ctx, v.account, order)
	if err != nil {
		return model.Location{}, err
	}
	if v.machine.Location = v.placed(model.Location{}, instance); v.machine.Location.Address == "" {
		return model.Location{}, model.NotYetf("%s has no address yet", v)
	}
	address := sshAddress(v.machine.Location)
	var made model.Location
	stages := []stage{v.mountDisks(address, instance), func(ctx context.Context) (err error) {
		made, err = p.hosts.Ensure(ctx, v.at(address))
		return err
	}}
	// Once members may have run, anyone could hold the birth key.
	if !machine.Created {
		job := script.Define(bootFunctions).Then("require_booted").Then("take_host_key", own.private(), own.public())
		stages = slices.Insert(stages, 0, v.run(v.at(address, birth.public()), job))
	}
	if err := v.await(ctx, stages); err != nil {
		return model.Location{}, err
	}
	return v.placed(made, instance), nil
}

// Reshape implements provider.OnDemand. A machine that is off keeps the location that it had.
func (p *Provider) Reshape(ctx context.Context, machine model.Machine) (model.Location, error) {
	v, err := p.visit(ctx, machine, false)
	if err != nil {
		return model.Location{}, err
	}
	shape := machine.Shape
	shape.Off = shape.Off && p.Abilities(machine.Provider).Power
	if machine.Had != nil && !machine.Resizing && !shape.Off {
		// Its members may be serving, and it may have another type than is on record, as if someone
		// resized it by hand. Putting that right would power it off.
		found, err := p.cloud.Find(ctx, v.account, v.ref)
		if err != nil {
			return model.Location{}, v.judge(ctx, err)
		}
		if found.Running && found.Type != "" {
			shape.Type = found.Type
		}
	}
	instance, err := p.cloud.Reshape(ctx, v.account, v.ref, shape)
	if err != nil {
		return model.Location{}, v.judge(ctx, err)
	}
	p.searches.forget(machine.ID)
	if shape.Off {
		return machine.Location, nil
	}
	if v.machine.Location = v.placed(machine.Location, instance); v.machine.Location.Address == "" {
		return model.Location{}, model.NotYetf("%s has no address yet", v)
	}
	address := sshAddress(v.machine.Location)
	err = v.await(ctx, []stage{v.mountDisks(address, instance), func(ctx context.Context) error {
		agent, err := p.hosts.Connect(ctx, v.at(address), host.Claim{Cluster: v.ref.ClusterID})
		if err != nil {
			return err
		}
		return agent.Close()
	}})
	if err != nil {
		return model.Location{}, err
	}
	return v.machine.Location, nil
}

// A stage is repeated for as long as it answers CodeUnavailable.
type stage func(ctx context.Context) error

func (v visit) await(ctx context.Context, stages []stage) error {
	called := time.Now()
	began := v.waitBegan.put(v.machine.ID, called, bootLimit)
	for _, next := range stages {
		for rest := firstPoll; ; rest = min(rest*3/2, slowPoll) {
			err := next(ctx)
			if err == nil {
				break
			}
			cause := api.AsError(err).Message
			switch {
			case final(err) || !api.HasCode(err, api.CodeUnavailable):
				v.waitBegan.forget(v.machine.ID)
				return err
			case time.Since(began) > bootLimit:
				v.waitBegan.forget(v.machine.ID)
				return api.Errorf(api.CodeFailed, "%s runs, and is not ready after %.0f minutes: %s", v, bootLimit.Minutes(), cause).
					WithRemedy("Check that firewall.ssh holds Drover's address, and that the image runs cloud-init and sshd.")
			case time.Since(called) > reportAfter:
				return model.NotYetf("%s is booting: %s", v, cause)
			case Sleep(ctx, rest) != nil:
				return ctx.Err()
			}
		}
	}
	v.waitBegan.forget(v.machine.ID)
	return nil
}

// run waits out any failure to log in: until cloud-init is through, a machine may show another
// key, know no such user, or deny them sudo.
func (v visit) run(machine model.Machine, job script.Job) stage {
	return func(ctx context.Context) error {
		_, err := v.hosts.Ask(ctx, machine, job)
		failure, failed := errors.AsType[*script.Failure](err)
		switch {
		case err == nil || api.HasCode(err, api.CodeInvalid):
			return err
		case !failed:
			return api.Errorf(api.CodeUnavailable, "%s", api.AsError(v.reworded(err)).Message)
		case failure.Kind == "wait":
			return api.Errorf(api.CodeUnavailable, "%s", failure.Words)
		case failure.Kind == "busy":
			return fmt.Errorf("%w: %s", model.ErrInUse, failure.Words)
		case failure.Kind == "data":
			return api.Errorf(api.CodeFailed, "on %s, %s", v, failure.Words).
				WithRemedy("Drover has written nothing to it. Save what you need of it, and replace the node.")
		}
		return api.Errorf(api.CodeFailed, "cannot set up %s: %s", v, failure.Words).
			WithRemedy("Use an image that has util-linux and e2fsprogs, or replace the node.")
	}
}

// mountDisks also shows that the machine has booted, with its own host key and its private address.
func (v visit) mountDisks(address string, instance Instance) stage {
	job := script.Define(bootFunctions).Then("require_booted")
	if private, err := netip.ParseAddr(v.machine.Location.Address); err == nil && private.Is4() && !private.IsLoopback() {
		job = job.Then("require_address", private.String())
	}
	for _, name := range slices.Sorted(maps.Keys(v.machine.Shape.Disks)) {
		disk := instance.Disks[name]
		if len(disk.Devices) == 0 {
			return func(context.Context) error {
				return api.Errorf(api.CodeFailed, "%s has no disk for the volume %s", v, name).
					WithRemedy("Attach it again, or replace the node. If the provider makes no disks, remove the volume's size.")
			}
		}
		bytes := strconv.FormatInt(int64(disk.GiB)<<30, 10)
		job = job.Then("use_disk", append([]string{name, model.DiskPath(name), v.seed.diskUUID(v.machine.ID, name), bytes}, disk.Devices...)...)
	}
	return v.run(v.at(address), job)
}
