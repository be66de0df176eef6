package engine

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/sim/farm"
)

func TestACrashBeforeAndAfterEveryCallLeavesExactlyTheRightMachines(t *testing.T) {
	s := newSky(t)
	through := func(request api.Request, want string, created, existing int) {
		t.Helper()
		tries := map[string]int{}
		crashes := s.crashing(request, func(call farm.Call) (bool, bool) {
			key := call.Method + call.Machine.ID
			tries[key]++
			return call.Method != "Check" && tries[key] <= 2, tries[key] == 2
		})
		if crashes < 2 {
			t.Fatalf("it crashed %d times", crashes)
		}
		s.has(want)
		s.billed(created, existing)
	}
	through(s.manifest(), alike(1, "small:one:10"), 3, 4)
	s.pool.Machine.Type = "large"
	through(s.manifest(), alike(1, "large:one:10"), 3, 4)
	s.pool.Volumes["data"] = api.Volume{Size: "20Gi"}
	through(s.manifest(), alike(1, "large:one:20"), 3, 4)
	through(commanded(api.VerbStop), alike(1, "large:one:20:off"), 3, 4)
	through(commanded(api.VerbStart), alike(1, "large:one:20"), 3, 4)
	s.pool.Machine.Image, s.spec.Firewall = "two", &api.Firewall{SSH: []string{"192.0.2.0/24"}}
	through(s.manifest(), alike(4, "large:two:20"), 6, 4)
	s.healthy()
	through(commanded(api.VerbDestroy), "", 6, 0)
}

func TestThirtyMachinesAreMadeSideBySide(t *testing.T) {
	s := newSky(t)
	s.pool.Count = 30
	var arrived sync.WaitGroup
	arrived.Add(s.pool.Count)
	all := make(chan struct{})
	go func() { arrived.Wait(); close(all) }()
	s.intercept(func(ctx context.Context, call farm.Call, do func() error) error {
		if call.Method == "Ensure" {
			arrived.Done()
			select {
			case <-all:
			case <-ctx.Done():
			}
		}
		return do()
	})
	s.do(s.manifest())
	s.billed(30, 31)
}

func TestACloudIsAskedOnlyWhenAChangeNeedsIt(t *testing.T) {
	s := builtSky(t)
	if calls := strings.Join(s.made(), " "); calls != "Check EnsureGrounds Ensure Ensure Ensure" {
		t.Errorf("a creation made the calls %s", calls)
	}
	s.do(s.manifest())
	s.spec.Config = map[string]string{"colour": "red"}
	s.do(s.manifest())
	node := s.healthy().Nodes[0]
	if calls := s.made(); calls != nil {
		t.Errorf("it made the calls %v", calls)
	}
	if server := s.cloud.Servers("c")[node.Name]; node.Type != "small" || node.Public != server.Location.Public || node.CloudID != server.Location.CloudID {
		t.Errorf("the status shows %+v for %+v", node, server)
	}
}

func TestAllOfAProvidersSecretsReachItAndNobodyElse(t *testing.T) {
	s := newSky(t)
	secret := func(value string) *api.Secret { return &api.Secret{Env: "X", Value: []byte(value)} }
	s.providers["cloud"] = api.Provider{
		Kind: api.EC2Provider, Region: "eu-north-1", AccessKey: secret("marker-access"), SecretKey: secret("marker-secret"), SessionToken: secret("marker-session"),
	}
	for _, method := range []string{"Check", "EnsureGrounds", "Ensure"} {
		s.intercept(func(_ context.Context, call farm.Call, do func() error) error {
			if config := call.Config; call.Method == method {
				return api.Errorf(api.CodeFailed, "ec2 refuses %s %s %s", config.AccessKey.Value, config.SecretKey.Value, config.SessionToken.Value)
			}
			return do()
		})
		const want = "ec2 refuses [redacted] [redacted] [redacted]"
		if method == "Check" {
			s.says(second(s.Plan(s.ctx, s.manifest())).Error(), "pools.main.provider", want)
		} else {
			s.fails(s.manifest(), want)
		}
	}
	s.intercept(nil)
	s.do(s.manifest())
	stored := must(json.Marshal([]any{must(s.Events(s.ctx, api.EventQuery{})), must(s.store.Record(s.ctx, "c"))}))
	if text := string(stored); strings.Contains(text, "marker-") || strings.Contains(text, `"value"`) {
		t.Errorf("a secret is stored in the open: %s", text)
	}
}

