package ec2

import (
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/drover/drover/internal/provider/cloud"
)

// tagName is the one that the AWS console shows.
const tagName = "Name"

// tags go on a thing as it is made, and find it again.
type tags map[string]string

func (s session) ours() tags { return tags{cloud.TagInstallation: s.installation} }

func (s session) ofGrounds(cluster, name string) tags {
	return s.ours().with(cloud.TagCluster, cluster).with(cloud.TagGrounds, name)
}

func (s session) ofMachine(ref cloud.Ref) tags {
	return s.ours().with(cloud.TagCluster, ref.ClusterID).with(cloud.TagMachine, ref.ID)
}

func (t tags) with(key, value string) tags {
	more := maps.Clone(t)
	more[key] = value
	return more
}

func (t tags) filters() []types.Filter {
	var filters []types.Filter
	for _, key := range slices.Sorted(maps.Keys(t)) {
		filters = append(filters, where("tag:"+key, t[key]))
	}
	return filters
}

// on lists them in one order always, since a client token stands for one exact request.
func (t tags) on(kinds ...types.ResourceType) []types.TagSpecification {
	var list []types.Tag
	for _, key := range slices.Sorted(maps.Keys(t)) {
		list = append(list, types.Tag{Key: &key, Value: aws.String(t[key])})
	}
	var specifications []types.TagSpecification
	for _, kind := range kinds {
		specifications = append(specifications, types.TagSpecification{ResourceType: kind, Tags: list})
	}
	return specifications
}

func tagsOf(list []types.Tag) tags {
	found := tags{}
	for _, tag := range list {
		found[text(tag.Key)] = text(tag.Value)
	}
	return found
}

func where(name string, values ...string) types.Filter {
	return types.Filter{Name: &name, Values: values}
}

func text(value *string) string { return aws.ToString(value) }
