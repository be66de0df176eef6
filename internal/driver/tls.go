package driver

import (
	"context"
	"crypto/tls"
	"time"

	"github.com/drover/drover/internal/model"
)

// adminLife is how long one administrator's certificate is used before another is asked for.
const adminLife = 10 * time.Minute

// An AdminTLS keeps what Network.TLS gave a session. Its zero value is ready, and it is not safe
// for concurrent use.
type AdminTLS struct {
	// config was issued at that time, for the trust with that digest.
	config *tls.Config
	issued time.Time
	trust  string
}

// Get returns the same configuration until that is old or the trust has changed.
func (a *AdminTLS) Get(ctx context.Context, network Network, view *model.View) (*tls.Config, error) {
	trust := model.Digest([]model.Trust{view.State.Trust, view.Target.Trust})
	if a.config == nil || a.trust != trust || time.Since(a.issued) >= adminLife {
		config, err := network.TLS(ctx, view)
		if err != nil {
			return nil, err
		}
		*a = AdminTLS{config, time.Now(), trust}
	}
	return a.config, nil
}
