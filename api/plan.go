package api

// A Request asks for changes: a whole manifest, or commands on single clusters.
type Request struct {
	Manifest *Manifest `json:"manifest,omitempty"`
	// Overwrite makes the manifest win over fields that commands changed.
	Overwrite bool      `json:"overwrite,omitempty"`
	Commands  []Command `json:"commands,omitempty"`
	// Throttle, if set, bounds the bytes a second that each member moves from now on.
	Throttle int64 `json:"throttle,omitempty"`
	// HostKeys are those that the user has accepted, of hosts whose keys were unknown.
	HostKeys []HostKey `json:"hostKeys,omitempty"`
	// Providers go with commands, and their secrets have values. A destroy reaches its hosts with
	// their logins, in place of the stored ones.
	Providers map[string]Provider `json:"providers,omitempty"`
	// Reserved names, by host, the clusters to which plans that are submitted first give it.
	Reserved map[string]string `json:"reserved,omitempty"`
	// Beside holds, by name, the other manifests of the same command as it will leave them, so that
	// links between manifests can be planned before any is submitted.
	Beside map[string]Outline `json:"beside,omitempty"`
}

// A Verb names a command.
type Verb string

// The commands that change a cluster.
const (
	VerbScale              Verb = "scale"
	VerbReplace            Verb = "replace"
	VerbRestart            Verb = "restart"
	VerbStop               Verb = "stop"
	VerbStart              Verb = "start"
	VerbNodeOut            Verb = "node-out"
	VerbNodeIn             Verb = "node-in"
	VerbRotateCertificates Verb = "rotate-certificates"
	VerbRotateCA           Verb = "rotate-ca"
	VerbFinishRotation     Verb = "finish-rotation"
	VerbDefragment         Verb = "defragment"
	VerbRebalance          Verb = "rebalance"
	VerbThrottle           Verb = "throttle"
	VerbFinalize           Verb = "finalize"
	VerbRollback           Verb = "rollback"
	VerbRestore            Verb = "restore"
	VerbDestroy            Verb = "destroy"
	VerbAbandon            Verb = "abandon"
	VerbRecover            Verb = "recover"
	VerbForgetHost         Verb = "forget-host"
	VerbPurge              Verb = "purge"
	VerbEdit               Verb = "edit"
)

// A Command changes one cluster without a manifest.
type Command struct {
	Verb    Verb   `json:"verb"`
	Cluster string `json:"cluster"`
	// Node is for replace, node-out, node-in, forget-host and, optionally, restart. Its host's
	// address will do as well as its name. For scale it may name the first to go.
	Node string `json:"node,omitempty"`
	// Reboot is for restart: the machines are rebooted too.
	Reboot bool `json:"reboot,omitempty"`
	// Pool and Count are for scale.
	Pool  string `json:"pool,omitempty"`
	Count int    `json:"count,omitempty"`
	// Revision is for rollback. Zero means the last one that converged before the present spec.
	Revision int `json:"revision,omitempty"`
	// Backup is for restore. A cluster that does not exist is created from the backup's spec.
	Backup string `json:"backup,omitempty"`
	// Keep is for destroy: the cluster is only stopped, and can be recovered for this long.
	Keep Duration `json:"keep,omitempty"`
	// Manifest is for destroy: the cluster is left alone unless this manifest owns it.
	Manifest string `json:"manifest,omitempty"`
	// Compact is for defragment: it drops the history of old values first.
	Compact bool `json:"compact,omitempty"`
	// Patch is for edit: a JSON merge patch of the spec, in which secrets have their values. What it
	// changes is kept when a manifest that has not changed it is applied.
	Patch string `json:"patch,omitempty"`
}

// A Risk is a consequence that needs consent of its own.
type Risk string

// The risks.
const (
	RiskDataLoss     Risk = "data-loss"
	RiskOutage       Risk = "outage"
	RiskIrreversible Risk = "irreversible"
)

// PlanAction sums up what a plan does to a cluster.
type PlanAction string

