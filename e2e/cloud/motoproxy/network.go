package motoproxy

import (
	"cmp"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/e2e/cloud/backing"
)

// changeNetwork passes on any other write, and records the thing that it made or changed.
func (p *Proxy) changeNetwork(form url.Values) (*node, *Refusal) {
	action := form.Get("Action")
	if refusal := p.forbidden(action, form); refusal != nil {
		return nil, refusal
	}
	answer, refusal := p.forward(form)
	if refusal != nil {
		return nil, refusal
	}
	id := cmp.Or(
		answer.get("vpc/vpcId"), answer.get("subnet/subnetId"), answer.get("internetGateway/internetGatewayId"), answer.get("groupId"),
		answer.get("networkInterface/networkInterfaceId"), answer.get("routeTable/routeTableId"),
		form.Get("NetworkInterfaceId"), form.Get("RouteTableId"), form.Get("InternetGatewayId"), form.Get("GroupId"), form.Get("SubnetId"), form.Get("VpcId"),
	)
	if strings.HasPrefix(action, "Delete") && action != "DeleteRoute" {
		p.publish(id, nil)
	} else {
		p.refresh(id)
	}
	switch {
	case action == "CreateVpc":
		made, _ := p.forward(url.Values{"Action": {tables.describe}, "Filter.1.Name": {"vpc-id"}, "Filter.1.Value.1": {id}})
		p.publish(made.get(tables.items+"/routeTableId"), made.all(tables.items)[0])
	case action == "DeleteVpc":
		p.publish(p.having(tables, "vpc-id", id)[0].get("routeTableId"), nil)
	case strings.HasSuffix(action, "SecurityGroupIngress"):
		for _, m := range p.machines {
			if m.backed && m.alive() && slices.Contains(groupsOf(m), id) {
				p.filter(m)
			}
		}
	}
	return answer, nil
}

func (p *Proxy) forbidden(action string, form url.Values) *Refusal {
	vpc, group, blocked := form.Get("VpcId"), form.Get("GroupId"), false
	switch action {
	case "DeleteSecurityGroup":
		blocked = len(p.having(interfaces, "group-id", group)) > 0 ||
			slices.ContainsFunc(p.having(groups, "ip-permission.group-id", group), func(other *node) bool { return other.get("groupId") != group })
	case "DeleteSubnet":
		blocked = len(p.having(interfaces, "subnet-id", form.Get("SubnetId"))) > 0
	case "DetachInternetGateway":
		blocked = slices.ContainsFunc(p.having(instances, "vpc-id", vpc), func(each *node) bool { return each.get("ipAddress") != "" })
	case "DeleteVpc":
		blocked = len(p.having(subnets, "vpc-id", vpc))+len(p.having(groups, "vpc-id", vpc))+len(p.having(gateways, "attachment.vpc-id", vpc)) > 0
	case "AttachInternetGateway":
		if has := p.having(gateways, "attachment.vpc-id", vpc); len(has) > 0 && has[0].get("internetGatewayId") != form.Get("InternetGatewayId") {
			return refuse("InvalidParameterValue", "Network %s already has an internet gateway attached", vpc)
		}
	case "CreateRoute":
		if p.now(form.Get("GatewayId")).get("attachmentSet/item/vpcId") != p.now(form.Get("RouteTableId")).get("vpcId") {
			return refuse("InvalidParameterValue", "The route table and the network gateway belong to different networks")
		}
	}
	if blocked {
		return refuse("DependencyViolation", "The resource has dependencies and cannot be deleted.")
	}
	return nil
}

func (p *Proxy) rangeOf(vpc string) netip.Prefix {
	return netip.MustParsePrefix(p.now(vpc).get("cidrBlock"))
}

func groupsOf(m *machine) []string {
	return m.shown.texts("networkInterfaceSet/item/groupSet/item/groupId")
}

// filter gives a machine its groups' rules. A group as a source stands for its whole VPC here.
func (p *Proxy) filter(m *machine) {
	var openings []backing.Opening
	for _, group := range groupsOf(m) {
		for _, rule := range p.now(group).all("ipPermissions/item") {
			var opening backing.Opening
			if protocol := rule.get("ipProtocol"); protocol != "-1" {
				opening.Protocol = protocol
				opening.From, _ = strconv.Atoi(rule.get("fromPort"))
				opening.To, _ = strconv.Atoi(rule.get("toPort"))
			}
			for _, source := range rule.texts("ipRanges/item/cidrIp") {
				opening.Sources = append(opening.Sources, netip.MustParsePrefix(source))
			}
			if len(rule.all("groups/item")) > 0 {
				opening.Sources = append(opening.Sources, p.rangeOf(m.shown.get("vpcId")))
			}
			if len(opening.Sources) > 0 {
				openings = append(openings, opening)
			}
		}
	}
	_ = p.broken(p.backing.Filter(m.id, openings))
}
