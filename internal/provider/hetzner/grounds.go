package hetzner

import (
	"context"
	"slices"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"golang.org/x/crypto/ssh"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider/cloud"
)

// EnsureGrounds implements cloud.Cloud.
func (c *Cloud) EnsureGrounds(ctx context.Context, account cloud.Account, grounds model.Grounds, loginKey string) error {
	return c.perform(account, func(s session) error {
		defer s.grounds.Forget(s.footingKey(grounds.ClusterID, grounds.Name))
		name, ours := groundsName(grounds.Cluster, grounds.Name, grounds.ClusterID), s.ofGrounds(grounds.ClusterID, grounds.Name)
		rules, err := firewallRules(grounds.Rules)
		if err != nil {
			return err
		}
		if err := s.ensureNetwork(ctx, name, ours, grounds); err != nil {
			return err
		}
		if err := s.ensureFirewall(ctx, name, ours, rules); err != nil {
			return err
		}
		_, err = s.ensureKey(ctx, name, ours, loginKey)
		return err
	})
}

// DeleteGrounds implements cloud.Cloud.
func (c *Cloud) DeleteGrounds(ctx context.Context, account cloud.Account, grounds model.Grounds) error {
	return c.perform(account, func(s session) error {
		defer s.grounds.Forget(s.footingKey(grounds.ClusterID, grounds.Name))
		return s.removeAll(ctx, s.ofGrounds(grounds.ClusterID, grounds.Name), api.ItemFirewall, api.ItemNetwork, api.ItemKey)
	})
}

// A footing is what a new server needs of its grounds.
type footing struct {
	network  *hcloud.Network
	firewall *hcloud.Firewall
	key      *hcloud.SSHKey
}

func (s session) footingKey(clusterID, grounds string) string {
	return strings.Join([]string{s.installation, clusterID, grounds, s.ownNetwork}, "/")
}

func (s session) footing(ctx context.Context, order cloud.Order) (footing, error) {
	return s.grounds.Get(ctx, s.footingKey(order.ClusterID, order.Grounds), func() (found footing, err error) {
		name, ours := groundsName(order.Shape.Cluster, order.Grounds, order.ClusterID), s.ofGrounds(order.ClusterID, order.Grounds)
		// A server must never come up without its firewall. The grounds may be too new to be listed.
		whole, err := s.until(ctx, lagTicks, func() (bool, error) {
			if found.network, err = s.network(ctx, order.Ref); err != nil {
				return false, err
			}
			found.firewall, err = first(s.firewalls(ctx, ours))
			return found.network != nil && found.firewall != nil, err
		})
		if err != nil {
			return found, err
		}
		if !whole {
			return found, api.Errorf(api.CodeUnavailable, "the network or the firewall %s is not listed, and a new machine needs both", name).
				WithRemedy("Check that the token is for the project that holds the cluster, and that both still have their labels.")
		}
		if found.key, err = first(s.keys(ctx, ours)); found.key == nil && err == nil {
			found.key, err = s.ensureKey(ctx, name, ours, order.LoginKey)
		}
		return found, err
	})
}

// ensureKey registers the login key. A server that is made without one gets a root password, which is sent by mail.
func (p *project) ensureKey(ctx context.Context, name string, ours labels, line string) (*hcloud.SSHKey, error) {
	public, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line))
	if err != nil {
		return nil, api.Errorf(api.CodeInternal, "the login key cannot be read: %v", err)
	}
	fingerprint, text := ssh.FingerprintLegacyMD5(public), strings.TrimSpace(string(ssh.MarshalAuthorizedKey(public)))
	name = fit(name + "-" + digest(text))
	// A project holds a key only once, so one that is there serves whoever made it.
	find := func() (*hcloud.SSHKey, error) {
		all, err := call(ctx, p, "list SSH keys", func() ([]*hcloud.SSHKey, error) {
			return p.client.SSHKey.AllWithOpts(ctx, hcloud.SSHKeyListOpts{Fingerprint: fingerprint})
		})
		return first(slices.DeleteFunc(all, func(key *hcloud.SSHKey) bool {
			return key.Fingerprint != fingerprint && !strings.HasPrefix(key.PublicKey, text)
		}), err)
	}
	return making[hcloud.SSHKey]{
		name: name, doing: "create the SSH key " + name, find: find, byName: p.client.SSHKey.GetByName,
		request: func() (*hcloud.SSHKey, error) {
			return plain(p.client.SSHKey.Create(ctx, hcloud.SSHKeyCreateOpts{Name: name, PublicKey: text, Labels: ours}))
		},
	}.obtain(ctx, p)
}

func (p *project) deleteKey(ctx context.Context, key *hcloud.SSHKey) error {
	return p.remove(ctx, "delete the SSH key "+key.Name, func() (*hcloud.Response, error) { return p.client.SSHKey.Delete(ctx, key) })
}
