package node

import (
	"context"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/driver/kubernetes/kube"
	"github.com/drover/drover/internal/model"
)

// ObjectsResource is the ID of the objects that workers need in the API.
const ObjectsResource = "worker-objects"

func errUnwritten() error { return api.Errorf(api.CodeInternal, "workers are not written yet") }

// Members returns this package's members of every node.
func Members(Input) ([]model.Member, error) { return nil, nil }

// Boot says how to start one of Members.
func Boot(Input, model.MemberID) (model.Boot, error) { return model.Boot{}, errUnwritten() }

// Prefixes lists the prefixes of config keys that Check answers for, without their dots.
func Prefixes() []string { return []string{Kubelet, KubeProxy, CoreDNS} }

// Check checks all that only workers use.
func Check(api.Spec) []api.Problem { return nil }

// Resources returns the objects that workers need in the API, and each Node's labels.
func Resources(Input) []model.Resource { return nil }

// Observe adds what workers say to the view's facts. The client is nil if no API server answers.
func Observe(context.Context, Input, driver.Network, *kube.Client) {}

// Owns reports whether Do takes the step.
func Owns(model.Step) bool { return false }

// Do carries out a step.
func Do(context.Context, Input, *kube.Client, model.Step) error { return errUnwritten() }
