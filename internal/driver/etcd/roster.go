package etcd

import (
	"slices"
	"strconv"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
)

// A roster is etcd's member list, matched to nodes.
type roster struct {
	clusterID uint64
	byNode    map[string]*pb.Member
	strangers []*pb.Member
}

// readRoster matches by peer URL, which a member has before it first runs. A seat that bears
// another name was left by an earlier holder of the address.
func readRoster(view *model.View, list *pb.MemberListResponse) *roster {
	nodes := map[string]string{}
	for _, node := range nodesByAge(view) {
		nodes[peerURL(driver.AddressOf(view, node))] = node
	}
	r := &roster{clusterID: list.GetHeader().GetClusterId(), byNode: map[string]*pb.Member{}}
	for _, member := range list.GetMembers() {
		urls := member.GetPeerURLs()
		at := slices.IndexFunc(urls, func(url string) bool {
			return nodes[url] != "" && (member.GetName() == "" || member.GetName() == nodes[url])
		})
		if at < 0 {
			r.strangers = append(r.strangers, member)
			continue
		}
		r.byNode[nodes[urls[at]]] = member
	}
	return r
}

// isOurs reports whether the list seats at least half of the members that are known to have
// joined. A member that was given other data, or forced into a cluster of its own, lists few.
func (r *roster) isOurs(view *model.View) bool {
	joined, listed := 0, 0
	for id, marks := range view.State.Members {
		if machine, exists := view.State.Machines[id.Node()]; marks.Joined && exists && !machine.Leaving {
			joined++
			if r.byNode[id.Node()] != nil {
				listed++
			}
		}
	}
	return len(r.byNode) > 0 && 2*listed >= joined
}

func (r *roster) group(leader uint64) model.Group {
	group := model.Group{Seats: map[model.MemberID]model.Seat{}}
	for node, member := range r.byNode {
		group.Seats[memberOf(node)] = seat(member)
		if member.GetID() == leader {
			group.Leader = memberOf(node)
		}
	}
	for _, member := range r.strangers {
		group.Strangers = append(group.Strangers, model.Stranger{
			ID:        formatID(member.GetID()),
			Seat:      seat(member),
			Abandoned: member.GetIsLearner() && member.GetName() == "",
			Address:   strings.Join(member.GetPeerURLs(), ","),
		})
	}
	return group
}

func (r *roster) stranger(id string) *pb.Member {
	for _, member := range r.strangers {
		if formatID(member.GetID()) == id {
			return member
		}
	}
	return nil
}

func seat(member *pb.Member) model.Seat {
	if member.GetIsLearner() {
		return model.Learner
	}
	return model.Seated
}

// formatID writes an ID as etcdctl does.
func formatID(id uint64) string { return strconv.FormatUint(id, 16) }
