package node

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver/kubernetes/kube"
	"github.com/drover/drover/internal/model"
)

const (
	ownPrefix = "drover/"
	poolLabel = ownPrefix + "pool"
	zoneLabel = "topology.kubernetes.io/zone"
	// ledgerKey is the annotation that says what Drover has set, and so may take back. Being on the
	// Node, it stays true through a restore.
	ledgerKey = ownPrefix + "managed"
	// leavingTaint steers evicted pods away from the nodes that are drained next.
	leavingTaint = ownPrefix + "leaving"
)

// Made reports whether a Node is that of a worker that Drover ran.
func Made(node kube.Node) bool { return node.Labels[poolLabel] != "" }

// A wish is what a pool wants on one Node.
type wish struct {
	Labels, Annotations map[string]string
	Taints              []api.Taint
	PodCIDR             string
}

// A ledger lists keys. Those of taints are KEY:EFFECT.
type ledger struct {
	Labels      []string `json:"labels,omitempty"`
	Annotations []string `json:"annotations,omitempty"`
	Taints      []string `json:"taints,omitempty"`
}

// Labels returns those that Drover gives a pool's Node in a zone.
func Labels(name string, pool api.Pool, zone string) map[string]string {
	labels := map[string]string{poolLabel: name}
	if isWord(zone, alphanumerics, "-_.") {
		labels[zoneLabel] = zone
	}
	maps.Copy(labels, pool.Labels)
	return labels
}

func (in Input) wish(node model.Node) wish {
	pool := in.View.Target.Pool(node.Pool)
	w := wish{Labels: Labels(node.Pool, pool, node.Zone), Annotations: map[string]string{}, Taints: pool.Taints}
	if in.leaves(node.Name) {
		w.Taints = append(slices.Clone(w.Taints), api.Taint{Key: leavingTaint, Effect: "PreferNoSchedule"})
	}
	maps.Copy(w.Annotations, pool.Annotations)
	if pods, ok := PodRange(in.PodNetwork, node.Slot); ok {
		w.PodCIDR = pods.String()
	}
	return w
}

// registration returns the kubelet's flags for all that it may say of itself.
func (w wish) registration() []string {
	var labels, taints []string
	for _, key := range sortedKeys(w.Labels) {
		if kubeletMaySet(key) {
			labels = append(labels, key+"="+w.Labels[key])
		}
	}
	flags := []string{"--node-labels=" + strings.Join(labels, ",")}
	for _, taint := range w.Taints {
		taints = append(taints, strings.TrimSuffix(taint.Key+"="+taint.Value, "=")+":"+taint.Effect)
	}
	if len(taints) > 0 {
		flags = append(flags, "--register-with-taints="+strings.Join(taints, ","))
	}
	return flags
}

// kubeletMaySet follows the admission plugin NodeRestriction.
func kubeletMaySet(label string) bool {
	domain, _, qualified := strings.Cut(label, "/")
	under := func(parent string) bool { return strings.HasSuffix("."+domain, "."+parent) }
	return !qualified || !under("kubernetes.io") && !under("k8s.io") ||
		under("node.kubernetes.io") || under("kubelet.kubernetes.io") || label == zoneLabel || label == "topology.kubernetes.io/region"
}

// patch returns what brings a Node in step, which is nothing if it is.
func (w wish) patch(node kube.Node) kube.Object {
	var before ledger
	_ = json.Unmarshal([]byte(node.Annotations[ledgerKey]), &before) // Without one there is nothing to take back.
	after := ledger{Labels: sortedKeys(w.Labels), Annotations: sortedKeys(w.Annotations)}
	for _, taint := range w.Taints {
		after.Taints = append(after.Taints, taint.Key+":"+taint.Effect)
	}
	note, _ := json.Marshal(after) // It is plain data.
	annotations := maps.Clone(w.Annotations)
	annotations[ledgerKey] = string(note)

	labels, notes := changes(node.Labels, w.Labels, before.Labels), changes(node.Annotations, annotations, before.Annotations)
	spec := kube.Object{}
	if taints := w.taints(node.Spec.Taints, before.Taints); !slices.Equal(taints, node.Spec.Taints) {
		spec["taints"] = taints
	}
	if node.Spec.PodCIDR == "" && w.PodCIDR != "" {
		spec["podCIDR"], spec["podCIDRs"] = w.PodCIDR, []string{w.PodCIDR}
	}
	if len(spec)+len(labels)+len(notes) == 0 {
		return nil
	}
	return kube.Object{"metadata": kube.Object{"resourceVersion": node.ResourceVersion, "labels": labels, "annotations": notes}, "spec": spec}
}

// changes is a merge patch, in which nil removes a key.
func changes(have, want map[string]string, owned []string) map[string]*string {
	patch := map[string]*string{}
	for _, key := range owned {
		if _, there := have[key]; there {
			patch[key] = nil
		}
	}
	for key, value := range want {
		delete(patch, key)
		if now, there := have[key]; !there || now != value {
			patch[key] = &value
		}
	}
	return patch
}

// taints keeps others' taints, and the order of all.
func (w wish) taints(have []kube.Taint, owned []string) []kube.Taint {
	missing := slices.Clone(w.Taints)
	var all []kube.Taint
	for _, taint := range have {
		if at := slices.IndexFunc(missing, func(t api.Taint) bool { return t.Key == taint.Key && t.Effect == taint.Effect }); at >= 0 {
			taint.Value = missing[at].Value
			missing = slices.Delete(missing, at, at+1)
		} else if slices.Contains(owned, taint.Key+":"+taint.Effect) {
			continue
		}
		all = append(all, taint)
	}
	for _, taint := range missing {
		all = append(all, kube.Taint{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
	}
	return all
}

// grant patches the Node only as it was read, since a list of taints is replaced whole.
func (w wish) grant(ctx context.Context, client *kube.Client, name string) error {
	for range 5 {
		var node kube.Node
		err := client.Get(ctx, kube.NodePath(name), &node)
		if kube.IsNotFound(err) {
			return model.NotYetf("the kubelet of %s has yet to register its Node", name)
		}
		patch := w.patch(node)
		if err != nil || patch == nil {
			return err
		}
		if err := client.Merge(ctx, kube.NodePath(name), patch); !kube.IsConflict(err) {
			return err
		}
	}
	return model.NotYetf("others keep changing the Node %s", name)
}