func TestACorrectedManifestGetsPastAFailureInMidCreate(t *testing.T) {
	t.Run("credential", func(t *testing.T) {
		s := newSky(t)
		s.providers["cloud"] = withToken("may-only-read")
		s.refuse(api.CodeFailed, "hetzner refuses the token", func(call farm.Call) bool {
			return call.Method != "Check" && string(call.Config.Token.Value) != goodToken
		})
		s.fails(s.manifest(), "network/cloud", "refuses the token")
		s.providers["cloud"] = withToken(goodToken)
		s.do(s.manifest())
		s.has(alike(1, "small:one:10"))
	})
	t.Run("type", func(t *testing.T) {
		s := newSky(t)
		s.refuse(api.CodeFailed, "no room", func(call farm.Call) bool {
			return call.Method == "Ensure" && call.Machine.Shape.Type == "small" && call.Machine.Node.Name != "main-1"
		})
		s.fails(s.manifest(), "no room")
		s.pool.Machine.Type = "large"
		s.do(s.manifest())
		s.has(alike(4, "large:one:10"))
	})
	t.Run("quota", func(t *testing.T) {
		s := newSky(t)
		s.pool.Count = 5
		s.refuse(api.CodeFailed, "the limit is 3", func(call farm.Call) bool { return call.Method == "Ensure" && call.Machine.Node.Ordinal > 3 })
		s.fails(s.manifest(), "the limit is 3")
		s.pool.Count = 3
		s.do(s.manifest())
		s.billed(3, 4)
		s.pool.Count = 5
		s.fails(s.manifest(), "the limit is 3", "undone")
		s.has(alike(1, "small:one:10"))
	})
	t.Run("subnet", func(t *testing.T) {
		s := newSky(t)
		s.refuse(api.CodeFailed, "no address is left", func(call farm.Call) bool { return call.Method == "Ensure" && call.Machine.Node.Name == "main-3" })
		s.fails(s.manifest(), "no address")
		config := withToken(goodToken)
		config.Subnet = "10.9.0.0/16"
		s.providers["cloud"] = config
		s.do(s.manifest())
		if s.billed(5, 4); s.cloud.Grounds("c")["cloud"].Subnet != config.Subnet {
			t.Errorf("the grounds are %+v", s.cloud.Grounds("c"))
		}
	})
}

func TestWhatACloudCannotDoInPlaceTakesNewNodes(t *testing.T) {
	for name, edit := range map[string]func(*sky) string{
		"no resizing":      func(s *sky) string { s.cloud.Can.Resize, s.pool.Machine.Type = false, "large"; return "large:one:10" },
		"another platform": func(s *sky) string { s.pool.Machine.Type = farm.ARM; return "arm:one:10" },
		"a type that does not fit": func(s *sky) string {
			s.cloud.Can.Fits, s.pool.Machine.Type = func(_, to string) bool { return to != "tiny" }, "tiny"
			return "tiny:one:10"
		},
		"a type that the cloud must be asked about": func(s *sky) string {
			s.made()
			s.pool.Machine.Type = "tiny"
			s.cloud.Can.Fits = func(_, _ string) bool {
				s.mu.Lock()
				defer s.mu.Unlock()
				return !slices.Contains(s.calls, "Check")
			}
			s.refuse(api.CodeFailed, "it does not fit", func(call farm.Call) bool { return call.Method == "Reshape" })
			return "tiny:one:10"
		},
		"no growing": func(s *sky) string {
			s.cloud.Can.GrowDisks, s.pool.Volumes["data"] = false, api.Volume{Size: "20Gi"}
			return "small:one:20"
		},
		"another type of disk": func(s *sky) string {
			s.pool.Volumes["data"] = api.Volume{Size: "10Gi", Type: "fast"}
			return "small:one:10"
		},
		"another boot disk": func(s *sky) string { s.pool.Machine.Disk = "40Gi"; return "small:one:10" },
	} {
		t.Run(name, func(t *testing.T) {
			s := builtSky(t)
			want := edit(s)
			s.do(s.manifest())
			s.has(alike(4, want))
			if again := must(s.Plan(s.ctx, s.manifest())).Clusters[0]; again.Action != api.PlanNone {
				t.Errorf("it then plans %+v", again)
			}
		})
	}
}

func TestADiskGrowsWithNoRestartAndNeverShrinks(t *testing.T) {
	s := builtSky(t)
	starts := s.farm.Counts().Starts
	s.pool.Volumes["data"] = api.Volume{Size: "20Gi"}
	s.says(fmt.Sprint(must(s.Plan(s.ctx, s.manifest())).Clusters[0].Changes), "grows the disks", "only if its kernel")
	s.do(s.manifest())
	s.pool.Volumes["data"] = api.Volume{Size: "15Gi"}
	s.refused(second(s.Plan(s.ctx, s.manifest())), api.CodeInvalid, "pools.main.volumes.data.size", "cannot shrink")
	s.says(fmt.Sprint(must(s.Plan(s.ctx, commanded(api.VerbRollback))).Clusters[0].Warnings), "only new nodes get that size")
	s.do(commanded(api.VerbRollback))
	if s.has(alike(1, "small:one:20")); s.farm.Counts().Starts != starts {
		t.Error("a member was restarted")
	}
}

