package console

import (
	"cmp"
	"context"
	"hash/fnv"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/drover/drover/api"
)

const (
	logLines    = 300
	longestLine = 4 << 10
	mostLog     = 8 << 20
)

type logView struct {
	Node, Member string
	// Members is set if the node has several.
	Members []string
	Lines   []logLine
}

// A logLine keeps its ID as the log moves on, so that a reader keeps their place.
type logLine struct{ ID, Text string }

func (v *visit) logs() (page, error) {
	view, err := v.storedCluster("logs")
	if err != nil || len(view.Nodes) == 0 {
		return view.page("logs"), err
	}
	log := &view.Log
	log.Node, log.Member = cmp.Or(v.field("node"), view.Nodes[0].Name), v.field("member")
	text, err := v.readLog(view.Name, log)
	// Only the machine knows a node's members.
	if log.Member != "" || api.HasCode(err, api.CodeInvalid) {
		log.Members = v.membersOf(view.Name, log.Node)
	}
	if log.Member == "" && len(log.Members) > 0 {
		log.Member = log.Members[0]
		text, err = v.readLog(view.Name, log)
	}
	log.Lines, view.Refusal = linesOf(text), mendable(err)
	return view.page("logs"), nil
}

func (v *visit) membersOf(cluster, name string) (members []string) {
	status, _ := v.client.Status(v.ctx, cluster) // The log's own error says what is wrong.
	for _, n := range status.Nodes {
		for _, member := range n.Members {
			if n.Name == name {
				members = append(members, cmp.Or(member.Name, member.Role))
			}
		}
	}
	return members
}

func (v *visit) readLog(cluster string, of *logView) (string, error) {
	ctx, cancel := context.WithTimeout(v.ctx, 3*firstLook)
	defer cancel()
	var text []byte
	log, err := v.client.Logs(ctx, api.LogQuery{Cluster: cluster, Node: of.Node, Member: of.Member, Lines: logLines})
	if err == nil {
		defer log.Close()
		text, err = io.ReadAll(io.LimitReader(log, mostLog))
	}
	if ctx.Err() != nil {
		err = api.Errorf(api.CodeUnavailable, "the machine of %s does not answer", of.Node)
	}
	return string(text), err
}

func linesOf(text string) (lines []logLine) {
	colours, seen := regexp.MustCompile(`\x1b\[[0-9;]*m`), map[uint64]int{}
	for line := range strings.Lines(colours.ReplaceAllString(text, "")) {
		if line = strings.TrimRight(line, "\r\n"); len(line) > longestLine {
			line = line[:longestLine] + "…"
		}
		sum := fnv.New64a()
		sum.Write([]byte(line))
		key := sum.Sum64()
		seen[key]++
		lines = append(lines, logLine{"l" + strconv.FormatUint(key, 36) + "-" + strconv.Itoa(seen[key]), strings.ToValidUTF8(line, "�")})
	}
	return lines
}
