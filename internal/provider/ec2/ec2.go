// Package ec2 makes machines, disks, networks and firewalls on Amazon EC2.
package ec2

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/amazon"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/provider/cloud"
)

// Options set the pace. Their zero value suits AWS.
type Options struct {
	// Lag is how long a write may take to show in reads.
	Lag time.Duration
	// Poll is the first pause between two looks or tries. Later ones are longer.
	Poll time.Duration
}

// Cloud implements cloud.Cloud.
type Cloud struct {
	pace    Options
	regions cloud.Cache[*region]
	grounds turns
}

var _ cloud.Cloud = (*Cloud)(nil)

// New does no I/O.
func New(options Options) *Cloud {
	return &Cloud{pace: Options{Lag: cmp.Or(options.Lag, 5*time.Second), Poll: cmp.Or(options.Poll, 250*time.Millisecond)}}
}

// Abilities implements cloud.Cloud.
func (*Cloud) Abilities(api.Provider) provider.Abilities {
	return provider.Abilities{Resize: true, GrowDisks: true, Power: true}
}

// A region is one of an account's, with what has lately been learned of its catalogue.
type region struct {
	*calls
	Options
	name   string
	zones  cloud.Cache[[]string]
	models cloud.Cache[machineType]
	images cloud.Cache[types.Image]
}

// A session serves one call.
type session struct {
	*region
	installation string
	// network is the user's own VPC, if any.
	network string
}

func (c *Cloud) open(ctx context.Context, account cloud.Account) (session, error) {
	config := account.Config
	settings := amazon.Settings{
		Region: config.Region, Profile: config.Profile, Endpoint: config.Endpoint,
		AccessKey: amazon.Text(config.AccessKey), SecretKey: amazon.Text(config.SecretKey), SessionToken: amazon.Text(config.SessionToken),
	}
	if config.Endpoint != "" {
		// An emulator is in no region, but a signature needs one.
		settings.DefaultRegion = "us-east-1"
	}
	found, err := c.regions.Get(ctx, digest(caller.Project(ctx), fmt.Sprintf("%q", settings)), func() (*region, error) {
		loaded, err := amazon.Load(ctx, settings)
		if err != nil {
			return nil, fmt.Errorf("ec2: %w", err)
		}
		return &region{calls: dial(loaded, c.pace), Options: c.pace, name: loaded.Region}, nil
	})
	return session{region: found, installation: account.Installation, network: config.Network}, err
}

// digest is short enough for a client token, with room for a suffix.
func digest(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:20])
}
