// Package load works out, as the scheduler would, which nodes a cluster's pods lack or can spare.
package load

import (
	"context"
	"net/url"
	"slices"
	"time"

	"github.com/drover/drover/internal/driver/kubernetes/kube"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/together"
)

// A Survey is what is read of a cluster in seven lists, however many nodes it has.
type Survey struct {
	Time       time.Time
	Nodes      []registration
	Pods       []*pod
	DaemonSets []struct {
		kube.Meta `json:"metadata"`
		Spec      struct{ Template *pod }
	}
	Budgets []kube.Budget
	Volumes []kube.Volume
	Claims  []claim
	Classes []class
}

type registration struct {
	kube.Meta `json:"metadata"`
	Spec      struct {
		Unschedulable bool
		Taints        []kube.Taint
	}
	Status struct {
		Allocatable amounts
		Conditions  []kube.Condition
	}
}

func (r registration) ready() bool {
	return slices.ContainsFunc(r.Status.Conditions, func(c kube.Condition) bool { return c.Type == "Ready" && c.Status == "True" })
}

type claim struct {
	kube.Meta `json:"metadata"`
	Spec      struct{ VolumeName, StorageClassName string }
}

type class struct {
	kube.Meta                      `json:"metadata"`
	Provisioner, VolumeBindingMode string
}

// followsPods reports whether the class makes a volume wherever its first pod goes.
func (c class) followsPods() bool {
	return c.VolumeBindingMode == "WaitForFirstConsumer" && c.Provisioner != "kubernetes.io/no-provisioner"
}

func podsWhere(fields string) string { return kube.Pods + "?fieldSelector=" + url.QueryEscape(fields) }

// Waiting returns a digest of the pods that the scheduler has found no node for, or nothing.
func Waiting(ctx context.Context, client *kube.Client) (string, error) {
	pods, err := kube.List[*pod](ctx, client, podsWhere("spec.nodeName="))
	var waiting []string
	for _, p := range pods {
		if p.unschedulable() {
			waiting = append(waiting, p.UID)
		}
	}
	if err != nil || waiting == nil {
		return "", err
	}
	return model.Digest(waiting), nil
}

// Read surveys a cluster.
func Read(ctx context.Context, client *kube.Client) (*Survey, error) {
	s := &Survey{Time: time.Now()}
	var reads together.ErrGroup
	reads.Go(listing(ctx, client, kube.Nodes, &s.Nodes))
	reads.Go(listing(ctx, client, podsWhere("status.phase!=Succeeded,status.phase!=Failed"), &s.Pods))
	reads.Go(listing(ctx, client, "/apis/apps/v1/daemonsets", &s.DaemonSets))
	reads.Go(listing(ctx, client, kube.Budgets, &s.Budgets))
	reads.Go(listing(ctx, client, kube.Volumes, &s.Volumes))
	reads.Go(listing(ctx, client, "/api/v1/persistentvolumeclaims", &s.Claims))
	reads.Go(listing(ctx, client, "/apis/storage.k8s.io/v1/storageclasses", &s.Classes))
	return s, reads.Wait()
}

func listing[T any](ctx context.Context, client *kube.Client, path string, into *[]T) func() error {
	return func() (err error) {
		*into, err = kube.List[T](ctx, client, path)
		return err
	}
}
