package kafka

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
)

const (
	// commitLimit is how long a controller may take to commit a change.
	commitLimit = 10 * time.Second
	// sslProtocol and upgrade are numbers in Kafka's protocol.
	sslProtocol = 1
	upgrade     = 1
)

// activeController looks afresh, since a step on the quorum must not act on an older view of it.
func (s *session) activeController(ctx context.Context, view *model.View) (*probe, error) {
	probes, err := s.probeAll(ctx, view, isController)
	if err != nil {
		return nil, err
	}
	if leader := active(probes); leader != nil && leader.quorum.holds() {
		return leader, nil
	}
	return nil, model.NotYetf("no controller is active")
}

func (s *session) addVoter(ctx context.Context, view *model.View, node model.Node) error {
	leader, err := s.activeController(ctx, view)
	if err != nil {
		return err
	}
	q, id := leader.quorum, idOf(node)
	if _, votes := q.voters[id]; votes {
		return nil
	}
	if !q.caughtUp(id) {
		return model.NotYetf("%s lags the active controller by %d records", node.Name, q.lag(id))
	}
	request := kmsg.NewPtrAddRaftVoterRequest()
	request.ClusterID, request.TimeoutMillis = new(clusterID(view)), int32(commitLimit.Milliseconds())
	request.VoterID, request.VoterDirectoryID = id, q.observers[id].ReplicaDirectoryID
	request.Listeners = []kmsg.AddRaftVoterRequestListener{{Name: "CONTROLLER", Host: driver.AddressOf(view, node.Name), Port: controllerPort}}
	response, err := request.RequestWith(ctx, leader.controller.link)
	switch {
	case err != nil:
		return unanswered("adding "+node.Name+" to the quorum", err)
	case response.ErrorCode == kerr.DuplicateVoter.Code:
		return nil
	}
	return refusal(response.ErrorCode, response.ErrorMessage)
}

// removeVoter checks that the others can go on, which Kafka does not. An active controller that
// is removed resigns.
func (s *session) removeVoter(ctx context.Context, view *model.View, node model.Node) error {
	leader, err := s.activeController(ctx, view)
	if err != nil {
		return err
	}
	q, id := leader.quorum, idOf(node)
	voter, votes := q.voters[id]
	if !votes {
		return nil
	}
	delete(q.voters, id)
	if q.observers[id] = voter; !q.holds() {
		return model.NotYetf("without %s, too few controllers have caught up to form a majority", node.Name)
	}
	request := kmsg.NewPtrRemoveRaftVoterRequest()
	request.ClusterID, request.VoterID, request.VoterDirectoryID = new(clusterID(view)), id, voter.ReplicaDirectoryID
	response, err := request.RequestWith(ctx, leader.controller.link)
	switch {
	case err != nil:
		return unanswered("removing "+node.Name+" from the quorum", err)
	case response.ErrorCode == kerr.VoterNotFound.Code:
		return nil
	}
	return refusal(response.ErrorCode, response.ErrorMessage)
}

// formerControllers returns the registrations of controllers that Drover made and has deleted.
func formerControllers(view *model.View, leader *probe) []kmsg.DescribeClusterResponseBroker {
	nodes := existingNodes(view)
	return slices.DeleteFunc(slices.Clone(leader.controller.cluster.Brokers), func(c kmsg.DescribeClusterResponseBroker) bool {
		_, follows := leader.quorum.voters[c.NodeID]
		return follows || c.NodeID < 1 || int(c.NodeID) > view.Target.Ordinals ||
			slices.ContainsFunc(nodes, func(node model.Node) bool { return idOf(node) == c.NodeID })
	})
}

// unregisterControllers waits for a controller's machine to be gone, as one that runs registers again.
func (s *session) unregisterControllers(ctx context.Context, view *model.View) error {
	leader, err := s.activeController(ctx, view)
	if err != nil {
		return err
	}
	for _, former := range formerControllers(view, leader) {
		request := kmsg.NewPtrUnregisterControllerRequest()
		request.ControllerID = former.NodeID
		response, err := request.RequestWith(ctx, leader.controller.link)
		if err != nil {
			return unanswered("unregistering a controller", err)
		}
		if err := refusal(response.ErrorCode, response.ErrorMessage); err != nil && response.ErrorCode != kerr.ControllerIDNotRegistered.Code {
			return err
		}
	}
	return nil
}

// finalize raises every feature to the level that a new cluster of this version would have.
func (s *session) finalize(ctx context.Context, view *model.View) error {
	for _, node := range view.Target.Nodes {
		if member := view.Facts.Members[memberOf(node.Name)]; member.Health != model.Healthy || member.Version != view.Target.Spec.Version {
			return model.NotYetf("%s is not seen to serve on version %s", node.Name, view.Target.Spec.Version)
		}
	}
	leader, err := s.activeController(ctx, view)
	if err != nil {
		return err
	}
	request := kmsg.NewPtrUpdateFeaturesRequest()
	request.TimeoutMillis = int32(commitLimit.Milliseconds())
	for _, feature := range leader.controller.versions.SupportedFeatures {
		if feature.Name != "kraft.version" && int(feature.MaxVersion) > leader.controller.finalized(feature.Name) {
			request.FeatureUpdates = append(request.FeatureUpdates, kmsg.UpdateFeaturesRequestFeatureUpdate{
				Feature: feature.Name, MaxVersionLevel: feature.MaxVersion, UpgradeType: upgrade,
			})
		}
	}
	if len(request.FeatureUpdates) == 0 {
		return nil
	}
	if err := excuseFormerControllers(ctx, view, leader); err != nil {
		return err
	}
	response, err := request.RequestWith(ctx, leader.controller.link)
	if err != nil {
		return unanswered("finalizing", err)
	}
	if err := refusal(response.ErrorCode, response.ErrorMessage); err != nil {
		return err
	}
	// The next look must find it done, or it would take the old level for the present one.
	return model.NotYetf("the nodes have yet to show the new level of %s", featureNames(request))
}

func featureNames(request *kmsg.UpdateFeaturesRequest) string {
	var names []string
	for _, update := range request.FeatureUpdates {
		names = append(names, update.Feature)
	}
	return strings.Join(names, ", ")
}

// excuseFormerControllers registers each deleted controller again with the active one's features.
// Kafka finalizes only what every registered controller supports, and before 4.4 is finalized it
// has no way to unregister one.
func excuseFormerControllers(ctx context.Context, view *model.View, leader *probe) error {
	for _, former := range formerControllers(view, leader) {
		request := kmsg.NewPtrControllerRegistrationRequest()
		request.ControllerID, request.IncarnationID = former.NodeID, deriveUUID(view, "former "+strconv.Itoa(int(former.NodeID)))
		request.Listeners = []kmsg.ControllerRegistrationRequestListener{
			{Name: "CONTROLLER", Host: former.Host, Port: uint16(former.Port), SecurityProtocol: sslProtocol},
		}
		for _, feature := range leader.controller.versions.SupportedFeatures {
			request.Features = append(request.Features, kmsg.ControllerRegistrationRequestFeature{
				Name: feature.Name, MinSupportedVersion: feature.MinVersion, MaxSupportedVersion: feature.MaxVersion,
			})
		}
		response, err := request.RequestWith(ctx, leader.controller.link)
		if err != nil {
			return unanswered("updating a former controller's registration", err)
		}
		if err := refusal(response.ErrorCode, response.ErrorMessage); err != nil {
			return err
		}
	}
	return nil
}
