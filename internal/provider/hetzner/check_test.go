package hetzner_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/cloud/fakehetzner"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider/cloud"
)

func TestCheckNamesTheNearestValidValue(t *testing.T) {
	r := newRig(t, fakehetzner.Settings{})
	many := map[string]model.Disk{}
	for i := range 17 {
		many[fmt.Sprint("d", i)] = model.Disk{GiB: 10}
	}
	for _, test := range []struct {
		zone  string
		shape model.Shape
		want  string
	}{
		{"fsn", model.Shape{}, `did you mean "fsn1"?`},
		{"fsn1-dc14", model.Shape{}, "choose from ash, fsn1, hel1, hil, nbg1"},
		{"", model.Shape{Type: "CX23"}, `did you mean "cx23"?`},
		{"", model.Shape{Type: "t3.medium"}, "choose from cax11, cax21, cx23, cx33, cx43"},
		{"ash", model.Shape{Type: "cx23"}, "where it is offered: fsn1, hel1, nbg1"},
		{"fsn1", model.Shape{Type: "cpx11"}, "where it is offered: ash, hil"},
		{"", model.Shape{Image: "debian12"}, `did you mean "debian-12"?`},
		{"", model.Shape{Type: "cax11", Image: "app-1"}, "not offered for cax11, which is arm"},
		{"", model.Shape{Image: "901"}, "no image with the ID 901"},
		{"", model.Shape{Image: fakehetzner.Snapshot}, "needs a boot disk of 80 GB, and cx23 has 40"},
		{"", model.Shape{Type: "cax21", Image: fakehetzner.Snapshot}, "is for x86, and cax21 is arm"},
		{"", model.Shape{DiskGiB: 41}, "fixed at 40"},
		{"", model.Shape{Disks: map[string]model.Disk{"data": {GiB: 10241}}}, "the most is 10240"},
		{"", model.Shape{Disks: map[string]model.Disk{"data": {GiB: 10, Type: "gp3"}}}, "Remove its type"},
		{"", model.Shape{Disks: many}, "takes 16 volumes"},
	} {
		_, err := r.Check(r.ctx, r.account, test.zone, test.shape)
		wantError(t, err, api.CodeInvalid, test.want)
	}
	r.wantCount(nil)
}

func TestCheckGivesThePlatformAndReadsTheCatalogueOnce(t *testing.T) {
	r := newRig(t, fakehetzner.Settings{})
	for kind, want := range map[string]string{"": "linux/amd64", "cx33": "linux/amd64", "cax11": "linux/arm64"} {
		// This image is on the second page.
		if got, err := r.Check(r.ctx, r.account, "", model.Shape{Type: kind, Image: "ubuntu-24.04"}); got != want || err != nil {
			t.Errorf("%q: got %q and %v, want %s", kind, got, err, want)
		}
	}
	if got := r.fake.Requests(""); got != 4 {
		t.Errorf("%d requests, want one each for types and locations and two for images", got)
	}
}

type ledger struct{ cloud.Ledger }

func (ledger) Installation(context.Context) (string, error) { return "1a2b3c4d", nil }

func TestAPoolsZonesMustShareANetworkZone(t *testing.T) {
	r := newRig(t, fakehetzner.Settings{})
	provider := cloud.New(r.Cloud, cloud.Options{Ledger: ledger{}})
	_, err := provider.Check(r.ctx, r.account.Config, api.Pool{Zones: []string{"fsn1", "hel1"}})
	must(t, err)
	_, err = provider.Check(r.ctx, r.account.Config, api.Pool{Zones: []string{"fsn1", "ash"}})
	wantError(t, err, api.CodeInvalid, "ash in us-east", "a provider of their own")
}

func TestDefaults(t *testing.T) {
	for _, test := range []struct{ zone, kind, image, want string }{
		{want: "cx23 debian-13 fsn1"},
		{zone: "ash", want: "cpx21 debian-13 ash"},
		{kind: "cax11", want: "cax11 debian-13 fsn1"},
		{kind: "cx33", image: fakehetzner.Snapshot, want: "cx33  fsn1"},
	} {
		r := newRig(t, fakehetzner.Settings{})
		order := r.order(1)
		order.Zone, order.Shape.Type, order.Shape.Image = test.zone, test.kind, test.image
		r.grounds.Zones = []string{test.zone}
		made := r.raise(order)
		if got := made.Type + " " + r.server(order.ID).Image.Name + " " + made.Zone; got != test.want {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}

func TestFitsAgreesWithReshape(t *testing.T) {
	for _, change := range [][2]string{{"", "cx33"}, {"cx23", "cx43"}, {"cx33", "cx23"}, {"cx23", "cax21"}, {"cax11", "cax21"}, {"cax11", "cx33"}} {
		r := newRig(t, fakehetzner.Settings{})
		order := r.order(1)
		order.Shape.Type = change[0]
		r.raise(order)
		order.Shape.Type = change[1]
		err := r.reshape(order)
		// A plan is another process, which has checked the new type and has no token.
		planner := r.restart()
		_, refusal := planner.Check(r.ctx, r.account, "", order.Shape)
		must(t, refusal)
		if planner.Abilities(api.Provider{Endpoint: r.account.Config.Endpoint}).Fits(change[0], change[1]) {
			must(t, err)
			continue
		}
		wantError(t, err, api.CodeInvalid, change[1], "new machines")
		if r.fake.Requests("/shutdown") > 0 {
			t.Errorf("%v: the server was stopped for a change that cannot be made", change)
		}
	}
}
