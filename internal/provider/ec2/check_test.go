package ec2_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/e2e/cloud/motoproxy"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/testenv/moto"
)

func TestCheckRefusesWhatCannotBeMade(t *testing.T) {
	r := start(t, motoproxy.Options{})
	disk := func(gib int, kind string) map[string]model.Disk {
		return map[string]model.Disk{"data": {GiB: gib, Type: kind}}
	}
	for _, test := range []struct {
		zone  string
		shape model.Shape
		want  string
	}{
		{"", model.Shape{Type: "t3.smal"}, `no machine type "t3.smal"`},
		{"", model.Shape{Type: "mac2.metal"}, "does not run Linux"},
		{"fsn1", model.Shape{}, "Its zones are us-east-1a, us-east-1b"},
		{"us-east-1e", model.Shape{Type: "t3.small"}, "t3.small is not offered in us-east-1e"},
		{"", model.Shape{Image: "debian-99"}, `no image "debian-99"`},
		{"", model.Shape{Image: "ami-0123"}, "another ID in each region"},
		{"", model.Shape{Image: motoproxy.Debian12Arm}, "is for arm64, and the machine type is x86_64"},
		{"", model.Shape{DiskGiB: 4}, "8Gi or more"},
		{"", model.Shape{Disks: disk(10, "ssd")}, `unknown type "ssd"`},
		{"", model.Shape{Disks: disk(10, "st1")}, "from 125Gi"},
	} {
		r.order.Zone, r.order.Shape = test.zone, test.shape
		r.wantError(r.check(), api.CodeInvalid, test.want)
	}
	r.wantCount(0, 0, 0, 0)
}

func TestTheTypeDecidesThePlatform(t *testing.T) {
	r := start(t, motoproxy.Options{})
	for kind, want := range map[string]string{"": "linux/amd64", "t2.micro": "linux/amd64", "t4g.small": "linux/arm64"} {
		if got, err := r.Check(t.Context(), r.account, "b", model.Shape{Type: kind}); got != want {
			t.Errorf("%q is %q (%v), want %s", kind, got, err, want)
		}
	}
}

func TestANameIsItsPublishersNewestImage(t *testing.T) {
	r := start(t, motoproxy.Options{PageSize: 1})
	r.prepare()
	for shape, want := range map[[2]string]string{
		{"t3.small", ""}: motoproxy.Debian12, {"t4g.small", "debian-12"}: motoproxy.Debian12Arm,
		{"t3.small", "ubuntu-24.04"}: motoproxy.Ubuntu2404, {"t3.small", "golden"}: motoproxy.Golden,
	} {
		r.order.ID, r.order.Shape = want[len("ami-"):], model.Shape{Type: shape[0], Image: shape[1]}
		if got := *r.instance(r.ensure().ID).ImageId; got != want {
			t.Errorf("%v boots %s, want %s", shape, got, want)
		}
	}
}

func TestBadCredentialsAreClearAndHidden(t *testing.T) {
	r := start(t, motoproxy.Options{})
	good, wrong := r.account.Config, &api.Secret{Value: []byte("marker-of-a-wrong-one\n")}
	r.account.Config.SecretKey, r.account.Config.SessionToken = wrong, wrong
	r.wantError(r.check(), api.CodeInvalid, "AWS refused the credentials")

	r.account.Config = api.Provider{Endpoint: good.Endpoint, Profile: "absent"}
	r.wantError(r.check(), api.CodeInvalid, `no profile "absent"`)

	r.account.Config = good
	r.proxy.Refuse("DescribeInstanceTypes", motoproxy.Refusal{Status: http.StatusForbidden, Code: "UnauthorizedOperation",
		Message: moto.AccessKey + " is not authorized. Encoded authorization failure message: marker-of-the-policy"})
	r.wantError(r.check(), api.CodeInvalid, "Allow ec2:DescribeInstanceTypes")

	r.account.Config = api.Provider{Endpoint: good.Endpoint}
	r.must(r.check())
}

func TestAnEndpointThatIsNotEC2(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	r := cluster(t, api.Provider{Endpoint: server.URL}, 0)
	if err := r.check(); err == nil {
		t.Error("a page that was not found passed for a catalogue")
	} else {
		r.wantError(err, api.AsError(err).Code, "endpoint")
	}
	server.Close()
	r.wantError(r.check(), api.CodeUnavailable, server.URL, "endpoint")
}

func TestThrottlingIsRiddenOut(t *testing.T) {
	r := start(t, motoproxy.Options{ThrottleEvery: 2})
	r.raise()
	r.wantCount(1, 1, 1, 1)

	r = start(t, motoproxy.Options{ThrottleEvery: 1})
	r.wantError(r.check(), api.CodeUnavailable, "RequestLimitExceeded")
}
