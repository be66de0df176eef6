package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
)

func (a *app) statusCommand() *cobra.Command {
	var members bool
	var chosen selection
	command := a.withArgs(&cobra.Command{
		Use:   "status [CLUSTER]",
		Short: "Show the live state of all clusters, or of one and its nodes",
		Long:  "Through a server, a list of over 50 clusters shows them as last observed, and as text only those that need attention.",
		Example: `drover status
drover status --label env=prod --health degraded
drover status coord -o json`,
		SuggestFor: []string{"list", "ls", "get", "show", "describe"},
		RunE: a.served(func(ctx context.Context, service api.Service, args []string) error {
			if len(args) == 1 && chosen.narrows() {
				return api.Errorf(api.CodeInvalid, "name a cluster or choose among them, but not both")
			}
			if len(args) == 1 {
				status, err := service.Status(ctx, args[0])
				if err != nil {
					return err
				}
				return answer(a, filled(status), func() []screen.Text { return a.statusLines(status, members) })
			}
			return a.listClusters(ctx, service, chosen)
		}),
	})
	chosen.addTo(command)
	command.Flags().BoolVar(&members, "members", false, "list every member of nodes that have several, and not only those that are unwell")
	return command
}

// filled leaves no list of a status null.
func filled(status api.Status) api.Status {
	if status.Endpoints == nil {
		status.Endpoints = map[string][]string{}
	}
	for purpose, addresses := range status.Endpoints {
		status.Endpoints[purpose] = orEmpty(addresses)
	}
	status.Nodes = orEmpty(status.Nodes)
	for i := range status.Nodes {
		status.Nodes[i].Members = orEmpty(status.Nodes[i].Members)
	}
	if status.Kafka != nil {
		fillKafka(status.Kafka)
	}
	return status
}

func (a *app) clustersLines(clusters []api.Status) []screen.Text {
	if len(clusters) == 0 {
		return []screen.Text{"There are no clusters yet. To create one: " + a.command("drover apply -f FILE")}
	}
	rows := [][]screen.Text{screen.Header("CLUSTER", "KIND", "VERSION", "STATE", "HEALTH", "NODES", "OPERATION")}
	var warnings []screen.Text
	for _, cluster := range clusters {
		healthy := 0
		for _, node := range cluster.Nodes {
			if node.State == "healthy" || len(node.Members) > 0 && !slices.ContainsFunc(node.Members, func(m api.MemberStatus) bool { return m.Health != "healthy" }) {
				healthy++
			}
		}
		doing := careSummary(cluster)
		if cluster.Failure != nil {
			doing = failureSummary(cluster.Failure)
		}
		if cluster.Operation != nil {
			doing = screen.Format("%s: %s", cluster.Operation.Cause, standing(*cluster.Operation))
		}
		rows = append(rows, []screen.Text{screen.Bold.Of(cluster.Name), cell(cluster.Kind), cell(cluster.Version),
			tinted(cluster.State), tinted(cluster.Health), screen.Format("%d/%d", healthy, len(cluster.Nodes)), doing})
		for _, warning := range cluster.Warnings {
			warnings = append(warnings, a.warning("", cluster.Name+": "+warning))
		}
	}
	return paragraphs(screen.Table("", rows), warnings)
}

func (a *app) statusLines(status api.Status, allMembers bool) []screen.Text {
	lines := []screen.Text{screen.Format("%s is %s and %s: %s %s, revision %d%s", screen.Bold.Of(status.Name),
		tinted(status.State), healthText(status.Health), status.Kind, status.Version, status.Revision, ofManifest(status.Manifest))}
	if len(status.Labels) > 0 {
		lines = append(lines, screen.Format("  labels: %s", labelText(status.Labels)))
	}
	lines = append(lines, endpointLines(status.Endpoints)...)
	if !status.CertificatesExpire.IsZero() {
		lines = append(lines, screen.Format("  certificates: valid until %s", moment(status.CertificatesExpire)))
	}
	if !status.LastRoll.IsZero() {
		lines = append(lines, screen.Format("  last roll: %s", moment(status.LastRoll)))
	}
	if !status.RecoverableUntil.IsZero() {
		lines = append(lines, screen.Format("  recoverable: until %s, by %s", moment(status.RecoverableUntil), a.command("drover recover %s", status.Name)))
	}
	lines = append(lines, a.careLines(status)...)
	lines = append(lines, scalingLines(status.Autoscale)...)
	var operation, warnings []screen.Text
	if status.Operation != nil {
		operation = a.operationLines(*status.Operation)
	} else {
		operation = a.lastFailureLines(status.Failure)
	}
	for _, warning := range status.Warnings {
		warnings = append(warnings, a.warning("", warning))
	}
	return paragraphs(lines, a.nodeLines(status, allMembers), a.kafkaLines(status.Name, status.Kafka), operation, warnings)
}

func ofManifest(name string) string {
	if name == "" {
		return ", in no manifest"
	}
	return " of manifest " + name
}

func healthText(health api.Health) screen.Text {
	if health == api.UnknownHealth {
		return "of " + tinted(health) + " health"
	}
	return tinted(health)
}

func endpointLines(endpoints map[string][]string) []screen.Text {
	var lines []screen.Text
	for _, purpose := range sortedKeys(endpoints) {
		if len(endpoints[purpose]) > 0 {
			lines = append(lines, screen.Format("  %s: %s", purpose, some(endpoints[purpose])))
		}
	}
	return lines
}

// paragraphs puts a blank line between those that are not empty.
func paragraphs(parts ...[]screen.Text) []screen.Text {
	var lines []screen.Text
	for _, part := range parts {
		if len(lines) > 0 && len(part) > 0 {
			lines = append(lines, "")
		}
		lines = append(lines, part...)
	}
	return lines
}

func (a *app) whyCommand() *cobra.Command {
	return a.withArgs(&cobra.Command{
		Use:     "why CLUSTER",
		Short:   "Say what a cluster waits for, or why its last change failed, and the way out",
		Example: "drover why coord",
		RunE: a.served(func(ctx context.Context, service api.Service, args []string) error {
			why, err := service.Why(ctx, args[0])
			if err != nil {
				return err
			}
			why.Waits = orEmpty(why.Waits)
			return answer(a, why, func() []screen.Text { return a.whyLines(why) })
		}),
	})
}

func (a *app) whyLines(why api.Why) []screen.Text {
	summary := a.paragraph("", why.Summary)
	if why.Operation != nil && why.Operation.Error != nil {
		failure := *why.Operation.Error
		if strings.Contains(why.Summary, failure.Message) {
			failure.Message = ""
		}
		if failure.Remedy == why.Remedy {
			failure.Remedy = ""
		}
		summary = append(summary, a.errorLines(&failure)...)
	}
	return paragraphs(summary, a.waitLines(why.Cluster, why.Waits), a.paragraph("", why.Remedy))
}
