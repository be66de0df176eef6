package cli

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
)

// nodeLines gives a row to each member. If some node has several, it gives a row to each node, and
// to only those members that are not well, unless all are asked for.
func (a *app) nodeLines(status api.Status, allMembers bool) []screen.Text {
	nodes := status.Nodes
	if len(nodes) == 0 {
		return nil
	}
	if !slices.ContainsFunc(nodes, func(node api.NodeStatus) bool { return len(node.Members) > 1 }) {
		return singleMemberTable(nodes)
	}
	members := memberTable(nodes, allMembers)
	if !allMembers {
		members = append(members, "For every member: "+a.command("drover status %s --members", status.Name))
	}
	return paragraphs(nodeTable(nodes), members)
}

func singleMemberTable(nodes []api.NodeStatus) []screen.Text {
	rows := [][]screen.Text{screen.Header("NODE", "ZONE", "HOST", "ADDRESS", "PUBLIC", "TYPE", "ID", "ROLE", "STATE", "HEALTH", "VERSION", "PID", "CONFIG", "NOTES")}
	for _, node := range nodes {
		member := mainMember(node)
		rows = append(rows, append(placeCells(node), cell(member.Role), tinted(member.State), tinted(member.Health),
			cell(member.Version), cell(pid(member)), tinted(node.Config), notes(node, member)))
	}
	return placeTable(nodes, rows)
}

func nodeTable(nodes []api.NodeStatus) []screen.Text {
	rows := [][]screen.Text{screen.Header("NODE", "ZONE", "HOST", "ADDRESS", "PUBLIC", "TYPE", "ID", "HEALTHY", "VERSION", "CONFIG", "MEMBERS", "NOTES")}
	for _, node := range nodes {
		var names []string
		healthy, style := 0, screen.Green
		for _, member := range node.Members {
			name := memberName(member)
			if member.Leader {
				name += " (leader)"
			}
			if names = append(names, name); member.Health == "healthy" {
				healthy++
			} else {
				style = screen.Yellow
			}
		}
		rows = append(rows, append(placeCells(node), style.Format("%d/%d", healthy, len(node.Members)), cell(mainMember(node).Version),
			tinted(node.Config), cell(strings.Join(names, ", ")), notes(node, api.MemberStatus{})))
	}
	return placeTable(nodes, rows)
}

func memberTable(nodes []api.NodeStatus, all bool) []screen.Text {
	rows := [][]screen.Text{screen.Header("NODE", "MEMBER", "STATE", "HEALTH", "VERSION", "PID", "NOTES")}
	for _, node := range nodes {
		for _, member := range node.Members {
			// One that was stopped on request is as it should be.
			if all || member.Learner || member.Health != "healthy" && member.State != "stopped" {
				rows = append(rows, []screen.Text{screen.Bold.Of(node.Name), cell(memberName(member)), tinted(member.State),
					tinted(member.Health), cell(member.Version), cell(pid(member)), notes(api.NodeStatus{}, member)})
			}
		}
	}
	if len(rows) == 1 {
		return nil
	}
	return screen.Table("", rows)
}

func placeCells(node api.NodeStatus) []screen.Text {
	return []screen.Text{screen.Bold.Of(node.Name), cell(node.Zone), cell(node.Host), cell(node.Address), cell(node.Public), cell(node.Type), cell(node.CloudID)}
}

// placeTable lays out rows that start with placeCells, less the columns that no node has a use for.
func placeTable(nodes []api.NodeStatus, rows [][]screen.Text) []screen.Text {
	const address = 3
	for column := range placeCells(nodes[0]) {
		if column == address || slices.ContainsFunc(nodes, func(node api.NodeStatus) bool { return placeCells(node)[column] != cell("") }) {
			continue
		}
		for _, row := range rows {
			row[column] = ""
		}
	}
	return screen.Table("", rows)
}

func memberName(member api.MemberStatus) string { return cmp.Or(member.Name, member.Role) }

// mainMember returns the one that a node is there for, or else its first.
func mainMember(node api.NodeStatus) api.MemberStatus {
	for _, name := range []string{"apiserver", "kubelet"} {
		if at := slices.IndexFunc(node.Members, func(member api.MemberStatus) bool { return member.Name == name }); at >= 0 {
			return node.Members[at]
		}
	}
	if len(node.Members) == 0 {
		return api.MemberStatus{}
	}
	return node.Members[0]
}

func pid(member api.MemberStatus) string {
	if member.PID == 0 {
		return "-"
	}
	return strconv.Itoa(member.PID)
}

func notes(node api.NodeStatus, member api.MemberStatus) screen.Text {
	var words []string
	add := func(applies bool, word string) {
		if applies {
			words = append(words, word)
		}
	}
	add(member.Leader, "leader")
	add(member.Learner, "learner")
	add(node.Out, "out")
	add(node.Leaving, "leaving")
	add(member.Detail != "", member.Detail)
	return screen.Plain(strings.Join(words, ", "))
}