// What a plan can do to a cluster.
const (
	PlanCreate PlanAction = "create"
	PlanUpdate PlanAction = "update"
	PlanDelete PlanAction = "delete"
	PlanNone   PlanAction = "none"
)

// A Plan says what a request would do. The same meaning and state give the same plan.
type Plan struct {
	Clusters []ClusterPlan `json:"clusters"`
}

// A ClusterPlan says what a request would do to one cluster.
type ClusterPlan struct {
	Name    string     `json:"name"`
	Kind    string     `json:"kind"`
	Version string     `json:"version"`
	Action  PlanAction `json:"action"`
	// Revision is the one that the plan was made against, zero for a new cluster.
	Revision int    `json:"revision"`
	Risks    []Risk `json:"risks"`
	// Reasons says why each risk arises.
	Reasons []RiskReason `json:"reasons,omitempty"`
	Changes []Change     `json:"changes"`
	// Overrides are fields that keep their live value (To) over the file's (From).
	Overrides []Change `json:"overrides,omitempty"`
	Steps     []Step   `json:"steps"`
	// Removes names the nodes whose machines go.
	Removes  []string `json:"removes,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	// Package is the exact one that the cluster is to run.
	Package *PackageRef `json:"package,omitempty"`
	// After names the linked clusters whose own changes come first, and Followers the consumers
	// that then take this cluster's new endpoints and credentials.
	After     []string `json:"after,omitempty"`
	Followers []string `json:"followers,omitempty"`
	// Resumes is set when an unfinished operation is taken up.
	Resumes bool `json:"resumes,omitempty"`
	// Records is set when nothing changes but applying still notes the file as the last applied.
	Records bool `json:"records,omitempty"`
}

// A RiskReason explains one cause of a risk.
type RiskReason struct {
	Risk   Risk   `json:"risk"`
	Reason string `json:"reason"`
}

// A Change is one field's difference. An absent side is empty, and a secret is never shown.
type Change struct {
	Path        string `json:"path"`
	From        string `json:"from,omitempty"`
	To          string `json:"to,omitempty"`
	Consequence string `json:"consequence,omitempty"`
}

// A Step is one action of a plan. Steps with one batch number run together.
type Step struct {
	Batch    int    `json:"batch"`
	Action   string `json:"action"`
	Node     string `json:"node,omitempty"`
	Member   string `json:"member,omitempty"`
	Resource string `json:"resource,omitempty"`
	// Host is set on a step that takes or releases one of the user's hosts.
	Host string `json:"host,omitempty"`
	// Shares is set if Member is one of several on its node.
	Shares bool   `json:"shares,omitempty"`
	Reason string `json:"reason"`
}

// A Submission is a request with the consent to carry it out.
type Submission struct {
	Request
	// Allow lists accepted risks, each alone or as RISK:CLUSTER.
	Allow []string `json:"allow,omitempty"`
	// Revisions, by cluster, are those that the approved plan was made against. If one has
	// changed, the plan is stale and nothing happens.
	Revisions map[string]int `json:"revisions,omitempty"`
	// Removes, by cluster, names the nodes that the approved plan removes. If a listed cluster
	// would now lose another, the plan is stale.
	Removes map[string][]string `json:"removes,omitempty"`
	// Hosts, by cluster, are those that the approved plan takes. If a listed cluster would now
	// take another, the plan is stale.
	Hosts map[string][]string `json:"hosts,omitempty"`
	// Detach records the operations without running them in this process.
	Detach bool `json:"detach,omitempty"`
}

// Accepted answers a submission.
type Accepted struct {
	Plan Plan `json:"plan"`
	// Operations has one entry for each cluster with work to do.
	Operations []Operation `json:"operations"`
}

// Missing returns the plan's risks that allow does not accept.
func (p ClusterPlan) Missing(allow []string) []Risk {
	var missing []Risk
next:
	for _, risk := range p.Risks {
		for _, entry := range allow {
			if entry == string(risk) || entry == string(risk)+":"+p.Name {
				continue next
			}
		}
		missing = append(missing, risk)
	}
	return missing
}
