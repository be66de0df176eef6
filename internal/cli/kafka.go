package cli

import (
	"fmt"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
)

// fillKafka leaves no list or map null.
func fillKafka(kafka *api.KafkaStatus) {
	kafka.Quorum, kafka.Brokers, kafka.UnderReplicated = orEmpty(kafka.Quorum), orEmpty(kafka.Brokers), orEmpty(kafka.UnderReplicated)
	kafka.Listeners = orEmptyMap(kafka.Listeners)
	for name, listener := range kafka.Listeners {
		listener.Brokers = orEmptyMap(listener.Brokers)
		kafka.Listeners[name] = listener
	}
	for i := range kafka.Brokers {
		broker := &kafka.Brokers[i]
		broker.Volumes, broker.Listeners = orEmpty(broker.Volumes), orEmptyMap(broker.Listeners)
	}
}

func orEmptyMap[Value any](m map[string]Value) map[string]Value {
	if m == nil {
		return map[string]Value{}
	}
	return m
}

func (a *app) kafkaLines(cluster string, kafka *api.KafkaStatus) []screen.Text {
	if kafka == nil {
		return nil
	}
	return paragraphs(brokerTable(kafka.Brokers), volumeTable(kafka.Brokers), quorumTable(kafka.Quorum), listenerTable(kafka), a.kafkaSummary(cluster, kafka))
}

// tableOf is nothing for a header alone.
func tableOf(rows [][]screen.Text) []screen.Text {
	if len(rows) < 2 {
		return nil
	}
	return screen.Table("", rows)
}

func number[Number int | int64](n Number) screen.Text { return screen.Format("%d", n) }

func brokerTable(brokers []api.BrokerStatus) []screen.Text {
	rows := [][]screen.Text{screen.Header("BROKER", "ID", "RACK", "VERSION", "FILE", "LIVE", "REPLICAS", "LEADERS", "STATE")}
	for _, broker := range brokers {
		state := tinted(broker.State)
		if broker.BytesLeft > 0 {
			state += screen.Format(", %s left", size(broker.BytesLeft))
		}
		rows = append(rows, []screen.Text{screen.Bold.Of(broker.Node), number(broker.ID), cell(broker.Rack), cell(broker.Version),
			tinted(broker.FileSettings), tinted(broker.LiveSettings), number(broker.Replicas), number(broker.Leaders), state})
	}
	return tableOf(rows)
}

func volumeTable(brokers []api.BrokerStatus) []screen.Text {
	rows := [][]screen.Text{screen.Header("BROKER", "VOLUME", "STATE", "REPLICAS", "USED", "FREE")}
	for _, broker := range brokers {
		for _, volume := range broker.Volumes {
			used, free := size(volume.UsedBytes), size(volume.FreeBytes)
			if volume.UsedBytes <= 0 && volume.FreeBytes <= 0 {
				used, free = "", "" // It was not measured.
			}
			rows = append(rows, []screen.Text{screen.Bold.Of(broker.Node), cell(volume.Name), tinted(volume.State), number(volume.Replicas), cell(used), cell(free)})
		}
	}
	return tableOf(rows)
}

func quorumTable(voters []api.VoterStatus) []screen.Text {
	rows := [][]screen.Text{screen.Header("CONTROLLER", "ID", "QUORUM", "LAG")}
	for _, voter := range voters {
		place := "follower"
		if voter.Leader {
			place = "leader"
		}
		rows = append(rows, []screen.Text{screen.Bold.Of(voter.Node), number(voter.ID), cell(place), number(voter.Lag)})
	}
	return tableOf(rows)
}

func listenerTable(kafka *api.KafkaStatus) []screen.Text {
	rows := [][]screen.Text{screen.Header("LISTENER", "SECURITY", "BROKER", "ADDRESS")}
	for _, name := range sortedKeys(kafka.Listeners) {
		listener := kafka.Listeners[name]
		rows = append(rows, []screen.Text{screen.Bold.Of(name), cell(string(listener.Security)), "(bootstrap)", cell(listener.Bootstrap)})
		for _, broker := range kafka.Brokers {
			if address := broker.Listeners[name]; address != "" {
				rows = append(rows, []screen.Text{"", "", cell(broker.Node), cell(address)})
			}
		}
	}
	return tableOf(rows)
}

func (a *app) kafkaSummary(cluster string, kafka *api.KafkaStatus) []screen.Text {
	var lines []screen.Text
	switch {
	case kafka.MetadataVersion == "":
	case kafka.Finalized:
		lines = append(lines, screen.Format("Metadata version: %s, finalized.", kafka.MetadataVersion))
	default:
		lines = append(lines, screen.Format("Metadata version: %s. To end the upgrade for good: %s", kafka.MetadataVersion, a.command("drover finalize %s", cluster)))
	}
	if total := kafka.UnderReplicatedCount; total > 0 {
		const most = 6
		shown := kafka.UnderReplicated[:min(len(kafka.UnderReplicated), most)]
		names := strings.Join(shown, ", ")
		if total > len(shown) {
			names += fmt.Sprintf(" and %d more", total-len(shown))
		}
		lines = append(lines, screen.Format("%s: %s.", screen.Yellow.Of("Under-replicated"), names))
	}
	if moves := kafka.Moves; moves != nil {
		line := screen.Format("Moving %s: %s left", count(moves.Partitions, "partition"), size(moves.BytesLeft))
		if moves.Throttle > 0 {
			line += screen.Format(", about %s at %s/s", span(moves.Estimate), size(moves.Throttle))
		}
		lines = append(lines, line+". To change the rate: "+a.command("drover throttle %s RATE", cluster))
	}
	return lines
}
