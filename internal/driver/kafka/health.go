package kafka

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/drover/drover/internal/model"
)

// judge says whether a running member serves in all its roles.
func (v *survey) judge(p *probe) (health model.Health, detail, progress string) {
	id, member := idOf(p.node), memberOf(p.node.Name)
	for _, said := range []answer{p.controller, p.broker} {
		if _, foreign := errors.AsType[foreignError](said.err); foreign {
			return model.Unhealthy, said.err.Error(), ""
		}
	}
	switch {
	case isController(p.node) && !p.controller.ok():
		return silence(p.controller)
	case v.quorum == nil || !v.quorum.holds():
		return model.HealthUnknown, "no controller is active; that takes a majority of them", ""
	case isController(p.node) && !v.quorum.caughtUp(id):
		state, _ := v.quorum.state(id)
		return model.Unhealthy, fmt.Sprintf("it lags the active controller by %d records", v.quorum.lag(id)), strconv.FormatInt(state.LogEndOffset, 10)
	case !isBroker(p.node):
		return model.Healthy, "", ""
	// A broker follows the metadata log first, then recovers its own logs, and only then listens.
	// It writes a line for each segment. Once it has failed its trial it has long written none.
	case p.broker.refused() && v.quorum.caughtUp(id) && !v.view.State.Members[member].Failed:
		return model.Recovering, "it is registering, or loading its logs", strconv.FormatInt(v.view.Facts.Members[member].Process.LogBytes, 10)
	case !p.broker.ok() && isController(p.node):
		return model.HealthUnknown, "its controller serves, and its broker does not answer: " + p.broker.err.Error(), ""
	case !p.broker.ok():
		health, detail, _ = silence(p.broker)
		if state, follows := v.quorum.state(id); follows && !v.quorum.caughtUp(id) {
			progress = strconv.FormatInt(state.LogEndOffset, 10)
		}
		return health, detail, progress
	case !v.unfenced(p) && isController(p.node):
		return model.HealthUnknown, "its controller serves, and its broker is fenced", ""
	case !v.unfenced(p):
		return model.Unhealthy, "the controllers have fenced it", ""
	}
	return model.Healthy, "", ""
}

func silence(said answer) (health model.Health, detail, progress string) {
	invalid, _ := errors.AsType[x509.CertificateInvalidError](said.err)
	switch {
	// No client can connect, and no guard can be read, so it must be free to restart with a new one.
	case invalid.Cert != nil && invalid.Reason == x509.Expired:
		return model.Unhealthy, said.err.Error(), ""
	case said.refused():
		return model.Unhealthy, "it runs, and does not listen yet", ""
	case errors.Is(said.err, context.DeadlineExceeded):
		return model.HealthUnknown, "it does not answer", ""
	}
	return model.HealthUnknown, said.err.Error(), ""
}

// unfenced takes the witness's word on a broker that answered, or else its own.
func (v *survey) unfenced(p *probe) bool {
	known := v.fenced
	if known == nil {
		known = fencing(p.broker.cluster)
	}
	fenced, registered := known[idOf(p.node)]
	return registered && !fenced
}

// observeTrials keeps a broker that was just started from counting as healthy until it is back
// in its in-sync sets and at its advertised addresses. Any other broker that lags is only Behind
// in those partitions' guards, and so is one that has failed, which an undo must be able to restart.
func (s *session) observeTrials(ctx context.Context, v *survey) {
	facts := &v.view.Facts
	for _, p := range v.probes {
		id := memberOf(p.node.Name)
		member, marks, lagging := facts.Members[id], v.view.State.Members[id], v.holdings[idOf(p.node)].lagging
		if !isBroker(p.node) || member.Health != model.Healthy {
			continue
		}
		onTrial := marks.Trial != 0 && !marks.Failed
		if len(lagging) > 0 {
			member.Detail = "it is catching up with " + listPartitions(lagging)
		}
		switch {
		case !onTrial:
		case v.layout == nil:
			member.Health, member.Detail = model.HealthUnknown, "it is not yet known to be in sync"
		case len(lagging) > 0:
			member.Health, member.Progress = model.Recovering, fmt.Sprint(len(lagging), bytesHeld(ctx, p.broker.link, lagging))
		default:
			if address := s.unreachableAt(ctx, v, p.node); address != "" {
				member.Health, member.Detail = model.Recovering, "it does not answer yet at its advertised address, "+address
			}
		}
		facts.Members[id] = member
	}
}

func listPartitions(ids []partitionID) string {
	slices.SortFunc(ids, partitionID.compare)
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = id.String()
	}
	return list(names)
}

// bytesHeld changes for as long as a broker copies anything of the partitions, which are in order.
func bytesHeld(ctx context.Context, broker kmsg.Requestor, ids []partitionID) int64 {
	request := kmsg.NewPtrDescribeLogDirsRequest()
	for _, id := range ids {
		if n := len(request.Topics); n == 0 || request.Topics[n-1].Topic != id.topic {
			request.Topics = append(request.Topics, kmsg.DescribeLogDirsRequestTopic{Topic: id.topic})
		}
		last := &request.Topics[len(request.Topics)-1]
		last.Partitions = append(last.Partitions, id.number)
	}
	var total int64
	if response, err := request.RequestWith(ctx, broker); err == nil {
		for _, folder := range response.Dirs {
			_, bytes := contents(folder)
			total += bytes
		}
	}
	return total
}

// unreachableAt returns an advertised address at which a restarted broker does not answer while
// another broker answers at its own, as when a balancer has yet to take it back. Addresses that
// the machines cannot reach at all say nothing.
func (s *session) unreachableAt(ctx context.Context, v *survey, node model.Node) string {
	view := v.view
	config, err := s.credentials(ctx, view)
	if _, served := view.State.Marks[volumesMark+node.Name]; err != nil || !served {
		return ""
	}
	at := slices.IndexFunc(v.probes, func(p *probe) bool {
		return p.broker.ok() && p.node.Name != node.Name && view.State.Members[memberOf(p.node.Name)].Trial == 0
	})
	for _, l := range listenersOf(view.Target.Spec) {
		if at < 0 || l.Advertise == "" || view.State.Marks[listenerMark+l.name] != l.mark() {
			continue
		}
		answers := func(broker model.Node) bool {
			ctx, cancel := context.WithTimeout(ctx, probeLimit/2)
			defer cancel()
			secured, address := config, l.addressAt(view, broker)
			if l.protocol() == "PLAINTEXT" {
				secured = nil
			}
			client, err := s.connect(secured, map[string]string{address: broker.Name}, address)
			if err != nil {
				return false
			}
			defer client.Close()
			_, err = kmsg.NewPtrApiVersionsRequest().RequestWith(ctx, &link{client: client})
			return err == nil
		}
		if !answers(node) && answers(v.probes[at].node) {
			return l.addressAt(view, node)
		}
	}
	return ""
}
