package kafka

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver/kafka/catalog"
	"github.com/drover/drover/internal/driver/kafka/move"
	"github.com/drover/drover/internal/model"
)

// mostNamed is how many under-replicated partitions a status names.
const mostNamed = 100

// The states of brokers and volumes.
const (
	stateServing, stateDown     = "serving", "down"
	stateOnline, stateOffline   = "online", "offline"
	stateDraining, stateFilling = "draining", "filling"
)

// Report adds the quorum, the brokers and their volumes to a status.
func (s *session) Report(ctx context.Context, view *model.View, status *api.Status) {
	report := &api.KafkaStatus{
		ClusterID: clusterID(view), Listeners: listenerStatuses(view),
		Quorum: []api.VoterStatus{}, UnderReplicated: []string{}, Brokers: []api.BrokerStatus{},
	}
	status.Kafka = report
	if floor, known := metadataSeries(view); known {
		target, _ := model.ParseVersion(view.Target.Spec.Version)
		report.MetadataVersion, report.Finalized = floor.String(), floor == target.Series()
	}
	v, err := s.survey(ctx, view)
	if err != nil {
		v = &survey{view: view}
	}
	v.reportQuorum(report)
	v.reportPartitions(report)
	progress := s.progress(ctx, view, status)
	report.Moves = progress.Moves

	ctx, cancel := context.WithTimeout(ctx, readLimit)
	defer cancel()
	volumes, stays, files := v.readVolumes(ctx, isBroker), staying(view), map[string]string{}
	for _, node := range status.Nodes {
		files[node.Name] = node.Config
	}
	for _, node := range only(existingNodes(view), isBroker) {
		flows := progress.Brokers[idOf(node)]
		broker := v.brokerStatus(node, stays[node.Name], flows.Flow)
		broker.FileSettings = files[node.Name]
		broker.Volumes = volumeStatuses(volumesOf(view, node, stays[node.Name]), volumes[node.Name], flows.Volumes)
		report.Brokers = append(report.Brokers, broker)
	}
}

// progress says what has yet to move, if an operation is there to move it.
func (s *session) progress(ctx context.Context, view *model.View, status *api.Status) move.Progress {
	client, err := s.client(ctx, view)
	if err != nil || status.Operation == nil {
		return move.Progress{}
	}
	ctx, cancel := context.WithTimeout(ctx, readLimit)
	defer cancel()
	progress, _ := client.mover.Status(ctx, wantOf(view)) // Without it the rest is still worth showing.
	return progress
}

func listenerStatuses(view *model.View) map[string]api.ListenerStatus {
	statuses, serving := map[string]api.ListenerStatus{}, servingBrokers(view)
	for _, l := range listenersOf(view.Target.Spec) {
		status := api.ListenerStatus{Security: l.Security, Bootstrap: strings.Join(l.addresses(view, serving), ","), Brokers: map[string]string{}}
		for _, node := range only(existingNodes(view), isBroker) {
			status.Brokers[node.Name] = l.addressAt(view, node)
		}
		statuses[l.name] = status
	}
	return statuses
}

func (v *survey) reportQuorum(report *api.KafkaStatus) {
	if v.quorum == nil {
		return
	}
	for _, id := range slices.Sorted(maps.Keys(v.quorum.voters)) {
		report.Quorum = append(report.Quorum, api.VoterStatus{Node: v.nodes[id].Name, ID: int(id), Leader: id == v.quorum.leader, Lag: v.quorum.lag(id)})
	}
}

func (v *survey) reportPartitions(report *api.KafkaStatus) {
	if v.layout == nil {
		return
	}
	var short []partitionID
	for id, partition := range v.layout.each {
		if slices.ContainsFunc(partition.Replicas, func(broker int32) bool { return v.layout.lags(id, partition, broker) }) {
			short = append(short, id)
		}
	}
	slices.SortFunc(short, partitionID.compare)
	report.UnderReplicatedCount = len(short)
	for _, id := range short[:min(len(short), mostNamed)] {
		report.UnderReplicated = append(report.UnderReplicated, id.String())
	}
}

func (v *survey) brokerStatus(node model.Node, stays bool, flow move.Flow) api.BrokerStatus {
	view, held := v.view, v.holdings[idOf(node)]
	status := api.BrokerStatus{
		Node: node.Name, ID: node.Ordinal, Rack: node.Zone, Version: view.Facts.Members[memberOf(node.Name)].Version,
		LiveSettings: catalog.LiveSettings(view, catalogBroker(node)), Replicas: held.replicas, Leaders: held.leaders,
		State: stateServing, Listeners: map[string]string{},
	}
	for _, l := range listenersOf(view.Target.Spec) {
		status.Listeners[l.name] = l.addressAt(view, node)
	}
	switch {
	case !slices.Contains(strings.Fields(view.Facts.Values[answeringValue]), node.Name):
		status.State, status.BytesLeft = stateDown, flow.BytesOut
	case !stays:
		status.State, status.BytesLeft = stateDraining, flow.BytesOut
	case flow.ReplicasIn > flow.ReplicasOut:
		status.State, status.BytesLeft = stateFilling, flow.BytesIn
	}
	return status
}

func volumeStatuses(set volumeSet, seen map[string]kmsg.DescribeLogDirsResponseDir, flows map[string]move.Flow) []api.VolumeStatus {
	statuses := []api.VolumeStatus{}
	names := slices.AppendSeq(dataVolumes(set.mounted), maps.Keys(seen))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		folder, known := seen[name]
		status := api.VolumeStatus{Name: name, State: stateOnline, FreeBytes: max(folder.UsableBytes, 0)}
		status.Replicas, status.UsedBytes = contents(folder)
		_, kept := set.wanted[name]
		switch flow := flows[volumePath(name)]; {
		case !known || folder.ErrorCode != 0:
			status.State = stateOffline
		case !kept:
			status.State = stateDraining
		case flow.ReplicasIn > flow.ReplicasOut:
			status.State = stateFilling
		}
		statuses = append(statuses, status)
	}
	return statuses
}
