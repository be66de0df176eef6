package ec2

import (
	"context"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/provider/cloud"
)

var _ cloud.Inspector = (*Cloud)(nil)

// Inspect implements cloud.Inspector.
func (c *Cloud) Inspect(ctx context.Context, account cloud.Account, grounds model.Grounds) (sight provider.Sight, _ error) {
	s, err := c.open(ctx, account)
	if err != nil {
		return sight, err
	}
	groups, err := s.groups(ctx, s.ofGrounds(grounds.ClusterID, grounds.Name).filters()...)
	if !some(groups) {
		return provider.Sight{NoFirewall: true}, err
	}
	group := text(groups[0].GroupId)
	wanted, err := openingsFor(grounds.Rules, group)
	if err != nil {
		return sight, err
	}
	sight = provider.Sight{Open: openingsOf(groups[0]).words(), Wanted: wanted.words(), Machines: map[string]provider.SeenMachine{}}
	instances, err := s.instances(ctx, s.ours().with(cloud.TagCluster, grounds.ClusterID).filters()...)
	for _, each := range slices.DeleteFunc(instances, dead) {
		guarded := slices.ContainsFunc(each.SecurityGroups, func(has types.GroupIdentifier) bool { return text(has.GroupId) == group })
		sight.Machines[text(each.InstanceId)] = provider.SeenMachine{Type: string(each.InstanceType), Bare: !guarded}
	}
	return sight, err
}

func (o openings) words() (all []string) {
	for each := range o {
		what := fmt.Sprintf("%s %d-%d", each.protocol, each.from, each.to)
		switch {
		case each.protocol == everyProtocol:
			what = "everything"
		case each.from == each.to:
			what = fmt.Sprint(each.protocol, " ", each.from)
		}
		all = append(all, what+" from "+each.source)
	}
	slices.Sort(all)
	return all
}
