package world

import (
	"context"
	"crypto/tls"
	"net"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
)

// network is a world as its driver's session sees it.
type network struct{ w *World }

var (
	_ driver.Passwords = network{}
	_ driver.Issuer    = network{}
)

func (n network) Dial(ctx context.Context, node, address string) (net.Conn, error) {
	machine := n.w.dialer(node, address)
	if !machine.Created {
		return nil, api.Errorf(api.CodeUnavailable, "%s has no machine", node)
	}
	if err := n.w.links.silence(ctx, machine); err != nil {
		return nil, err
	}
	agent, err := n.w.links.get(ctx, machine)
	if err != nil {
		return nil, err
	}
	conn, err := agent.Dial(ctx, address)
	if err != nil {
		return nil, err
	}
	return leasedConn{conn, n.w.owner}, nil
}

func (n network) TLS(ctx context.Context, view *model.View) (*tls.Config, error) {
	return n.w.ring.Admin(ctx, view)
}

func (n network) TLSAs(ctx context.Context, view *model.View, purpose string, identity driver.Identity) (*tls.Config, error) {
	return n.w.ring.TLS(ctx, view, purpose, identity)
}

func (n network) Password(ctx context.Context, password driver.Password) (string, error) {
	value, err := n.w.ring.Password(ctx, password)
	if !api.HasCode(err, api.CodeNotFound) || n.w.owner.Epoch == 0 {
		return value, err
	}
	value, err = n.w.ring.EnsurePassword(ctx, password)
	n.w.mu.Lock()
	defer n.w.mu.Unlock()
	n.w.redactor = nil // It must learn the new one.
	return value, err
}
