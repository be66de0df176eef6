// Package exec provides machines through a program of the user's, which speaks JSON.
package exec

import (
	"cmp"
	"context"
	"regexp"
	"runtime"
	"slices"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/provider/cloud"
)

// A Cloud runs the program that each call's provider names.
type Cloud struct {
	// readLimit bounds list and check, and changeLimit all else.
	readLimit, changeLimit time.Duration
	// slots bounds the programs that run at once.
	slots chan struct{}
}

var _ cloud.Cloud = (*Cloud)(nil)

// New does no I/O.
func New() *Cloud {
	const atOnce = 64
	return &Cloud{readLimit: time.Minute, changeLimit: 10 * time.Minute, slots: make(chan struct{}, atOnce)}
}

func can(config api.Provider, ability string) bool {
	return config.Can != nil && slices.Contains(*config.Can, ability)
}

// Abilities are what the manifest says that the program can do.
func (*Cloud) Abilities(config api.Provider) provider.Abilities {
	return provider.Abilities{Resize: can(config, api.CanResize), GrowDisks: can(config, api.CanGrow), Power: can(config, api.CanPower)}
}

// Check implements cloud.Cloud. A program that cannot check is asked for its list, which at least
// shows that it runs and that its credential is good.
func (c *Cloud) Check(ctx context.Context, account cloud.Account, zone string, shape model.Shape) (string, error) {
	const assumed = "linux/" + runtime.GOARCH
	if !can(account.Config, api.CanCheck) {
		_, err := c.list(ctx, account)
		return assumed, err
	}
	answer, err := c.call(ctx, account, request{Action: actionCheck, Machine: &order{Zone: zone, Shape: shape}})
	if err != nil {
		return "", err
	}
	platform := cmp.Or(answer.Platform, assumed)
	if !regexp.MustCompile(`^linux/[a-z0-9]+$`).MatchString(platform) {
		return "", badReply(account, actionCheck, "a platform that is not like linux/amd64")
	}
	return platform, nil
}

// EnsureGrounds implements cloud.Cloud.
func (c *Cloud) EnsureGrounds(ctx context.Context, account cloud.Account, wanted model.Grounds, loginKey string) error {
	if !can(account.Config, api.CanGrounds) {
		return nil
	}
	_, err := c.call(ctx, account, request{Action: actionEnsureGrounds, Grounds: &grounds{
		ClusterID: wanted.ClusterID, Name: wanted.Name, Cluster: wanted.Cluster,
		Subnet: wanted.Subnet, Zones: wanted.Zones, Rules: wanted.Rules, LoginKey: loginKey,
	}})
	return err
}

// DeleteGrounds implements cloud.Cloud.
func (c *Cloud) DeleteGrounds(ctx context.Context, account cloud.Account, old model.Grounds) error {
	if !can(account.Config, api.CanGrounds) {
		return nil
	}
	_, err := c.call(ctx, account, request{Action: actionDeleteGrounds, Grounds: &grounds{ClusterID: old.ClusterID, Name: old.Name}})
	return err
}

// Ensure implements cloud.Cloud.
func (c *Cloud) Ensure(ctx context.Context, account cloud.Account, wanted cloud.Order) (cloud.Instance, error) {
	ordered := orderFor(wanted.Ref, wanted.Shape)
	ordered.Node, ordered.Zone, ordered.UserData, ordered.LoginKey = wanted.Node, wanted.Zone, wanted.UserData, wanted.LoginKey
	return c.change(ctx, account, actionEnsure, ordered)
}

// Reshape implements cloud.Cloud.
func (c *Cloud) Reshape(ctx context.Context, account cloud.Account, ref cloud.Ref, shape model.Shape) (cloud.Instance, error) {
	found, err := c.Find(ctx, account, ref)
	if able := c.Abilities(account.Config); err != nil || !able.Resize && !able.GrowDisks && !able.Power {
		return found, err
	}
	return c.change(ctx, account, actionReshape, orderFor(ref, shape))
}

