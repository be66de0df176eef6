package move

import (
	"context"

	"github.com/drover/drover/api"
)

// ourCordon bars new replicas from a whole broker. Kafka ignores the space, which marks it as ours.
//
// Single volumes are never cordoned: a cordon that outlived its volume would be an invalid setting,
// and could be lifted only through a controller.
const ourCordon = " *"

func (b *broker) cordoned() bool { return b.settings[cordonKey] == ourCordon }

// setCordons keeps new topics off the brokers that are leaving, where the cluster can.
func (s *survey) setCordons(ctx context.Context) error {
	for _, b := range s.brokers {
		var err error
		switch {
		case !b.answers:
		case b.cordoned() && !b.Leaving:
			err = s.alterBroker(ctx, b, unset(cordonKey))
		case b.Leaving && b.settings[cordonKey] == "" && b.canCordon:
			// It is refused until the metadata version allows it, and draining works without.
			if err = s.alterBroker(ctx, b, set(cordonKey, ourCordon)); api.HasCode(err, api.CodeFailed) {
				err = nil
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// cordonVersion is the version of DescribeLogDirs that came with cordons.
const cordonVersion = 5
