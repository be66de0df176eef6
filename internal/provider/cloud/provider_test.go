package cloud

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/provider/ssh/script"
)

// inWorld runs a test on a clock that only pretends to pass.
func inWorld(t *testing.T, test func(*testing.T, *world, *Provider, model.Machine)) {
	synctest.Test(t, func(t *testing.T) {
		w, p, machine := newWorld()
		test(t, w, p, machine)
	})
}

func TestKeysAreReadableAndEachIsForOneThing(t *testing.T) {
	one, other := seed("one"), seed("other")
	seen := map[string]bool{}
	for _, k := range []key{one.loginKey("a"), one.loginKey("b"), one.birthKey("a"), one.hostKey("a"), one.hostKey("b"), other.hostKey("a")} {
		signer, err := ssh.ParsePrivateKey([]byte(k.private()))
		if err != nil || string(ssh.MarshalAuthorizedKey(signer.PublicKey())) != k.public()+"\n" || seen[k.public()] {
			t.Fatalf("%s is repeated, or is not that of its file: %v", k.public(), err)
		}
		seen[k.public()] = true
	}
}

// Machines that exist have these keys, so no release may derive others.
func TestKeysNeverChange(t *testing.T) {
	s := seed("seed")
	got := model.Digest([]string{userData(defaultUser, s.loginKey("fsn"), s.birthKey(machineID)), s.hostKey(machineID).public(), s.diskUUID(machineID, "data")})
	if want := "48c56aa32f19c58178e36331"; got != want {
		t.Fatalf("the digest is %s, want %s", got, want)
	}
}

func TestTheKeyInTheUserDataIsTrustedOnlyToReplaceIt(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world, p *Provider, machine model.Machine) {
		machine.Created, machine.Location = false, model.Location{}
		location, err := p.Ensure(t.Context(), machine)
		if want := (model.Location{Address: "10.42.0.2", Public: "192.0.2.1", Platform: "linux/amd64", CloudID: "7"}); err != nil || location != want {
			t.Fatalf("got %+v, %v", location, err)
		}
		machine.Created, machine.Location = true, location
		if _, err := w.provider().Ensure(t.Context(), machine); err != nil || w.orders[0].UserData != w.orders[1].UserData {
			t.Fatalf("a repeat has other user data, or fails: %v", err)
		}
		for job, keys := range w.trusted {
			exposed := slices.ContainsFunc(keys, func(key string) bool { return strings.Contains(w.orders[0].UserData, key) })
			if exposed != (job == 0) {
				t.Errorf("job %d trusts the key in the user data: %t", job, exposed)
			}
		}
	})
}

func TestABootIsWaitedForAndADiskWithDataIsNot(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world, p *Provider, machine model.Machine) {
		w.failures = []error{api.Errorf(api.CodeFailed, "no such user"), &script.Failure{Kind: "wait", Words: "cloud-init has not finished"}}
		if _, err := p.Ensure(t.Context(), machine); err != nil {
			t.Fatal(err)
		}
		w.failures = []error{&script.Failure{Kind: "data", Words: "the disk holds something"}}
		if _, err := p.Ensure(t.Context(), machine); !api.HasCode(err, api.CodeFailed) || !strings.Contains(err.Error(), "holds something") {
			t.Fatalf("got %v", err)
		}
		w.failures = []error{&script.Failure{Kind: "busy"}}
		if _, err := p.Reshape(t.Context(), machine); !errors.Is(err, model.ErrInUse) {
			t.Fatalf("got %v", err)
		}
	})
}

func TestAMachineThatNeverAnswersIsExplainedAndThenGivenUp(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world, p *Provider, machine model.Machine) {
		w.listensAt = ""
		for began, waits := time.Now(), 0; time.Since(began) < 2*bootLimit; waits++ {
			_, err := p.Ensure(t.Context(), machine)
			if _, is := errors.AsType[*model.NotYet](err); is && strings.Contains(err.Error(), "cannot reach it") {
				continue
			}
			if waits == 0 || !api.HasCode(err, api.CodeFailed) || !strings.Contains(err.Error(), "firewall.ssh") {
				t.Fatalf("after %d waits: %v", waits, err)
			}
			return
		}
		t.Fatal("it waits without end")
	})
}

func TestConnectAsksTheCloudOnlyWhenTheMachineHasMoved(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world, p *Provider, machine model.Machine) {
		for moves, address := range []string{"192.0.2.1", "192.0.2.2", "192.0.2.3"} {
			w.instance.Public, w.listensAt = address, address
			for range 3 {
				began := time.Now()
				if _, err := p.Connect(t.Context(), machine, host.Claim{}); err != nil || w.requests != moves || time.Since(began) > doubtAfter {
					t.Fatalf("at %s: %v, after %d requests and %s", address, err, w.requests, time.Since(began))
				}
			}
		}
	})
}

func TestASilentMachineCostsFewRequests(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world, p *Provider, machine model.Machine) {
		w.listensAt = ""
		for began := time.Now(); time.Since(began) < time.Hour; {
			if _, err := p.Connect(t.Context(), machine, host.Claim{}); !api.HasCode(err, api.CodeUnavailable) {
				t.Fatal(err)
			}
		}
		if w.requests < 10 || w.requests > 20 {
			t.Fatalf("an hour took %d requests", w.requests)
		}
	})
}

