package ec2

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"strings"
	"time"
	"unicode"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

const everyProtocol = "-1"

// An opening is one rule of a security group. Its source is an address range, a group or a prefix list.
type opening struct {
	protocol string
	from, to int32
	source   string
}

// openings have each one's purpose.
type openings map[opening]string

func (s site) ensureFirewall(ctx context.Context, vpc string) error {
	created := false
	var sent openings
	var sentAt time.Time
	return s.await(ctx, "the security group "+s.title(), func() (bool, error) {
		shown, err := s.groups(ctx, append(s.tags.filters(), where("vpc-id", vpc))...)
		if err != nil || created && !some(shown) {
			return false, err
		}
		if !some(shown) {
			created = true
			_, err := s.CreateSecurityGroup(ctx, &sdk.CreateSecurityGroupInput{
				VpcId: &vpc, GroupName: aws.String(s.title()), TagSpecifications: s.tagging(types.ResourceTypeSecurityGroup),
				Description: aws.String("Kept by Drover, which removes rules that others add"),
			})
			return false, unless(err, "InvalidGroup.Duplicate")
		}
		has := openingsOf(shown[0])
		wanted, err := openingsFor(s.Rules, text(shown[0].GroupId))
		missing, extra := wanted.without(has), has.without(wanted)
		if done := len(missing)+len(extra) == 0; done || err != nil {
			return done, err
		}
		if maps.Equal(has, sent) && time.Since(sentAt) < s.Lag {
			return false, nil
		}
		sent, sentAt = has, time.Now()
		return false, s.amend(ctx, shown[0].GroupId, missing, extra)
	})
}

// amend opens before it closes, so that no one who may come in is shut out meanwhile. If the read
// was stale, AWS refuses the whole request, and the next turn tries again.
func (s site) amend(ctx context.Context, group *string, missing, extra openings) error {
	if len(missing) > 0 {
		_, err := s.AuthorizeSecurityGroupIngress(ctx, &sdk.AuthorizeSecurityGroupIngressInput{GroupId: group, IpPermissions: missing.permissions()})
		if err != nil {
			return unlessGone(unless(err, "InvalidPermission.Duplicate"))
		}
	}
	if len(extra) == 0 {
		return nil
	}
	_, err := s.RevokeSecurityGroupIngress(ctx, &sdk.RevokeSecurityGroupIngressInput{GroupId: group, IpPermissions: extra.permissions()})
	return unlessGone(err)
}

func openingsFor(rules []model.Rule, group string) (openings, error) {
	wanted := openings{}
	for _, rule := range rules {
		each := opening{protocol: cmp.Or(rule.Protocol, everyProtocol)}
		if rule.Protocol != "" {
			each.from, each.to = int32(rule.Port), int32(cmp.Or(rule.Port, 65535))
		}
		if rule.Members {
			each.source = group
			wanted[each] = rule.Purpose
		}
		for _, source := range rule.Sources {
			prefix, err := netip.ParsePrefix(source)
			if err != nil {
				return nil, failure(api.CodeInvalid, "the firewall's rule for %s has %q, which is not an address range", rule.Purpose, source)
			}
			each.source = prefix.Masked().String()
			wanted[each] = rule.Purpose
		}
	}
	return wanted, nil
}

func openingsOf(group types.SecurityGroup) openings {
	found := openings{}
	for _, permission := range group.IpPermissions {
		add := func(source *string) {
			each := opening{protocol: text(permission.IpProtocol), source: text(source)}
			if each.protocol != everyProtocol {
				each.from, each.to = aws.ToInt32(permission.FromPort), aws.ToInt32(permission.ToPort)
			}
			found[each] = ""
		}
		for _, each := range permission.IpRanges {
			add(each.CidrIp)
		}
		for _, each := range permission.Ipv6Ranges {
			add(each.CidrIpv6)
		}
		for _, each := range permission.UserIdGroupPairs {
			add(each.GroupId)
		}
		for _, each := range permission.PrefixListIds {
			add(each.PrefixListId)
		}
	}
	return found
}

func (o openings) without(others openings) openings {
	left := maps.Clone(o)
	for each := range others {
		delete(left, each)
	}
	return left
}

func (o openings) permissions() []types.IpPermission {
	var list []types.IpPermission
	for each, purpose := range o {
		permission := types.IpPermission{IpProtocol: &each.protocol}
		if each.protocol != everyProtocol {
			permission.FromPort, permission.ToPort = &each.from, &each.to
		}
		switch note := description(purpose); {
		case strings.HasPrefix(each.source, "sg-"):
			permission.UserIdGroupPairs = []types.UserIdGroupPair{{GroupId: &each.source, Description: note}}
		case strings.HasPrefix(each.source, "pl-"):
			permission.PrefixListIds = []types.PrefixListId{{PrefixListId: &each.source}}
		case strings.Contains(each.source, ":"):
			permission.Ipv6Ranges = []types.Ipv6Range{{CidrIpv6: &each.source, Description: note}}
		default:
			permission.IpRanges = []types.IpRange{{CidrIp: &each.source, Description: note}}
		}
		list = append(list, permission)
	}
	return list
}

// description keeps the characters that AWS takes.
func description(purpose string) *string {
	if purpose == "" {
		return nil
	}
	return aws.String(strings.Map(func(r rune) rune {
		if r < unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(" ._-:/(),", r)) {
			return r
		}
		return -1
	}, purpose))
}
