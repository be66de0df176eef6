package etcd

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/model"
)

func steadyView() *model.View { return servingView("3.6.17", "3.6.17", "3.6.17", "3.6.17", "3.6.17") }

func TestWhatAChangeCosts(t *testing.T) {
	for name, test := range map[string]struct {
		edit          func(*model.View)
		restart, live bool
	}{
		"growing":    {edit: func(v *model.View) { addNode(v, "127.9.0") }},
		"a label":    {edit: func(v *model.View) { v.Target.Spec.Labels = map[string]string{"a": "b"} }},
		"renewal":    {edit: func(v *model.View) { v.Target.Renewals++ }, live: true},
		"more names": {edit: func(v *model.View) { v.Target.Spec.TLS = &api.TLS{Names: []string{"etcd.example.com"}} }, live: true},
		"new signer": {edit: func(v *model.View) { v.State.Trust.Signer.Generation++ }, live: true},
		"another CA": {edit: func(v *model.View) { v.State.Trust.Trusted = []model.Authority{{Generation: 1}, {Generation: 2}} }, restart: true},
		"clients":    {edit: func(v *model.View) { v.Target.Spec.TLS = &api.TLS{Trust: []*api.Secret{{Ref: "r"}}} }, restart: true},
		"metrics":    {edit: func(v *model.View) { v.Target.Spec.Metrics = &api.Metrics{Port: 2381} }, restart: true},
	} {
		view := steadyView()
		before := goalOf(t, view).Members[0].Bundle.Digests()
		test.edit(view)
		after := goalOf(t, view).Members[0].Bundle.Digests()
		if restart, live := before.Restart != after.Restart, before.Live != after.Live; restart != test.restart || live != test.live {
			t.Errorf("%s: restart %t, live %t", name, restart, live)
		}
	}
}