func TestAMachineIsGoneOnlyWhenThatIsSure(t *testing.T) {
	network := api.CloudItem{Kind: api.ItemNetwork, ClusterID: "abc"}
	for name, test := range map[string]struct {
		absent int
		items  []api.CloudItem
		gone   bool
	}{
		"deleted":               {100, []api.CloudItem{network}, true},
		"one read lags":         {1, []api.CloudItem{network}, false},
		"only the list has it":  {100, []api.CloudItem{network, {Kind: api.ItemMachine, ClusterID: "abc", MachineID: machineID}}, false},
		"in another account":    {100, nil, false},
		"among other clusters'": {100, []api.CloudItem{{Kind: api.ItemNetwork, ClusterID: "xyz"}}, false},
	} {
		inWorld(t, func(t *testing.T, w *world, p *Provider, machine model.Machine) {
			w.absent, w.items = test.absent, test.items
			if _, err := p.Connect(t.Context(), machine, host.Claim{}); err != nil {
				t.Errorf("%s: a machine that answers gives %v", name, err)
			}
			w.listensAt = ""
			if _, err := p.Connect(t.Context(), machine, host.Claim{}); err == nil || errors.Is(err, provider.ErrGone) != test.gone {
				t.Errorf("%s: Connect gives %v", name, err)
			}
			w.absent = test.absent
			if _, err := p.Reshape(t.Context(), machine); err == nil || errors.Is(err, provider.ErrGone) != test.gone {
				t.Errorf("%s: Reshape gives %v", name, err)
			}
		})
	}
}

func TestAMachineThatIsOffSaysSo(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world, p *Provider, machine model.Machine) {
		w.listensAt, w.instance.Running = "", false
		if _, err := p.Connect(t.Context(), machine, host.Claim{}); !errors.Is(err, provider.ErrOff) {
			t.Fatal(err)
		}
	})
}

func TestDeleteHeedsTheFenceOfAMachineThatAnswers(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world, p *Provider, machine model.Machine) {
		w.epoch = 2
		if err := p.Delete(t.Context(), machine, host.Claim{Epoch: 1}); !errors.Is(err, model.ErrFenced) || w.deleted {
			t.Fatalf("an earlier owner gets %v", err)
		}
		w.listensAt = ""
		if err := p.Delete(t.Context(), machine, host.Claim{Epoch: 2}); err != nil || !w.deleted {
			t.Fatalf("a silent machine gives %v", err)
		}
	})
}

func TestCheckAsksOncePerZoneAndWantsOnePlatform(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world, p *Provider, machine model.Machine) {
		pool := api.Pool{Zones: []string{"a", "b"}, Machine: &api.Machine{Image: "amd64"}}
		for range 3 {
			if platform, err := p.Check(t.Context(), machine.Provider, pool); err != nil || platform != "linux/amd64" || w.requests != 2 {
				t.Fatalf("got %s, %v, after %d requests", platform, err, w.requests)
			}
		}
		machine.Provider.Token = &api.Secret{Value: []byte("another")}
		pool.Machine.Images = map[string]string{"b": "arm64"}
		if _, err := p.Check(t.Context(), machine.Provider, pool); !api.HasCode(err, api.CodeInvalid) || w.requests != 4 {
			t.Fatalf("got %v, after %d requests", err, w.requests)
		}
	})
}

func TestOnlyABastionBringsInTheUsersSettings(t *testing.T) {
	w, p, machine := newWorld()
	for bastion, want := range map[string]string{"": "192.0.2.1", "me@jump": "10.42.0.2:22"} {
		machine.Provider.Bastion = bastion
		v, _ := p.visit(t.Context(), machine, false)
		config := v.at(sshAddress(v.placed(model.Location{}, w.instance))).Provider
		if config.AllHosts()[0].Address != want || config.Isolated != (bastion == "") || config.Bastion != bastion {
			t.Errorf("%q gives %+v at %+v", bastion, config, config.AllHosts())
		}
	}
}

func TestOnlyAResizeChangesTheTypeOfAMachineThatRuns(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world, p *Provider, machine model.Machine) {
		machine.Shape.Type, machine.Had = "small", &model.Shape{Type: "small"}
		for _, test := range []struct {
			running, resizing bool
			want              string
		}{{true, false, "by-hand"}, {true, true, "small"}, {false, false, "small"}} {
			w.instance.Type, w.instance.Running, machine.Resizing = "by-hand", test.running, test.resizing
			if _, err := p.Reshape(t.Context(), machine); err != nil || w.instance.Type != test.want {
				t.Errorf("%+v gives the type %s: %v", test, w.instance.Type, err)
			}
		}
	})
}

func TestAPanicInASearchIsContained(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world, _ *Provider, machine model.Machine) {
		w.listensAt = ""
		broken := New(struct{ Cloud }{}, Options{Hosts: hosts{world: w}, Ledger: ledger{}})
		if _, err := broken.Connect(t.Context(), machine, host.Claim{}); !api.HasCode(err, api.CodeUnavailable) || !strings.Contains(err.Error(), "a fault in Drover") {
			t.Fatal(err)
		}
	})
}
