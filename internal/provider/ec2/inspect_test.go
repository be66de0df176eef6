package ec2_test

import (
	"fmt"
	"testing"

	"github.com/drover/drover/e2e/cloud/motoproxy"
	"github.com/drover/drover/internal/model"
)

func TestAnInspectionShowsWhatTheCloudHasNow(t *testing.T) {
	r := start(t, motoproxy.Options{})
	recorded := r.grounds
	shows := func(want string) {
		t.Helper()
		sight, err := r.Inspect(t.Context(), r.account, recorded)
		if r.must(err); fmt.Sprint(sight) != want {
			t.Errorf("got %v, want %s", sight, want)
		}
	}
	shows("{true [] [] map[]}")
	id := r.raise().ID
	members := "everything from " + *r.group().GroupId
	rules := "[" + members + " tcp 22 from 0.0.0.0/0]"
	shows("{false " + rules + " " + rules + " map[" + id + ":{t3.small false}]}")

	r.grounds.Rules, r.order.Shape.Type = []model.Rule{{Members: true}, {Protocol: "udp", Port: 53, Sources: []string{"192.0.2.0/24"}}}, "t3.large"
	r.prepare()
	r.reshape()
	shows("{false [" + members + " udp 53 from 192.0.2.0/24] " + rules + " map[" + id + ":{t3.large false}]}")
}
