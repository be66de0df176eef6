package privilege

import (
	"strings"
	"testing"

	"github.com/drover/drover/api"
)

func TestACloudProviderTakesNothingOfTheServersUnasked(t *testing.T) {
	own := &api.Secret{Ref: "own"}
	tenant := Set{remote: true, project: "shop"}
	trusted := Set{remote: true, allowed: api.Allowances{Providers: []string{"exec"}, Addresses: []string{"127.0.0.1:4000", "127.0.0.1:22"}, Cloud: true, SSH: true}}
	for _, test := range []struct {
		provider api.Provider
		needs    string
	}{
		{api.Provider{Kind: "hetzner", Token: own}, ""},
		{api.Provider{Kind: "ec2", AccessKey: own, SecretKey: own}, ""},
		{api.Provider{Kind: "hetzner", Token: own, Endpoint: "http://127.0.0.1:4000/v1"}, "--allow-address"},
		{api.Provider{Kind: "hetzner", Token: own, Bastion: "me@127.0.0.1"}, "--allow-address"},
		{api.Provider{Kind: "ec2"}, "--allow-cloud"},
		{api.Provider{Kind: "ec2", AccessKey: own, SecretKey: own, Profile: "work"}, "--allow-cloud"},
		{api.Provider{Kind: "exec", Command: "/opt/machines"}, "--allow-provider exec"},
	} {
		_, brought := tenant.Settle(test.provider, api.Provider{})
		_, stored := tenant.SettleStored(test.provider, api.Provider{})
		for _, err := range []error{brought, stored, tenant.Machines(test.provider)} {
			if (err == nil) != (test.needs == "") || err != nil && !strings.Contains(err.Error(), test.needs) {
				t.Errorf("%+v gives %v, and needs %q", test.provider, err, test.needs)
			}
		}
		if _, err := trusted.Settle(test.provider, api.Provider{}); err != nil {
			t.Errorf("%+v is refused though allowed: %v", test.provider, err)
		}
		if _, err := tenant.Settle(test.provider, test.provider); err != nil {
			t.Errorf("%+v is refused though the cluster runs on it: %v", test.provider, err)
		}
	}
}

func TestAHeldCloudProviderMayChangeItsTokenAndNotItsProgram(t *testing.T) {
	tenant := Set{remote: true}
	held := api.Provider{Kind: "hetzner", Token: &api.Secret{Ref: "old"}, Endpoint: "http://127.0.0.1:4000/v1"}
	given := held
	given.Token = &api.Secret{Ref: "new"}
	if _, err := tenant.Settle(given, held); err != nil {
		t.Error(err)
	}
	held = api.Provider{Kind: "exec", Command: "/opt/machines"}
	given = held
	given.Args = &[]string{"-v"}
	if _, err := tenant.Settle(given, held); !api.HasCode(err, api.CodeForbidden) {
		t.Errorf("other arguments give %v", err)
	}
}