func (c *Cloud) change(ctx context.Context, account cloud.Account, do action, ordered *order) (cloud.Instance, error) {
	answer, err := c.call(ctx, account, request{Action: do, Machine: ordered})
	if err != nil {
		return cloud.Instance{}, err
	}
	var problem string
	switch made := answer.Machine; {
	case made == nil:
		problem = `no "machine"`
	case made.ID != ordered.ID:
		problem = "a machine whose id is not the one in the request"
	case made.Off != ordered.Off:
		problem = "a machine whose power is not as the request has it"
	case !made.Off && made.PrivateAddress == "" && made.PublicAddress == "":
		problem = "a machine with no privateAddress and no publicAddress"
	default:
		problem = made.problem()
	}
	if problem != "" {
		return cloud.Instance{}, badReply(account, do, problem)
	}
	return answer.Machine.instance(), nil
}

func (c *Cloud) list(ctx context.Context, account cloud.Account) (reply, error) {
	answer, err := c.call(ctx, account, request{Action: actionList})
	if err != nil {
		return answer, err
	}
	if answer.Machines == nil {
		return answer, badReply(account, actionList, `no "machines"; write [] for none`)
	}
	for _, listed := range *answer.Machines {
		if listed.ID == "" {
			return answer, badReply(account, actionList, "a machine with no id")
		}
		if problem := listed.problem(); problem != "" {
			return answer, badReply(account, actionList, problem)
		}
	}
	return answer, nil
}

// Find implements cloud.Cloud.
func (c *Cloud) Find(ctx context.Context, account cloud.Account, ref cloud.Ref) (cloud.Instance, error) {
	answer, err := c.list(ctx, account)
	if err != nil {
		return cloud.Instance{}, err
	}
	for _, listed := range *answer.Machines {
		if listed.ID == ref.ID {
			return listed.instance(), nil
		}
	}
	return cloud.Instance{}, cloud.ErrAbsent
}

// Delete implements cloud.Cloud.
func (c *Cloud) Delete(ctx context.Context, account cloud.Account, ref cloud.Ref) error {
	_, err := c.call(ctx, account, request{Action: actionDelete, Machine: orderFor(ref, model.Shape{})})
	return err
}

// Inventory implements cloud.Cloud.
func (c *Cloud) Inventory(ctx context.Context, account cloud.Account) (items []api.CloudItem, err error) {
	answer, err := c.list(ctx, account)
	if err != nil {
		return nil, err
	}
	for _, listed := range *answer.Machines {
		items = append(items, listed.item())
	}
	for _, listed := range answer.Others {
		item, whole := listed.item()
		if !whole {
			return nil, badReply(account, actionList, `an entry in "others" that lacks its kind, its cloudId or whose it is`)
		}
		items = append(items, item)
	}
	return items, nil
}

// Sweep removes an item together with the rest of its machine or its grounds.
func (c *Cloud) Sweep(ctx context.Context, account cloud.Account, item api.CloudItem) error {
	if item.MachineID == "" {
		_, err := c.call(ctx, account, request{Action: actionDeleteGrounds, Grounds: &grounds{ClusterID: item.ClusterID, Name: item.Grounds}})
		return err
	}
	items, err := c.Inventory(ctx, account)
	if err != nil || !slices.ContainsFunc(items, func(listed api.CloudItem) bool { return listed.Kind == item.Kind && listed.ID == item.ID }) {
		return err
	}
	for _, twin := range items {
		// The program deletes by Drover's ID, which a machine that is in use may share.
		if twin.Kind == api.ItemMachine && twin.MachineID == item.MachineID && (item.Kind != api.ItemMachine || twin.ID != item.ID) {
			return api.Errorf(api.CodeFailed, "%s cannot remove the %s %s without the machine %s, since both are listed as %s",
				nameOf(account), item.Kind, item.ID, twin.ID, item.MachineID).WithRemedy("Remove it with the cloud's own tools.")
		}
	}
	return c.Delete(ctx, account, cloud.Ref{ClusterID: item.ClusterID, ID: item.MachineID})
}
