package cloud

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/provider/ssh/script"
)

// Hosts is the SSH provider, which takes over once a machine runs.
type Hosts interface {
	provider.Shell
	Ensure(ctx context.Context, machine model.Machine) (model.Location, error)
	Connect(ctx context.Context, machine model.Machine, claim host.Claim) (host.Host, error)
	Ask(ctx context.Context, machine model.Machine, job script.Job) (script.Answer, error)
}

// A Ledger is what the home knows.
type Ledger interface {
	Installation(ctx context.Context) (string, error)
	// Seed returns a cluster's secret, from which its machines' keys follow. It makes one only if asked to.
	Seed(ctx context.Context, clusterID string, create bool) ([]byte, error)
}

// Options configure a Provider.
type Options struct {
	Hosts  Hosts
	Ledger Ledger
}

// A Provider makes machines in one kind of cloud. It is safe for concurrent use.
type Provider struct {
	cloud  Cloud
	hosts  Hosts
	ledger Ledger
	// These spare requests and bound waits. Nothing is lost with them.
	checks    memo[string]
	searches  memo[*search]
	waitBegan memo[time.Time]
}

var (
	_ provider.Provider = (*Provider)(nil)
	_ provider.OnDemand = (*Provider)(nil)
	_ provider.Shell    = (*Provider)(nil)
)

// New returns a provider. It does no I/O.
func New(cloud Cloud, options Options) *Provider {
	return &Provider{cloud: cloud, hosts: options.Hosts, ledger: options.Ledger}
}

func (p *Provider) account(ctx context.Context, config api.Provider) (Account, error) {
	installation, err := p.ledger.Installation(ctx)
	return Account{Config: config, Installation: installation}, err
}

func refOf(machine model.Machine) Ref {
	return Ref{ClusterID: provider.ClusterOf(machine.ID), Grounds: machine.Node.Provider, ID: machine.ID, CloudID: machine.Location.CloudID}
}

// Abilities implements provider.OnDemand.
func (p *Provider) Abilities(config api.Provider) provider.Abilities {
	return p.cloud.Abilities(config)
}

// Check asks the cloud about each of the pool's zones.
func (p *Provider) Check(ctx context.Context, config api.Provider, pool api.Pool) (platform string, err error) {
	// A manifest of many like clusters must not spend the account's requests on one question.
	const fresh = time.Minute
	account, err := p.account(ctx, config)
	if err != nil {
		return "", err
	}
	if checker, can := p.cloud.(ZoneChecker); can && len(pool.Zones) > 1 {
		if err := checker.CheckZones(ctx, account, pool.Zones); err != nil {
			return "", err
		}
	}
	zones := pool.Zones
	if len(zones) == 0 {
		zones = []string{""}
	}
	for _, zone := range zones {
		shape := shapeOf(pool, zone)
		question := model.Digest([]string{model.Digest(account), zone, model.Digest(shape)})
		found, known := p.checks.get(question)
		if !known {
			if found, err = p.cloud.Check(ctx, account, zone, shape); err != nil {
				return "", err
			}
			p.checks.put(question, found, fresh)
		}
		if platform = cmp.Or(platform, found); platform != found {
			return "", api.Errorf(api.CodeInvalid, "%s would give the pool %s machines in %s and %s ones in %s", config.Kind, platform, zones[0], found, zone).
				WithRemedy("Give each architecture a pool of its own.")
		}
	}
	return platform, nil
}

// shapeOf ignores a size that cannot be read, which the manifest's checks have refused.
func shapeOf(pool api.Pool, zone string) model.Shape {
	shape := model.Shape{Disks: map[string]model.Disk{}}
	if machine := pool.Machine; machine != nil {
		shape.Type, shape.Image = machine.Type, machine.ImageIn(zone)
		shape.DiskGiB, _ = machine.Disk.GiB()
	}
	for name, volume := range pool.Volumes {
		if gib, err := volume.Size.GiB(); err == nil {
			shape.Disks[name] = model.Disk{GiB: gib, Type: volume.Type}
		}
	}
	return shape
}

// EnsureGrounds implements provider.OnDemand.
func (p *Provider) EnsureGrounds(ctx context.Context, grounds model.Grounds) error {
	account, err := p.account(ctx, grounds.Provider)
	if err != nil {
		return err
	}
	secret, err := p.ledger.Seed(ctx, grounds.ClusterID, true)
	if err != nil {
		return err
	}
	return p.cloud.EnsureGrounds(ctx, account, grounds, seed(secret).loginKey(grounds.Name).public())
}

// DeleteGrounds implements provider.OnDemand.
func (p *Provider) DeleteGrounds(ctx context.Context, grounds model.Grounds) error {
	account, err := p.account(ctx, grounds.Provider)
	if err != nil {
		return err
	}
	return p.cloud.DeleteGrounds(ctx, account, grounds)
}

// Delete has the cloud remove the machine and its disks. A cloud knows no epochs, so it first asks
// the machine whether a later owner has it. One that does not answer is removed all the same.
func (p *Provider) Delete(ctx context.Context, machine model.Machine, claim host.Claim) error {
	account, err := p.account(ctx, machine.Provider)
	if err != nil {
		return err
	}
	if err := p.checkFence(ctx, machine, claim); err != nil {
		return err
	}
	if err := p.cloud.Delete(ctx, account, refOf(machine)); err != nil {
		return err
	}
	p.searches.forget(machine.ID)
	return nil
}

func (p *Provider) checkFence(ctx context.Context, machine model.Machine, claim host.Claim) error {
	const patience = 10 * time.Second
	if claim.Epoch == 0 {
		return api.Errorf(api.CodeInternal, "a claim that can only read cannot delete %s", machine.Node.Name)
	}
	asking, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	v, err := p.visit(asking, machine, false)
	if err != nil || v.address() == "" {
		return ctx.Err()
	}
	agent, err := p.hosts.Connect(asking, v.at(v.address()), claim)
	switch {
	case err == nil:
		_ = agent.Close() // It has done its part.
	case errors.Is(err, model.ErrFenced):
		return err
	}
	return ctx.Err()
}

// List implements provider.Provider.
func (p *Provider) List(ctx context.Context, config api.Provider) (ids []string, err error) {
	items, err := p.Inventory(ctx, config)
	for _, item := range items {
		if item.Kind == api.ItemMachine {
			ids = append(ids, item.MachineID)
		}
	}
	return ids, err
}

// Inventory implements provider.OnDemand.
func (p *Provider) Inventory(ctx context.Context, config api.Provider) ([]api.CloudItem, error) {
	account, err := p.account(ctx, config)
	if err != nil {
		return nil, err
	}
	return p.cloud.Inventory(ctx, account)
}

// Sweep implements provider.OnDemand.
func (p *Provider) Sweep(ctx context.Context, config api.Provider, item api.CloudItem) error {
	account, err := p.account(ctx, config)
	if err != nil {
		return err
	}
	return p.cloud.Sweep(ctx, account, item)
}
