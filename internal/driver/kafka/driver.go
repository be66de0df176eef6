// Package kafka is the driver for Apache Kafka 4.1 and later, in KRaft mode with a dynamic quorum.
package kafka

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"slices"
	"strconv"

	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/driver/kafka/catalog"
	"github.com/drover/drover/internal/model"
)

// Kafka's roles. A node has one or both, in one process.
const (
	Controller = "controller"
	Broker     = "broker"
)

const memberName = "kafka"

// A Driver runs Kafka. It is a driver.Driver, a driver.Users and a driver.Renderer.
type Driver struct{}

// New returns the driver.
func New() *Driver { return &Driver{} }

func memberOf(node string) model.MemberID { return model.NewMemberID(node, memberName) }

// idOf is never reused, so no node inherits another's replicas or live settings.
func idOf(node model.Node) int32 { return int32(node.Ordinal) }

func isBroker(node model.Node) bool { return slices.Contains(node.Roles, Broker) }

func isController(node model.Node) bool { return slices.Contains(node.Roles, Controller) }

// only returns the nodes that pass the test.
func only(nodes []model.Node, test func(model.Node) bool) []model.Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(node model.Node) bool { return !test(node) })
}

// existingNodes returns those that have a machine, leaving ones included, oldest first.
func existingNodes(view *model.View) []model.Node {
	var nodes []model.Node
	for _, machine := range view.State.Machines {
		if machine.Location.Address != "" {
			nodes = append(nodes, machine.Node)
		}
	}
	slices.SortFunc(nodes, func(a, b model.Node) int { return cmp.Compare(a.Ordinal, b.Ordinal) })
	return nodes
}

// staying returns the names of the target's nodes.
func staying(view *model.View) map[string]bool {
	names := make(map[string]bool, len(view.Target.Nodes))
	for _, node := range view.Target.Nodes {
		names[node.Name] = true
	}
	return names
}

func catalogBroker(node model.Node) catalog.Broker {
	return catalog.Broker{Member: memberOf(node.Name), Pool: node.Pool, ID: idOf(node)}
}

func catalogBrokers(view *model.View) []catalog.Broker {
	var brokers []catalog.Broker
	for _, node := range only(view.Target.Nodes, isBroker) {
		brokers = append(brokers, catalogBroker(node))
	}
	return brokers
}

// A uuid is one of Kafka's. They are derived, so that each is fixed before anything is formatted.
type uuid [16]byte

func deriveUUID(view *model.View, purpose string) uuid {
	sum := sha256.Sum256([]byte(view.ID + "/" + strconv.Itoa(view.State.Life) + "/" + purpose))
	// Its text then starts with a letter from Q to f, and never with a dash, which would read as a flag.
	sum[0] = sum[0]&0x3f | 0x40
	return uuid(sum[:16])
}

func (u uuid) String() string { return base64.RawURLEncoding.EncodeToString(u[:]) }

func clusterID(view *model.View) string { return deriveUUID(view, "cluster").String() }

var (
	_ driver.Driver   = (*Driver)(nil)
	_ driver.Users    = (*Driver)(nil)
	_ driver.Renderer = (*Driver)(nil)
	_ driver.Reporter = (*session)(nil)
	_ driver.Rester   = (*session)(nil)
)
