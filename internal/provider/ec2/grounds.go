package ec2

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider/cloud"
)

// A survey is what reads show of grounds. There is one of each, unless reads once lagged by more
// than was allowed for.
type survey struct {
	vpcs     []types.Vpc
	gateways []types.InternetGateway
	groups   []types.SecurityGroup
}

func (s session) survey(ctx context.Context, tagged tags) (found survey, err error) {
	if found.vpcs, err = s.vpcs(ctx, tagged.filters()...); err != nil {
		return found, err
	}
	if found.gateways, err = s.gateways(ctx, tagged.filters()...); err != nil {
		return found, err
	}
	found.groups, err = s.groups(ctx, tagged.filters()...)
	return found, err
}

func (f survey) empty() bool { return len(f.vpcs)+len(f.gateways)+len(f.groups) == 0 }

// A site is grounds in the making.
type site struct {
	session
	model.Grounds
	tags tags
}

// title names the grounds' parts for people, and is unique within a VPC.
func (s site) title() string {
	return "drover-" + s.Cluster + "-" + digest(s.installation, s.ClusterID, s.Name)[:8]
}

func (s site) tagging(kind types.ResourceType) []types.TagSpecification {
	return s.tags.with(tagName, s.title()).on(kind)
}

func (c *Cloud) atSite(ctx context.Context, account cloud.Account, grounds model.Grounds, work func(site) error) error {
	s, err := c.open(ctx, account)
	if err != nil {
		return err
	}
	release, err := c.grounds.take(ctx, digest(account.Installation, grounds.ClusterID, grounds.Name))
	if err != nil {
		return err
	}
	defer release()
	return work(site{session: s, Grounds: grounds, tags: s.ofGrounds(grounds.ClusterID, grounds.Name)})
}

// EnsureGrounds implements cloud.Cloud. The login key reaches machines in their user data, so it makes no key pair.
func (c *Cloud) EnsureGrounds(ctx context.Context, account cloud.Account, grounds model.Grounds, _ string) error {
	return c.atSite(ctx, account, grounds, func(s site) error {
		if s.network == "" {
			return s.build(ctx)
		}
		if err := s.checkNetwork(ctx); err != nil {
			return err
		}
		return s.ensureFirewall(ctx, s.network)
	})
}

func (s site) build(ctx context.Context) error {
	ranges, err := s.subnetRanges(ctx)
	if err != nil {
		return err
	}
	// A VPC or a gateway takes no client token and has no unique name, so only a read can tell
	// whether an earlier try made one.
	found, err := surely(ctx, s.Options, func() (survey, error) { return s.survey(ctx, s.tags) },
		func(found survey) bool { return some(found.vpcs) && some(found.gateways) })
	if err != nil {
		return err
	}
	vpc, err := s.ensureVPC(ctx, found)
	if err != nil {
		return err
	}
	gateway, err := s.ensureGateway(ctx, found, vpc)
	if err != nil {
		return err
	}
	if err := s.ensureRoute(ctx, vpc, gateway); err != nil {
		return err
	}
	if err := s.ensureSubnets(ctx, vpc, ranges); err != nil {
		return err
	}
	if err := s.ensureFirewall(ctx, vpc); err != nil {
		return err
	}
	if len(found.vpcs) == 1 && len(found.gateways) == 1 {
		return nil
	}
	return s.removeSpares(ctx, vpc, gateway)
}

// removeSpares removes twins that were hidden when these were made. They are older, so they show by now.
func (s site) removeSpares(ctx context.Context, vpc, gateway string) error {
	return s.demolish(ctx, time.Time{}, func() (survey, error) {
		found, err := s.survey(ctx, s.tags)
		found.vpcs = slices.DeleteFunc(found.vpcs, func(each types.Vpc) bool { return text(each.VpcId) == vpc })
		found.gateways = slices.DeleteFunc(found.gateways, func(each types.InternetGateway) bool { return text(each.InternetGatewayId) == gateway })
		found.groups = slices.DeleteFunc(found.groups, func(each types.SecurityGroup) bool { return text(each.VpcId) == vpc })
		return found, err
	})
}

// furthest returns the VPC that has machines, or else one whose firewall was made, or else the first.
func (s site) furthest(ctx context.Context, found survey) (string, error) {
	var ids []string
	for _, vpc := range found.vpcs {
		ids = append(ids, text(vpc.VpcId))
	}
	if len(ids) == 1 {
		return ids[0], nil
	}
	used, err := s.interfaces(ctx, where("vpc-id", ids...))
	if some(used) {
		return text(used[0].VpcId), nil
	}
	var walled string
	if some(found.groups) && slices.Contains(ids, text(found.groups[0].VpcId)) {
		walled = text(found.groups[0].VpcId)
	}
	return cmp.Or(walled, slices.Min(ids)), err
}

// DeleteGrounds implements cloud.Cloud.
func (c *Cloud) DeleteGrounds(ctx context.Context, account cloud.Account, grounds model.Grounds) error {
	return c.atSite(ctx, account, grounds, func(s site) error {
		return s.demolish(ctx, time.Now(), func() (survey, error) { return s.survey(ctx, s.tags) })
	})
}
