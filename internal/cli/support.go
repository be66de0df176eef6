package cli

import (
	"archive/zip"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
	"github.com/drover/drover/internal/together"
)

const (
	// supportReaders keeps a few silent hosts from adding up their time-outs.
	supportReaders = 8
	supportEvents  = 1000
	supportLines   = 2000
)

// A supportPart is one file of a support bundle.
type supportPart struct {
	name string
	read func() ([]byte, error)
}

func (a *app) supportCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "support CLUSTER",
		Short: "Gather a cluster's status, history and logs into one file, for a report of a fault",
		Long: fmt.Sprintf("It has the last %d events and the last %d lines of each member's log, without the secrets that Drover knows. ", supportEvents, supportLines) +
			"What cannot be read is listed in missing.txt.",
		Example: `drover support coord
drover support coord --out /tmp/coord.zip`,
	}
	out := command.Flags().String("out", "", "write `FILE` in place of CLUSTER-support.zip")
	command.RunE = a.served(func(ctx context.Context, service api.Service, args []string) error {
		status, err := service.Status(ctx, args[0])
		if err != nil {
			return err
		}
		file, parts := cmp.Or(*out, status.Name+"-support.zip"), a.supportParts(ctx, service, status)
		var missing []string
		err = replaceFile(file, privateFile, func(draft *os.File) (err error) {
			missing, err = a.zipParts(draft, parts)
			return cmp.Or(ctx.Err(), err)
		})
		if ctx.Err() != nil {
			return exit(exitInterrupted)
		} else if err != nil {
			return api.Errorf(api.CodeFailed, "cannot write %s: %v", file, cause(err)).WithRemedy("Name another file with --out.")
		}
		return answer(a, map[string]any{"file": file, "missing": orEmpty(missing)}, func() (lines []screen.Text) {
			for _, gap := range missing {
				lines = append(lines, a.warning("", "it lacks "+gap))
			}
			return append(lines, screen.Format("Wrote %s. It has addresses, settings and logs: read it before you pass it on.", file))
		})
	})
	return a.withArgs(command)
}

func (a *app) supportParts(ctx context.Context, service api.Service, status api.Status) []supportPart {
	cluster := status.Name
	parts := []supportPart{
		{"version.json", func() ([]byte, error) { return indented(a.build(), nil) }},
		{"status.json", func() ([]byte, error) { return indented(filled(status), nil) }},
		{"why.json", func() ([]byte, error) { return indented(service.Why(ctx, cluster)) }},
		{"history.json", func() ([]byte, error) { return indented(service.History(ctx, cluster)) }},
		{"operations.json", func() ([]byte, error) { return indented(service.Operations(ctx, cluster)) }},
		{"events.json", func() ([]byte, error) {
			return indented(service.Events(ctx, api.EventQuery{Cluster: cluster, Limit: supportEvents, Latest: true}))
		}},
	}
	for _, node := range status.Nodes {
		for _, member := range node.Members {
			query := api.LogQuery{Cluster: cluster, Node: node.Name, Member: member.Name, Lines: supportLines}
			parts = append(parts, supportPart{path.Join("logs", node.Name, cmp.Or(member.Name, member.Role)+".log"), func() ([]byte, error) {
				log, err := service.Logs(ctx, query)
				if err != nil {
					return nil, err
				}
				defer log.Close()
				return io.ReadAll(log)
			}})
		}
	}
	return parts
}

func indented[Value any](value Value, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	return json.MarshalIndent(value, "", "  ")
}

// zipParts goes on past a part that cannot be read, since a broken cluster is the one that needs a bundle.
func (a *app) zipParts(to io.Writer, parts []supportPart) (missing []string, err error) {
	archive := zip.NewWriter(to)
	add := func(name string, data []byte) error {
		file, err := archive.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Deflate, Modified: a.Now()})
		if err == nil {
			_, err = file.Write(data)
		}
		return err
	}
	var turn sync.Mutex
	err = cmp.Or(together.Each(parts, supportReaders, func(_ int, part supportPart) error {
		data, err := part.read()
		turn.Lock()
		defer turn.Unlock()
		if err != nil {
			missing = append(missing, part.name+": "+err.Error())
			return nil
		}
		return add(part.name, data)
	})...)
	if slices.Sort(missing); err == nil && missing != nil {
		err = add("missing.txt", []byte(strings.Join(missing, "\n")+"\n"))
	}
	return missing, cmp.Or(err, archive.Close())
}
