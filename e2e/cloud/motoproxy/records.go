package motoproxy

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A kind is one sort of thing, as the API lists it.
type kind struct {
	// prefix begins an ID, parameter names one in a request, and missing is the code for an unknown one.
	prefix, parameter, missing string
	// describe is the action, and items the path to each thing in its reply.
	describe, items string
	// filters have the path of the value that each looks at.
	filters map[string]string
}

var (
	instances = &kind{"i-", "InstanceId", "InvalidInstanceID.NotFound", "DescribeInstances", "reservationSet/item/instancesSet/item",
		map[string]string{"instance-id": "instanceId", "vpc-id": "vpcId"}}
	volumes = &kind{"vol-", "VolumeId", "InvalidVolume.NotFound", "DescribeVolumes", "volumeSet/item",
		map[string]string{"volume-id": "volumeId"}}
	modifications = &kind{"modification-", "", "", "DescribeVolumesModifications", "volumeModificationSet/item",
		map[string]string{"volume-id": "volumeId"}}
	vpcs = &kind{"vpc-", "VpcId", "InvalidVpcID.NotFound", "DescribeVpcs", "vpcSet/item",
		map[string]string{"vpc-id": "vpcId"}}
	subnets = &kind{"subnet-", "SubnetId", "InvalidSubnetID.NotFound", "DescribeSubnets", "subnetSet/item",
		map[string]string{"vpc-id": "vpcId", "availability-zone": "availabilityZone"}}
	gateways = &kind{"igw-", "InternetGatewayId", "InvalidInternetGatewayID.NotFound", "DescribeInternetGateways", "internetGatewaySet/item",
		map[string]string{"attachment.vpc-id": "attachmentSet/item/vpcId"}}
	tables = &kind{"rtb-", "RouteTableId", "InvalidRouteTableID.NotFound", "DescribeRouteTables", "routeTableSet/item",
		map[string]string{"vpc-id": "vpcId", "association.main": "associationSet/item/main"}}
	groups = &kind{"sg-", "GroupId", "InvalidGroup.NotFound", "DescribeSecurityGroups", "securityGroupInfo/item",
		map[string]string{"vpc-id": "vpcId", "ip-permission.group-id": "ipPermissions/item/groups/item/groupId"}}
	interfaces = &kind{"eni-", "NetworkInterfaceId", "InvalidNetworkInterfaceID.NotFound", "DescribeNetworkInterfaces", "networkInterfaceSet/item",
		map[string]string{"vpc-id": "vpcId", "subnet-id": "subnetId", "group-id": "groupSet/item/groupId"}}
	images = &kind{"ami-", "ImageId", "InvalidAMIID.NotFound", "DescribeImages", "imagesSet/item",
		map[string]string{"name": "name", "architecture": "architecture", "state": "imageState"}}

	kinds = []*kind{instances, volumes, modifications, vpcs, subnets, gateways, tables, groups, interfaces, images}
)

func kindOf(id string) *kind {
	for _, each := range kinds {
		if strings.HasPrefix(id, each.prefix) {
			return each
		}
	}
	return nil
}

// A record is the history of one thing.
type record struct {
	id       string
	versions []version
}

// A version has no node once the thing is gone.
type version struct {
	since time.Time
	*node
}

func (r *record) at(moment time.Time) *node {
	if r == nil {
		return nil
	}
	for _, each := range slices.Backward(r.versions) {
		if !each.since.After(moment) {
			return each.node
		}
	}
	return nil
}

func (p *Proxy) record(id string) *record {
	for _, each := range slices.Backward(p.records[kindOf(id)]) {
		if each.id == id {
			return each
		}
	}
	return nil
}

// now returns a thing as it truly is, or nil.
func (p *Proxy) now(id string) *node { return p.record(id).at(time.Now()) }

// having returns the things of a kind that exist, and that a filter, if one is named, would select.
func (p *Proxy) having(of *kind, filter, value string) (found []*node) {
	for _, each := range p.records[of] {
		if thing := each.at(time.Now()); thing != nil && (filter == "" || slices.Contains(thing.texts(of.filters[filter]), value)) {
			found = append(found, thing)
		}
	}
	return found
}

func (p *Proxy) publish(id string, thing *node) {
	known := p.record(id)
	if known == nil {
		known = &record{id: id}
		p.records[kindOf(id)] = append(p.records[kindOf(id)], known)
	}
	known.versions = append(known.versions, version{time.Now(), thing})
}

// fetch returns a thing as moto has it, or nil.
func (p *Proxy) fetch(id string) *node {
	of := kindOf(id)
	answer, _ := p.forward(url.Values{"Action": {of.describe}, of.parameter + ".1": {id}})
	return append(answer.all(of.items), nil)[0]
}

func (p *Proxy) refresh(ids ...string) {
	for _, id := range ids {
		p.publish(id, p.fetch(id))
	}
}

