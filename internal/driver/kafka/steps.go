package kafka

import (
	"context"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/driver/kafka/catalog"
	"github.com/drover/drover/internal/driver/kafka/move"
	"github.com/drover/drover/internal/model"
)

// Do carries out a step on Kafka. Each can be repeated, and names nodes by ids that are never reused.
func (s *session) Do(ctx context.Context, view *model.View, step model.Step) error {
	node := view.State.Machines[step.Node].Node
	switch {
	case step.Action == model.Promote:
		return s.addVoter(ctx, view, node)
	case step.Action == model.Leave && step.Role == Controller && step.Node != "":
		return s.removeVoter(ctx, view, node)
	case step.Action == model.Leave && step.Role == Broker && step.Node != "":
		return s.unregisterBroker(ctx, view, node)
	case step.Action == model.Drain:
		return s.advance(ctx, view, wantNow(view, ""))
	case step.Action == model.EnsureResource:
		return s.ensure(ctx, view, step.Resource)
	case step.Action == model.DeleteResource && catalog.Owns(step.Resource):
		client, err := s.client(ctx, view)
		if err != nil {
			return err
		}
		return s.catalog(view, client).Delete(ctx, view, step.Resource)
	}
	return api.Errorf(api.CodeInternal, "Kafka has no step %q", step.Action)
}

func (s *session) ensure(ctx context.Context, view *model.View, resource model.Resource) error {
	switch resource.Kind {
	case noteKind:
		return nil
	case finalizeTask:
		return s.finalize(ctx, view)
	case controllersTask:
		return s.unregisterControllers(ctx, view)
	case emptyKind, fillTask, rebalanceTask, copiesKind, throttlesTask:
		if resource.Phase == model.Before {
			return s.advance(ctx, view, emptyingAgain(view))
		}
		return s.advance(ctx, view, wantNow(view, ""))
	}
	client, err := s.client(ctx, view)
	switch {
	case err != nil:
		return err
	case resource.Kind == leadersTask:
		return client.mover.ElectPreferredLeaders(ctx)
	}
	return s.catalog(view, client).Ensure(ctx, view, resource)
}

func (s *session) catalog(view *model.View, client *clusterClient) catalog.Catalog {
	passwords, _ := s.network.(driver.Passwords)
	return catalog.Catalog{
		Client: client.Client, Brokers: catalogBrokers(view), Passwords: passwords,
		// The want has the declared count already.
		SetReplicas: func(ctx context.Context, topic string, _ int) error {
			return client.mover.Advance(ctx, wantNow(view, topic))
		},
		Place: func(ctx context.Context, topic string, count, replicas int) ([][]int32, error) {
			return client.mover.Place(ctx, wantOf(view), topic, count, replicas)
		},
	}
}

func (s *session) advance(ctx context.Context, view *model.View, want move.Want) error {
	client, err := s.client(ctx, view)
	if err != nil {
		return err
	}
	return client.mover.Advance(ctx, want)
}

// wantOf says where replicas belong. Steps that run side by side ask for the same places.
func wantOf(view *model.View) move.Want {
	want := move.Want{Throttle: view.Target.Throttle, Replicas: declaredCopies(view.Target.Spec)}
	want.Even = slices.ContainsFunc(evenings(view), func(task model.Resource) bool { return due(view, task) })
	stays := staying(view)
	for _, node := range joinedBrokers(view) {
		set := volumesOf(view, node, stays[node.Name])
		broker := moveBroker(node, slices.Concat(set.draining, set.emptied))
		broker.Leaving = !stays[node.Name]
		want.Brokers = append(want.Brokers, broker)
	}
	return want
}

// wantNow is wantOf for a step that starts moves. A declared topic that is thin gains replicas only
// in its own step, which first lowers its minimum: writes to it would fail while they were copied.
func wantNow(view *model.View, ownTopic string) move.Want {
	want, copies := wantOf(view), observedCopies(&view.Facts)
	for topic := range strings.FieldsSeq(view.Facts.Values[thinValue]) {
		if _, internal := internalTopics()[topic]; !internal && topic != ownTopic && copies[topic] < want.Replicas[topic] {
			delete(want.Replicas, topic)
		}
	}
	return want
}

// emptyingAgain asks only for what a restart waits for, since the rest may need nodes and
// volumes that come after it.
func emptyingAgain(view *model.View) move.Want {
	want, stays := move.Want{Throttle: view.Target.Throttle}, staying(view)
	for _, node := range joinedBrokers(view) {
		want.Brokers = append(want.Brokers, moveBroker(node, volumesOf(view, node, stays[node.Name]).emptied))
	}
	return want
}

func joinedBrokers(view *model.View) []model.Node {
	return only(existingNodes(view), func(node model.Node) bool {
		return isBroker(node) && (hasJoined(view, node) || view.State.Members[memberOf(node.Name)].Joined)
	})
}

func moveBroker(node model.Node, empty []string) move.Broker {
	broker := move.Broker{ID: idOf(node), Name: node.Name, Rack: node.Zone}
	for _, name := range empty {
		broker.Empty = append(broker.Empty, volumePath(name))
	}
	return broker
}

// Rest calls off the moves of an operation that has stopped, and removes their throttles.
func (s *session) Rest(ctx context.Context, view *model.View) error {
	if !view.State.Bootstrapped {
		return nil
	}
	client, err := s.client(ctx, view)
	if err != nil {
		return err
	}
	if err := client.mover.Rest(ctx); err != nil || !moved(view) {
		return err
	}
	answering := strings.Fields(view.Facts.Values[answeringValue])
	for _, node := range joinedBrokers(view) {
		if !slices.Contains(answering, node.Name) {
			return api.Errorf(api.CodeFailed, "%s is down, and keeps any throttle until the next apply", node.Name)
		}
	}
	return nil
}

// unregisterBroker follows the broker's stop. Kafka does not check that it holds nothing.
func (s *session) unregisterBroker(ctx context.Context, view *model.View, node model.Node) error {
	member := memberOf(node.Name)
	if !view.Facts.Members[member].Empty {
		return model.NotYetf("%s is not seen to be empty", node.Name)
	}
	leader, err := s.activeController(ctx, view)
	if err != nil {
		return err
	}
	request := kmsg.NewPtrUnregisterBrokerRequest()
	request.BrokerID = idOf(node)
	response, err := request.RequestWith(ctx, leader.controller.link)
	switch {
	case err != nil:
		return unanswered("unregistering "+node.Name, err)
	case response.ErrorCode == kerr.BrokerIDNotRegistered.Code:
		return nil
	}
	return refusal(response.ErrorCode, response.ErrorMessage)
}
