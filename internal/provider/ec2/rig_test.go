package ec2_test

import (
	"maps"
	"strings"
	"testing"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/cloud/backing"
	"github.com/drover/drover/e2e/cloud/motoproxy"
	"github.com/drover/drover/internal/amazon"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider/cloud"
	"github.com/drover/drover/internal/provider/cloud/cloudtest"
	"github.com/drover/drover/internal/provider/ec2"
	"github.com/drover/drover/internal/testenv/moto"
)

func TestMain(m *testing.M) {
	moto.Confine()
	m.Run()
}

// A rig is one cluster with one node, in an account of its own.
type rig struct {
	*ec2.Cloud
	t       *testing.T
	proxy   *motoproxy.Proxy
	memory  *backing.Memory
	trap    *cloudtest.Trap
	account cloud.Account
	grounds model.Grounds
	order   cloud.Order
}

func cluster(t *testing.T, config api.Provider, lag time.Duration) *rig {
	return &rig{
		t: t, Cloud: ec2.New(ec2.Options{Lag: max(lag, time.Millisecond), Poll: 2 * time.Millisecond}),
		account: cloud.Account{Config: config, Installation: "1a2b3c4d"},
		grounds: model.Grounds{ClusterID: "c1", Name: "aws", Cluster: "coord", Subnet: "10.42.0.0/16", Zones: []string{"us-east-1a"}, Rules: []model.Rule{
			{Purpose: "members", Members: true}, {Purpose: "ssh", Protocol: "tcp", Port: 22, Sources: []string{"0.0.0.0/0"}},
		}},
		order: cloud.Order{
			Ref: cloud.Ref{ClusterID: "c1", Grounds: "aws", ID: "m1"}, Node: "main-1", Zone: "us-east-1a", UserData: "#cloud-config\n",
			Shape: model.Shape{Cluster: "coord", Type: "t3.small", Disks: map[string]model.Disk{"data": {GiB: 10}}},
		},
	}
}

func start(t *testing.T, options motoproxy.Options) *rig {
	memory, trap := new(backing.Memory), new(cloudtest.Trap)
	proxy := motoproxy.New(t, memory, options)
	r := cluster(t, proxy.Serve(trap).Config, options.Lag)
	r.proxy, r.memory, r.trap = proxy, memory, trap
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// user calls the API as the account's owner would by hand.
func (r *rig) user() *sdk.Client {
	config, err := amazon.Load(r.t.Context(), amazon.Settings{Endpoint: r.account.Config.Endpoint})
	r.must(err)
	return sdk.NewFromConfig(config)
}

func (r *rig) prepare() {
	r.t.Helper()
	r.must(r.EnsureGrounds(r.t.Context(), r.account, r.grounds, ""))
}

func (r *rig) tryEnsure() error {
	_, err := r.Ensure(r.t.Context(), r.account, r.order)
	return err
}

func (r *rig) ensure() cloud.Instance {
	r.t.Helper()
	made, err := r.Ensure(r.t.Context(), r.account, r.order)
	r.must(err)
	return made
}

func (r *rig) raise() cloud.Instance {
	r.t.Helper()
	r.prepare()
	return r.ensure()
}

func (r *rig) tryReshape() error {
	_, err := r.Reshape(r.t.Context(), r.account, r.order.Ref, r.order.Shape)
	return err
}

func (r *rig) reshape() cloud.Instance {
	r.t.Helper()
	made, err := r.Reshape(r.t.Context(), r.account, r.order.Ref, r.order.Shape)
	r.must(err)
	return made
}

func (r *rig) check() error {
	_, err := r.Check(r.t.Context(), r.account, r.order.Zone, r.order.Shape)
	return err
}

func (r *rig) destroy() {
	r.t.Helper()
	r.must(r.Delete(r.t.Context(), r.account, r.order.Ref))
	r.must(r.DeleteGrounds(r.t.Context(), r.account, r.grounds))
}

func (r *rig) instance(id string) types.Instance {
	r.t.Helper()
	listed, err := r.user().DescribeInstances(r.t.Context(), &sdk.DescribeInstancesInput{InstanceIds: []string{id}})
	r.must(err)
	return listed.Reservations[0].Instances[0]
}

func (r *rig) wantCount(machines, volumes, firewalls, networks int) {
	r.t.Helper()
	want := map[string]int{api.ItemMachine: machines, api.ItemVolume: volumes, api.ItemFirewall: firewalls, api.ItemNetwork: networks}
	got := r.proxy.Count()
	if !maps.Equal(got, want) {
		r.t.Fatalf("the account has %v, want %v", got, want)
	}
}

func (r *rig) wantError(err error, code api.Code, words ...string) {
	r.t.Helper()
	if !api.HasCode(err, code) || !strings.HasPrefix(err.Error(), "ec2: ") {
		r.t.Fatalf("got %v, want an error that is %s and names the provider", err, code)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			r.t.Errorf("%q does not say %q", err, word)
		}
	}
	for _, secret := range []string{moto.AccessKey, moto.SecretKey, "marker-of"} {
		if strings.Contains(err.Error(), secret) {
			r.t.Errorf("%q shows a secret", err)
		}
	}
}
