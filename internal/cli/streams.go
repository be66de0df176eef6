package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
)

// stream prints items as produce finds them. As JSON they make one list, which is closed however
// the stream ends, so that even --follow gives one value.
func stream[Item any](ctx context.Context, a *app, name string, text func(Item) screen.Text, produce func(emit func(Item) error) error) error {
	opening := `{"` + name + `": [`
	separator := opening
	err := produce(func(item Item) error {
		if a.format != formatJSON {
			a.stdout.Lines(text(item))
			return nil
		}
		data, err := json.Marshal(item)
		if err != nil {
			return err
		}
		defer func() { separator = "," }()
		return a.writeRaw(append([]byte(separator+"\n  "), data...))
	})
	interrupted := err != nil && ctx.Err() != nil
	if a.format == formatJSON {
		closing := "\n]"
		if separator == opening {
			closing = opening + "]"
		}
		if err != nil && !interrupted {
			data, _ := json.Marshal(asFailure(err)) // It is plain data.
			closing += `, "error": ` + string(data)
		}
		if unwritten := a.writeRaw([]byte(closing + "}\n")); err == nil {
			err = unwritten
		}
	}
	if interrupted {
		return exit(exitInterrupted) // That is how following ends: there is nothing to resume.
	}
	return err
}

func (a *app) logsCommand() *cobra.Command {
	var query api.LogQuery
	command := &cobra.Command{
		Use:   "logs CLUSTER NODE",
		Short: "Print the log of a node's member",
		Long:  "On a node with several it takes one that keeps failing, or else the main one, and names the others.",
		Example: `drover logs coord main-1 --lines 50
drover logs coord main-1 --follow
drover logs apps work-1 --member containerd`,
	}
	command.Flags().StringVarP(&query.Member, "member", "m", "", "the `NAME` of one of the node's members")
	command.Flags().BoolVarP(&query.Follow, "follow", "f", false, "go on printing until Ctrl-C")
	lines := command.Flags().UintP("lines", "n", 0, "start with only the last `COUNT` lines; 0 means all")
	command.RunE = a.served(func(ctx context.Context, service api.Service, args []string) error {
		query.Cluster, query.Node, query.Lines = args[0], args[1], int(min(*lines, mostLines))
		log, err := service.Logs(ctx, query)
		if api.HasCode(err, api.CodeInvalid) && query.Member == "" {
			if query.Member = a.likelyMember(ctx, service, query); query.Member != "" {
				log, err = service.Logs(ctx, query)
			}
		}
		if err != nil {
			return err
		}
		defer log.Close()
		text := func(line string) screen.Text { return screen.Text(screen.Clean(line)) }
		return stream(ctx, a, "lines", text, func(emit func(string) error) error {
			if query.Follow && a.remote() {
				return a.followLog(ctx, &logFollower{service: service, query: query, emit: emit}, log)
			}
			return eachLine(log, emit)
		})
	})
	return a.withArgs(command)
}

// likelyMember chooses among a node's members, and says which it chose. It returns nothing if it cannot.
func (a *app) likelyMember(ctx context.Context, service api.Service, query api.LogQuery) string {
	status, _ := service.Status(ctx, query.Cluster) // Without it, the refusal stands.
	at := slices.IndexFunc(status.Nodes, func(node api.NodeStatus) bool { return node.Name == query.Node || node.Host == api.HostID(query.Node) })
	if at < 0 {
		return ""
	}
	node := status.Nodes[at]
	node.Members = slices.DeleteFunc(node.Members, func(member api.MemberStatus) bool { return member.State == "absent" })
	chosen := mainMember(node)
	if at := slices.IndexFunc(node.Members, func(member api.MemberStatus) bool { return member.State == "crashing" }); at >= 0 {
		chosen = node.Members[at]
	}
	var others []string
	for _, member := range node.Members {
		if member.Name != chosen.Name {
			others = append(others, member.Name)
		}
	}
	if others != nil {
		a.stderr.Line("This is the log of %s. For another, add --member with one of: %s", screen.Bold.Of(chosen.Name), strings.Join(others, ", "))
	}
	return chosen.Name
}

// mostLines keeps a count from overflowing.
const mostLines = 1 << 30

// eachLine cuts a line of over a mebibyte into several, so that no log can use up the memory.
func eachLine(log io.Reader, emit func(string) error) error {
	reader := bufio.NewReaderSize(log, 1<<20)
	for {
		line, err := reader.ReadSlice('\n')
		if len(line) > 0 {
			if err := emit(strings.TrimRight(string(line), "\r\n")); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
}

func (a *app) eventsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "events [CLUSTER]",
		Short: "Tell what has happened to all clusters, or to one, oldest first",
		Example: `drover events coord
drover events --follow`,
	}
	follow := command.Flags().BoolP("follow", "f", false, "go on printing until Ctrl-C")
	lines := command.Flags().UintP("lines", "n", 0, "start with only the last `COUNT` events; 0 means all")
	command.RunE = a.served(func(ctx context.Context, service api.Service, args []string) error {
		query := api.EventQuery{Cluster: optional(args, 0), Limit: int(min(*lines, mostLines)), Latest: *lines > 0}
		empty := true
		text := func(event api.Event) screen.Text {
			empty = false
			return a.eventLine(event)
		}
		err := stream(ctx, a, "events", text, func(emit func(api.Event) error) error {
			return a.eachEvent(ctx, service, query, *follow, emit)
		})
		if err == nil && empty && a.format != formatJSON {
			a.stdout.Line("Nothing has happened yet.")
		}
		return err
	})
	return a.withArgs(command)
}

func (a *app) eventLine(event api.Event) screen.Text {
	return screen.Format("%s  %s: %s", screen.Faint.Of(moment(event.Time)), screen.Bold.Of(event.Cluster), a.eventText(event))
}

// eachEvent pages through the events that a query begins.
func (a *app) eachEvent(ctx context.Context, service api.Service, query api.EventQuery, follow bool, emit func(api.Event) error) error {
	for trouble := (outage{}); ; {
		if !query.Latest {
			query.Limit = eventPage
		}
		events, err := service.Events(ctx, query)
		if query.Wait > 0 && a.remote() && trouble.outlast(ctx, err) {
			continue
		}
		if trouble = (outage{}); err != nil {
			return err
		}
		for _, event := range events {
			if err := emit(event); err != nil {
				return err
			}
			query.After = event.ID
		}
		if !follow && (query.Latest || len(events) == 0) {
			return nil
		}
		if query.Latest = false; follow {
			query.Wait = 20 * time.Second
		}
	}
}