func TestSettingsAreLayeredAndPassedAsTyped(t *testing.T) {
	view := steadyView()
	view.Target.Spec.Config = map[string]string{"c": "cluster", "b": "cluster", "a": "0755 no"}
	view.Target.Spec.Pools["main"] = api.Pool{
		Config: map[string]string{"b": "pool", "c": "pool"},
		Nodes:  map[string]api.Tuning{"main-1": {Config: map[string]string{"c": ""}}},
	}
	command := goalOf(t, view).Members[0].Bundle.Run.Command
	if got, want := command[len(command)-3:], []string{"--a=0755 no", "--b=pool", "--c="}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestEveryFlagThatDroverSetsIsRefusedAsASetting(t *testing.T) {
	view := steadyView()
	view.Target.Spec.Metrics = &api.Metrics{Port: 2381}
	boot, err := New().Boot(view, "main-1/etcd")
	must(t, err)
	for _, flag := range slices.Concat(goalOf(t, view).Members[0].Bundle.Run.Command[1:], boot.Args) {
		if key, _, _ := strings.Cut(flag[2:], "="); owned(key) == "" {
			t.Errorf("a setting could override %s", flag)
		}
	}
}

func TestOtherCAsAreTrustedForClientsOnly(t *testing.T) {
	view := steadyView()
	view.Target.Spec.TLS = &api.TLS{Trust: []*api.Secret{{Ref: "theirs"}}}
	for _, file := range goalOf(t, view).Members[0].Bundle.Files {
		if trusts := slices.Contains(file.Secrets, "theirs"); trusts != (file.Path == clientCAs) {
			t.Errorf("%s holds %v", file.Path, file.Secrets)
		}
	}
}

func TestBoot(t *testing.T) {
	const (
		first = "main-1=https://127.9.0.1:2380"
		three = first + ",main-2=https://127.9.0.2:2380,main-3=https://127.9.0.3:2380"
	)
	joiner := func(v *model.View) { v.Facts.Groups[Role].Seats[memberOf(addNode(v, "127.9.0"))] = model.Learner }
	for name, test := range map[string]struct {
		member       model.MemberID
		edit         func(*model.View)
		peers, state string
	}{
		"a founder":           {"main-1/etcd", func(v *model.View) { clear(v.State.Members) }, three, "new"},
		"a founder with data": {"main-1/etcd", func(*model.View) {}, three, "existing"},
		"data and no group":   {"main-1/etcd", func(v *model.View) { v.Facts = noFacts() }, first, "existing"},
		"a joiner":            {"main-4/etcd", joiner, three + ",main-4=https://127.9.0.4:2380", "existing"},
		"a joiner unseated":   {"main-4/etcd", func(v *model.View) { addNode(v, "127.9.0") }, "", ""},
		"a late founder among strangers": {"main-1/etcd", func(v *model.View) {
			clear(v.State.Members)
			delete(v.State.Machines, "main-3")
			v.Facts.Groups[Role] = model.Group{
				Seats:     map[model.MemberID]model.Seat{"main-1/etcd": model.Seated},
				Strangers: []model.Stranger{{ID: "ab12", Address: "https://192.0.2.1:2380"}},
			}
		}, "ab12=https://192.0.2.1:2380," + first, "existing"},
	} {
		view := steadyView()
		test.edit(view)
		boot, err := New().Boot(view, test.member)
		if test.state == "" {
			if _, waits := errors.AsType[*model.NotYet](err); !waits {
				t.Errorf("%s: got %v, %v", name, boot, err)
			}
			continue
		}
		want := []string{"--initial-cluster=" + test.peers, "--initial-cluster-token=drover-c1-0", "--initial-cluster-state=" + test.state}
		if err != nil || !slices.Equal(boot.Args, want) || boot.Init != nil {
			t.Errorf("%s: got %v, %v", name, boot, err)
		}
	}
}

func TestOnlyBlankFoundersStartFromTheBackup(t *testing.T) {
	view := steadyView()
	view.State.Generation = 2
	view.Target.Restore = model.Restore{Generation: 2, Beyond: 700, Backup: api.Backup{ID: "b", Position: 200, Bytes: 4096 + 32}}
	delete(view.State.Members, "main-1/etcd")
	view.Facts.Groups[Role].Seats[memberOf(addNode(view, "127.9.0"))] = model.Learner
	for _, member := range goalOf(t, view).Members {
		boot, err := New().Boot(view, member.ID)
		must(t, err)
		if blank := member.ID == "main-1/etcd"; blank != (boot.Init != nil) || blank != (member.Bundle.Tools != nil) {
			t.Errorf("%s has the tools %v and runs %v", member.ID, member.Bundle.Tools, boot.Init)
		}
	}
	for size, skips := range map[int64]bool{4096 + 32: false, 4096: true} {
		view.Target.Restore.Backup.Bytes = size
		command := restoreCommand(view, "main-1/etcd", nil)
		if !slices.Contains(command, "--bump-revision=1000000500") || slices.Contains(command, "--skip-hash-check") != skips {
			t.Errorf("for %d bytes: %q", size, command)
		}
	}
}

func TestClientsAreSentToVotersThatStay(t *testing.T) {
	view := steadyView()
	view.Target.Spec.Metrics = &api.Metrics{Port: 2381}
	view.Target.Nodes = view.Target.Nodes[1:]
	view.Facts.Groups[Role].Seats[memberOf(addNode(view, "127.9.0"))] = model.Learner
	want := map[string][]string{
		"client":  {"https://127.9.0.2:2379", "https://127.9.0.3:2379"},
		"metrics": {"http://127.9.0.2:2381", "http://127.9.0.3:2381"},
	}
	for _, facts := range []model.Facts{view.Facts, {}} {
		view.Facts = facts
		if got := New().Endpoints(view); !reflect.DeepEqual(got, want) {
			t.Errorf("got %v", got)
		}
	}
	access, nodes := New().Access(view, driver.Credentials{Key: []byte("key")})
	if access.Variables["ETCDCTL_ENDPOINTS"] != strings.Join(want["client"], ",") || !slices.Equal(nodes, []string{"main-2", "main-3"}) ||
		string(access.Files[access.FileVariables["ETCDCTL_KEY"]]) != "key" {
		t.Errorf("got %+v for %v", access, nodes)
	}
}