// unseen refuses a write that names something that is gone, or too new for reads to show.
func (p *Proxy) unseen(form url.Values) *Refusal {
	for name, values := range form {
		id, of := values[0], kindOf(values[0])
		if of == nil || of == images || strings.HasPrefix(name, "Tag") || strings.HasSuffix(name, "Name") || strings.HasSuffix(name, "Description") {
			continue
		}
		if p.now(id) == nil || p.record(id).at(time.Now().Add(-p.options.Lag)) == nil {
			return refuse(of.missing, "The ID '%s' does not exist", id)
		}
	}
	return nil
}

func numbered(form url.Values, name string) (values []string) {
	for i := 1; form.Has(name + "." + strconv.Itoa(i)); i++ {
		values = append(values, form.Get(name+"."+strconv.Itoa(i)))
	}
	return values
}

// list answers from the past. Its token is a place in the records, which are only ever added to.
func (p *Proxy) list(of *kind, form url.Values) (*node, *Refusal) {
	moment, ids := time.Now().Add(-p.options.Lag), numbered(form, of.parameter)
	for _, id := range ids {
		if p.record(id).at(moment) == nil {
			return nil, refuse(of.missing, "The ID '%s' does not exist", id)
		}
	}
	selects, refusal := of.selector(form)
	if refusal != nil {
		return nil, refusal
	}
	first, _ := strconv.Atoi(form.Get("NextToken"))
	var page []*node
	next := ""
	for place := first; place < len(p.records[of]); place++ {
		each := p.records[of][place]
		thing := each.at(moment)
		if thing == nil || len(ids) > 0 && !slices.Contains(ids, each.id) || !selects(thing) {
			continue
		}
		if len(page) == cmp.Or(p.options.PageSize, 1000) {
			next = strconv.Itoa(place)
			break
		}
		page = append(page, thing)
	}
	for _, name := range slices.Backward(strings.Split(strings.TrimSuffix(of.items, "/item"), "/")) {
		page = []*node{branch(name, page...)}
	}
	return branch(of.describe+"Response", page...).with(leaf("nextToken", next)), nil
}

func (k *kind) selector(form url.Values) (func(*node) bool, *Refusal) {
	var tests []func(*node) bool
	add := func(values []string, read func(*node) []string) {
		for i, value := range values {
			values[i] = strings.ReplaceAll(regexp.QuoteMeta(value), `\*`, ".*")
		}
		pattern := regexp.MustCompile("^(" + strings.Join(values, "|") + ")$")
		tests = append(tests, func(thing *node) bool { return slices.ContainsFunc(read(thing), pattern.MatchString) })
	}
	if owners := numbered(form, "Owner"); len(owners) > 0 {
		add(owners, func(image *node) []string { return []string{image.get("imageOwnerId"), image.get("imageOwnerAlias")} })
	}
	for i := 1; form.Has(fmt.Sprintf("Filter.%d.Name", i)); i++ {
		name, values := form.Get(fmt.Sprintf("Filter.%d.Name", i)), numbered(form, fmt.Sprintf("Filter.%d.Value", i))
		switch key, isTag := strings.CutPrefix(name, "tag:"); {
		case isTag:
			add(values, func(thing *node) []string { return tag(thing, key) })
		case k.filters[name] == "":
			return nil, refuse("InvalidParameterValue", "The filter '%s' is invalid", name)
		default:
			add(values, func(thing *node) []string { return thing.texts(k.filters[name]) })
		}
	}
	return func(thing *node) bool {
		return !slices.ContainsFunc(tests, func(passes func(*node) bool) bool { return !passes(thing) })
	}, nil
}

func tag(thing *node, key string) []string {
	for _, each := range thing.all("tagSet/item") {
		if each.get("key") == key {
			return []string{each.get("value")}
		}
	}
	return nil
}

// A claim is the request that first used a client token, and its answer as of now.
type claim struct {
	request string
	answer  func() *node
}

// once keeps client tokens, for ever. As on EC2, that of a launch holds within one zone.
func (p *Proxy) once(form url.Values, create func(url.Values) (func() *node, *Refusal)) (*node, *Refusal) {
	const longest = 64
	token, request := form.Get("ClientToken"), form.Encode()
	if len(token) > longest {
		return nil, refuse("InvalidParameterValue", "The client token is too long")
	}
	key := form.Get("Action") + " " + token + " " + p.now(form.Get("NetworkInterface.1.SubnetId")).get("availabilityZone")
	if earlier, used := p.tokens[key]; used && token != "" {
		if earlier.request != request {
			return nil, refuse("IdempotentParameterMismatch", "Arguments on this idempotent request are inconsistent with arguments used in previous request(s).")
		}
		return earlier.answer(), nil
	}
	answer, refusal := create(form)
	if refusal != nil {
		return nil, refusal
	}
	p.tokens[key] = claim{request, answer}
	return answer(), nil
}
