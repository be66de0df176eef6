package farm

import (
	"context"

	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
)

// An EditedCloud is a Cloud that can be inspected.
type EditedCloud struct {
	*Cloud
	// Edit, if set, stands for a person at the cloud's console. It is not changed during an inspection.
	Edit func(*provider.Sight)
}

// Inspect implements provider.Inspector. Each firewall has one rule.
func (c *EditedCloud) Inspect(ctx context.Context, grounds model.Grounds) (provider.Sight, error) {
	const rule = "tcp 22 from 0.0.0.0/0"
	sight := provider.Sight{Open: []string{rule}, Wanted: []string{rule}, Machines: map[string]provider.SeenMachine{}}
	err := c.call(ctx, Call{Method: "Inspect", Config: grounds.Provider}, func(account string) error {
		for _, server := range c.servers {
			if server.on == (groundsKey{account, grounds.ClusterID, grounds.Name}) {
				sight.Machines[server.Location.CloudID] = provider.SeenMachine{Type: server.Shape.Type}
			}
		}
		return nil
	})
	if c.Edit != nil {
		c.Edit(&sight)
	}
	return sight, err
}
