//go:build e2e

package etcdclient

import (
	"fmt"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/harness"
)

// Spontaneous knows that etcd moves its cluster version, and ends a complete downgrade, on timers of its own.
func Spontaneous(step api.Step) bool {
	return step.Resource == "cluster-version" || step.Resource == "downgrade" && step.Reason == "end the downgrade"
}

// RequireVoters fails unless etcd's members are exactly the nodes, and all vote.
func RequireVoters(c *harness.Cluster, voters []api.NodeStatus) {
	c.T.Helper()
	var nodes, members []string
	for _, node := range voters {
		nodes = append(nodes, fmt.Sprintf("%s [https://%s:2380] learner=false", node.Name, node.Address))
	}
	for _, member := range Members(c) {
		members = append(members, fmt.Sprintf("%s %v learner=%t", member.GetName(), member.GetPeerURLs(), member.GetIsLearner()))
	}
	slices.Sort(nodes)
	if slices.Sort(members); !slices.Equal(members, nodes) {
		c.T.Fatalf("etcd's members are %q, want %q", members, nodes)
	}
}
