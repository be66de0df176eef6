package api

import (
	"context"
	"encoding/json"
	"net/http"
	"time"
)

// Autoscale bounds what a server may make of a pool.
type Autoscale struct {
	Min      int      `json:"min" doc:"The fewest nodes."`
	Max      int      `json:"max" doc:"The most nodes."`
	Cooldown Duration `json:"cooldown,omitempty" doc:"How long after one change to the pool the next may come. Default 5m. Unschedulable pods wait for it only after a change that failed."`
	IdleFor  Duration `json:"idleFor,omitempty" doc:"How long a Kubernetes node must be idle before it goes. Default 5m."`
	// VolumeMax is needed before an alert may grow a volume.
	VolumeMax Size `json:"volumeMax,omitempty" doc:"The largest that an alert may grow one of the pool's volumes."`
}

// Clamp returns the count within the bounds that is nearest to the one given.
func (a Autoscale) Clamp(count int) int { return max(min(count, a.Max), a.Min) }

// FirstCount returns how many nodes the pool starts with: its count, or else its autoscale.min.
func (p Pool) FirstCount() int {
	if p.Count == 0 && p.Autoscale != nil {
		return p.Autoscale.Min
	}
	return p.Count
}

// EventAutoscale says what the autoscaler does to a pool, or why it does nothing.
const EventAutoscale EventType = "autoscale"

// A ScalingAction is something that the autoscaler can do to a pool.
type ScalingAction string

// The actions of the autoscaler.
const (
	AddNode    ScalingAction = "add-node"
	RemoveNode ScalingAction = "remove-node"
	GrowVolume ScalingAction = "grow-volume"
)

// A ScalingDecision is the autoscaler's answer to one need.
type ScalingDecision struct {
	Time   time.Time     `json:"time"`
	Action ScalingAction `json:"action"`
	// Message says what and why.
	Message string `json:"message"`
	// Operation carries it out. It is empty if the need was refused.
	Operation string `json:"operation,omitempty"`
}

// PoolScaling says where a pool that autoscales stands.
type PoolScaling struct {
	Pool  string `json:"pool"`
	Min   int    `json:"min"`
	Max   int    `json:"max"`
	Count int    `json:"count"`
	// Last is the last change that the autoscaler began.
	Last *ScalingDecision `json:"last,omitempty"`
	// Refused are the needs that it is not meeting.
	Refused []ScalingDecision `json:"refused,omitempty"`
}

// An AlertGroup is what Drover reads of the message that Alertmanager sends to a webhook.
type AlertGroup struct {
	Alerts []Alert `json:"alerts"`
}

// UnmarshalJSON passes over the fields that Drover does not read, since each release of
// Alertmanager may add some.
func (g *AlertGroup) UnmarshalJSON(data []byte) error {
	type fields AlertGroup
	return json.Unmarshal(data, (*fields)(g))
}

// An Alert asks, by its labels or annotations, for a change to a pool.
type Alert struct {
	// Status is firing or resolved.
	Status      string            `json:"status"`
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations,omitempty"`
	StartsAt    time.Time         `json:"startsAt,omitzero"`
}

// An AlertOutcome says what became of an alert.
type AlertOutcome string

// The outcomes of an alert.
const (
	// AlertAccepted is acted on as soon as nothing holds it back, unless it resolves first.
	AlertAccepted AlertOutcome = "accepted"
	// AlertRepeated has been acted on before.
	AlertRepeated AlertOutcome = "repeated"
	AlertResolved AlertOutcome = "resolved"
	// AlertIgnored asks for nothing.
	AlertIgnored AlertOutcome = "ignored"
	// AlertRejected asks for something that cannot be.
	AlertRejected AlertOutcome = "rejected"
)

// An AlertReceipt answers one alert of a group.
type AlertReceipt struct {
	Alert   string        `json:"alert"`
	Cluster string        `json:"cluster,omitempty"`
	Pool    string        `json:"pool,omitempty"`
	Action  ScalingAction `json:"action,omitempty"`
	Outcome AlertOutcome  `json:"outcome"`
	Reason  string        `json:"reason,omitempty"`
}

// AlertReceipts answer a group, in the order of its alerts.
type AlertReceipts struct {
	Alerts []AlertReceipt `json:"alerts"`
}

// AlertReceiver is what a server's autoscaler offers, and Client calls.
type AlertReceiver interface {
	// SendAlerts takes alerts for one cluster or, if that is empty, for those that their labels name.
	SendAlerts(ctx context.Context, cluster string, group AlertGroup) (AlertReceipts, error)
}

var _ AlertReceiver = (*Client)(nil)

// SendAlerts gives alerts to a server's autoscaler.
func (c *Client) SendAlerts(ctx context.Context, cluster string, group AlertGroup) (AlertReceipts, error) {
	request := newCall(http.MethodPost, "alerts")
	if cluster != "" {
		request = newCall(http.MethodPost, "clusters", cluster, "alerts")
	}
	return receive[AlertReceipts](ctx, c, withJSON(request, group).harmless())
}