func TestAResizeThatFindsNoRoomLeavesNoMemberDown(t *testing.T) {
	for _, code := range []api.Code{api.CodeFailed, api.CodeUnavailable} {
		t.Run(string(code), func(t *testing.T) {
			s := builtSky(t)
			s.pool.Machine.Type, s.spec.Update.Timeout = "large", "1s"
			s.refuse(code, "no room", func(call farm.Call) bool {
				return call.Machine.Shape.Type == "large" && call.Machine.Node.Name == "main-3"
			})
			s.fails(s.manifest(), "resize main-3", "no room", "undone")
			s.has(alike(1, "small:one:10"))
			s.healthy()
			s.intercept(nil)
			s.do(s.manifest())
			s.has(alike(1, "large:one:10"))
		})
	}
}

func TestStartFollowsPublicAddressesAndNamesAChangedPrivateOne(t *testing.T) {
	s := builtSky(t)
	before := s.healthy().Nodes[0]
	s.do(commanded(api.VerbStop))
	if member := must(s.Status(s.ctx, "c")).Nodes[0].Members[0]; member.State != "stopped" || member.Detail != "is powered off" {
		t.Errorf("it shows as %+v", member)
	}
	s.do(commanded(api.VerbStart))
	if after := s.healthy().Nodes[0]; after.Public == before.Public || after.Address != before.Address {
		t.Errorf("it was %+v and is %+v", before, after)
	}
	s.do(commanded(api.VerbStop))
	s.cloud.Renumber("c", "main-2", "10.42.9.9")
	s.says(fmt.Sprint(s.waits(commanded(api.VerbStart), "came back with the address 10.42.9.9").Waits), "drover replace c main-2")
	s.do(s.manifest())
	s.has("main-1:small:one:10 main-3:small:one:10 main-4:small:one:10")
}

func TestAMachineThatIsDeletedWhileOffIsReplacedAfterTheStart(t *testing.T) {
	s := builtSky(t)
	s.do(commanded(api.VerbStop))
	s.cloud.Terminate("c", "main-1")
	s.waits(commanded(api.VerbStart), "its machine no longer exists")
	s.do(s.manifest())
	s.has(alike(2, "small:one:10"))
}

func TestApplyPowersOnWhatSomeoneElsePoweredOff(t *testing.T) {
	s := builtSky(t)
	s.cloud.Unplug("c", "main-2")
	s.says(fmt.Sprint(must(s.Why(s.ctx, "c")).Waits), "main-2 is powered off", "drover start c")
	s.do(s.manifest())
	s.has(alike(1, "small:one:10"))
	s.billed(3, 4)
}

func TestAFirewallThatTheCloudRefusesIsTakenBack(t *testing.T) {
	s := builtSky(t)
	s.spec.Firewall = &api.Firewall{SSH: []string{"192.0.2.0/24"}}
	s.do(s.manifest())
	s.spec.Firewall.SSH = []string{"198.51.100.0/24"}
	var once sync.Once
	s.refuse(api.CodeFailed, "too many rules", func(call farm.Call) (first bool) {
		if call.Method == "EnsureGrounds" {
			once.Do(func() { first = true })
		}
		return first
	})
	s.fails(s.manifest(), "too many rules", "undone")
	if !slices.ContainsFunc(s.cloud.Grounds("c")["cloud"].Rules, func(rule model.Rule) bool { return slices.Equal(rule.Sources, []string{"192.0.2.0/24"}) }) {
		t.Errorf("the grounds are %+v", s.cloud.Grounds("c"))
	}
}

func TestThatATypeDoesNotFitIsRemembered(t *testing.T) {
	s := builtSky(t)
	s.cloud.Can.Fits, s.pool.Machine.Type = func(_, _ string) bool { return false }, "tiny"
	s.refuse(api.CodeFailed, "over the quota", func(call farm.Call) bool { return call.Method == "Ensure" })
	s.fails(s.manifest(), "over the quota")

	// As in a new process, and with another change that lays the nodes out again.
	s.cloud.Can.Fits, s.spec.Firewall = nil, &api.Firewall{SSH: []string{"192.0.2.0/24"}}
	s.refuse(api.CodeFailed, "it does not fit", func(call farm.Call) bool { return call.Method == "Reshape" })
	s.do(s.manifest())
	s.has(alike(7, "tiny:one:10")) // The change that failed has used up three names.
}
