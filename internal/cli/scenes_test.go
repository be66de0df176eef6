package cli

import (
	"fmt"
	"time"

	"github.com/drover/drover/api"
)

// planOf returns the plan of the fake's cluster of that name.
func planOf(name string) api.ClusterPlan {
	plan := api.ClusterPlan{Name: name, Kind: "etcd", Version: "3.7.4", Action: api.PlanUpdate, Revision: 3,
		Steps: []api.Step{{Batch: 1, Action: "restart", Node: "main-1", Reason: "asked for"}}}
	switch name {
	case "same", "noted", "overridden":
		plan.Action, plan.Steps, plan.Records = api.PlanNone, nil, name == "noted"
		if name == "overridden" {
			plan.Overrides = []api.Change{{Path: "pools.main.count", From: "3", To: "5"}}
		}
	case "orphan":
		plan.Action, plan.Resumes = api.PlanNone, true
	case "fresh":
		plan.Action, plan.Revision = api.PlanCreate, 0
		plan.Steps = []api.Step{
			{Batch: 1, Action: "create", Node: "main-1", Reason: "new node"},
			{Batch: 1, Action: "create", Node: "main-2", Reason: "new node"},
			{Batch: 2, Action: "start", Node: "main-1", Reason: "founder"},
			{Batch: 2, Action: "ensure", Resource: "topic/orders", Reason: "declared"},
		}
	case "coord":
		plan.Changes = []api.Change{
			{Path: "version", From: "3.6.17", To: "3.7.4", Consequence: "restarts 3 members"},
			{Path: "labels.note", To: "two\nlines \x1b[2J"},
			{Path: "config.snapshot-count", From: "5", Consequence: "restarts 3 members"},
			{Path: "tls.ca.key", Consequence: "a secret changed"},
		}
		plan.Warnings = []string{"3.7 is newer than any tested"}
	case "odd":
		plan.Warnings = []string{"config.odd: is odd", "its host is slow"}
	case "risky":
		plan.Risks, plan.Removes = []api.Risk{api.RiskDataLoss, api.RiskOutage}, []string{"main-3"}
		plan.Reasons = []api.RiskReason{{Risk: api.RiskOutage, Reason: "its one member restarts"}, {Risk: api.RiskDataLoss, Reason: "the last copy goes"}}
	case "huge":
		plan.Steps = nil
		for i := range 5000 {
			plan.Steps = append(plan.Steps, api.Step{Batch: i/50 + 1, Action: "restart", Node: fmt.Sprint("main-", i+1), Reason: "asked for"})
		}
	}
	return plan
}

// storyOf returns the events of the cluster's operation.
func storyOf(name string) []api.Event {
	step := &api.Progress{Number: 1, Action: "restart", Node: "main-1", Reason: "asked for", Started: testTime().Add(-1200 * time.Millisecond)}
	story := []api.Event{{Type: api.EventAccepted, Message: "apply"}, {Type: api.EventStepStarted, Step: step, Steps: 3}}
	switch name {
	case "stuck":
		return append(story, api.Event{Type: api.EventStepDone, Step: step, Steps: 3}, api.Event{Type: api.EventWaiting, Message: "waiting"})
	case "broken", "paused":
		story = append(story, api.Event{Type: api.EventStepFailed, Step: step, Steps: 3, Message: "it exited with status 2"})
	default:
		story = append(story, api.Event{Type: api.EventStepDone, Step: step, Steps: 3})
	}
	return append(story, api.Event{Type: api.EventEnded, Message: string(endOf(name).State)})
}

// endOf returns the cluster's operation once its story is told.
func endOf(name string) api.Operation {
	operation := api.Operation{ID: "op-" + name, Cluster: name, State: api.OperationSucceeded, Cause: "apply", Revision: 4,
		Created: testTime().Add(-5 * time.Second), Finished: testTime(), Step: 3, Steps: 3}
	switch name {
	case "stuck":
		operation.State, operation.Step, operation.Finished = api.OperationWaiting, 1, time.Time{}
		operation.Waits = []api.Wait{{Node: "main-3", For: "to restart main-3", Since: testTime().Add(-252 * time.Second),
			Reason: "the quorum would have 1 healthy member and needs 2; main-2 is down.",
			Remedy: "It goes on when main-2 is back. If it is gone for good: drover replace stuck main-2"}}
	case "broken", "paused":
		operation.State, operation.Step = api.OperationFailed, 1
		if name == "paused" {
			operation.State = api.OperationPaused
		}
		operation.Error = &api.Error{Code: api.CodeFailed, Message: "main-1 failed to start",
			Log: "flag provided but not defined: -bogus\n\x1b[31mexiting\n", Remedy: "Correct the setting. To inspect: drover logs " + name + " main-1"}
	}
	return operation
}

func statusOf(name string) api.Status {
	status := api.Status{Name: name, Manifest: "shop", Kind: "etcd", Version: "3.6.17", Revision: 3, State: api.Ready, Health: api.Healthy,
		Endpoints: map[string][]string{"client": {"https://127.42.0.1:2379", "https://127.42.0.2:2379"}}}
	for i := 1; i <= 2; i++ {
		status.Nodes = append(status.Nodes, api.NodeStatus{
			Name: fmt.Sprint("main-", i), Pool: "main", Address: fmt.Sprint("127.42.0.", i), Provider: "local",
			Folder: fmt.Sprint("/machines/", i), Config: "in-sync",
			Members: []api.MemberStatus{{Role: "etcd", State: "running", Health: "healthy", Version: "3.6.17", PID: 4240 + i, Leader: i == 1}},
		})
	}
	if name == "stuck" {
		operation := endOf(name)
		status.State, status.Health, status.Operation = api.Updating, api.Degraded, &operation
		status.Nodes[1].Members[0] = api.MemberStatus{Role: "etcd", State: "lost", Health: "down", Detail: "its data is gone"}
		status.Warnings = []string{"its certificates expire in 3 days; run drover rotate-certificates stuck"}
	}
	return status
}

func kafkaStatus() *api.KafkaStatus {
	return &api.KafkaStatus{
		ClusterID: "q1Sh-9_ISia_zwGINzRvyQ", MetadataVersion: "4.2-IV1",
		Listeners: map[string]api.ListenerStatus{"clients": {Security: api.SecurityMTLS, Bootstrap: "127.42.0.4:9092,127.42.0.5:9092"}},
		Quorum:    []api.VoterStatus{{Node: "control-1", ID: 1, Leader: true}, {Node: "control-2", ID: 2, Lag: 3}},
		Brokers: []api.BrokerStatus{{
			Node: "data-1", ID: 4, Rack: "a", Version: "4.3.2", FileSettings: "in-sync", LiveSettings: "out-of-sync",
			Replicas: 12, Leaders: 4, State: "draining", BytesLeft: 3 << 29, Listeners: map[string]string{"clients": "127.42.0.4:9092"},
			Volumes: []api.VolumeStatus{{Name: "d1", State: "online", Replicas: 12, UsedBytes: 3 << 29, FreeBytes: 40 << 30}, {Name: "d2", State: "offline"}},
		}, {Node: "data-2", ID: 5, Rack: "b", FileSettings: "in-sync", LiveSettings: "unknown", State: "down"}},
		UnderReplicated: []string{"orders/0", "orders/7"}, UnderReplicatedCount: 5,
		Moves: &api.MoveStatus{Partitions: 12, BytesLeft: 3 << 29, Throttle: 50 << 20, Estimate: 31 * time.Second},
	}
}
