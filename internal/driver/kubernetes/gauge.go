package kubernetes

import (
	"context"

	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/driver/kubernetes/kube"
	"github.com/drover/drover/internal/driver/kubernetes/load"
	"github.com/drover/drover/internal/model"
)

var _ driver.Gauge = (*session)(nil)

// Waiting implements driver.Gauge.
func (s *session) Waiting(ctx context.Context, view *model.View) (string, error) {
	client, err := s.anyServer(ctx, view)
	if err != nil {
		return "", err
	}
	return load.Waiting(ctx, client)
}

// Load implements driver.Gauge.
func (s *session) Load(ctx context.Context, view *model.View, hints driver.LoadHints) (driver.Load, error) {
	client, err := s.anyServer(ctx, view)
	if err != nil {
		return driver.Load{}, err
	}
	survey, err := load.Read(ctx, client)
	if err != nil {
		return driver.Load{}, err
	}
	return survey.Judge(&view.Target, hints), nil
}

// anyServer needs no observation: the client tries each API server until one answers.
func (s *session) anyServer(ctx context.Context, view *model.View) (*kube.Client, error) {
	config, err := s.credentials(ctx, view)
	if err != nil {
		return nil, err
	}
	var servers []kube.Server
	for _, n := range controlNodes(view.Target.Nodes) {
		if view.State.Machines[n.Name].Created {
			servers = append(servers, kube.Server{Node: n.Name, Address: serverAddress(view, n.Name)})
		}
	}
	return s.pool.Client(config, servers...), nil
}
