package engine

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/sim/farm"
)

func TestSettingsThatLeadToAnotherAccountAreRefused(t *testing.T) {
	s := builtSky(t)
	s.providers["cloud"] = withToken("token-of-the-second-account")
	s.refused(second(s.Submit(s.ctx, api.Submission{Request: s.manifest()})), api.CodeInvalid, "providers.cloud", "another account", "another name")
	destroy := commanded(api.VerbDestroy)
	destroy.Providers = s.providers
	s.refused(second(s.Submit(s.ctx, api.Submission{Request: destroy})), api.CodeInvalid, "another account")
	for _, config := range []api.Provider{{Kind: api.EC2Provider}, {Kind: api.HetznerProvider, Token: withToken(goodToken).Token, Subnet: "10.9.0.0/16"}} {
		s.providers["cloud"] = config
		s.refused(second(s.Plan(s.ctx, s.manifest())), api.CodeInvalid, "cannot change while main-1 is on it")
	}

	// Under another name it is a move.
	s.providers = map[string]api.Provider{"second": withToken("token-of-the-second-account")}
	s.pool.Provider, s.spec.Network = "second", api.WireGuard
	s.do(s.manifest())
	s.has(alike(4, "small:one:10"))
	if s.billed(6, 4); s.cloud.Grounds("c")["second"].Subnet != "10.43.0.0/16" {
		t.Errorf("the grounds are %+v", s.cloud.Grounds("c"))
	}
}

func TestANewTokenForTheSameAccountIsTaken(t *testing.T) {
	s := newSky(t)
	secret := func(value string) *api.Secret { return &api.Secret{Env: "X", Value: []byte(value)} }
	s.providers["cloud"] = api.Provider{Kind: api.EC2Provider, Region: "eu-north-1", AccessKey: secret("old-access"), SecretKey: secret("old-secret")}
	s.do(s.manifest())
	s.refuse(api.CodeFailed, "revoked", func(call farm.Call) bool { return string(call.Config.AccessKey.Value) == "old-access" })
	s.fails(commanded(api.VerbDestroy), "revoked")
	destroy := commanded(api.VerbDestroy)
	destroy.Providers = map[string]api.Provider{"cloud": {Kind: api.EC2Provider, Region: "eu-north-1", AccessKey: secret("new-access"), SecretKey: secret("new-secret")}}
	s.do(destroy)
	s.billed(3, 0)
}

// ambientSky is newSky with a provider whose surroundings choose the account.
func ambientSky(t *testing.T, kind string) *sky {
	s := newSky(t)
	if s.providers["cloud"] = (api.Provider{Kind: kind}); kind == api.ExecProvider {
		s.providers["cloud"] = api.Provider{Kind: kind, Command: "/machines"}
	}
	return s
}

// emptyAccount lists nothing, and finds every deletion done.
func emptyAccount(context.Context, farm.Call, func() error) error { return nil }

func TestAmbientSettingsThatLeadElsewhereDeleteNothing(t *testing.T) {
	for _, kind := range []string{api.EC2Provider, api.ExecProvider} {
		for _, state := range []string{"running", "stopped"} {
			t.Run(kind+" "+state, func(t *testing.T) {
				s := ambientSky(t, kind)
				if s.do(s.manifest()); state == "stopped" {
					s.do(commanded(api.VerbStop))
				}
				s.intercept(emptyAccount)
				s.refused(second(s.Submit(s.ctx, api.Submission{Request: commanded(api.VerbDestroy)})), api.CodeInvalid, "another account", "--abandon")

				// The process that runs the operation is not the one that planned it.
				s.intercept(nil)
				id := must(s.Submit(s.ctx, api.Submission{Request: commanded(api.VerbDestroy), Detach: true})).Operations[0].ID
				s.intercept(emptyAccount)
				ended := make(chan error, 1)
				go func() { ended <- s.RunUntilIdle(s.ctx, []string{id}) }()
				held := s.await(id, func(o api.Operation, _ []api.Event) bool { return len(o.Waits) > 0 || o.State.Ended() })
				s.says(fmt.Sprint(held.Waits), "another account")
				s.intercept(nil)
				s.check(<-ended)
				s.ends(id, api.OperationSucceeded)
				s.billed(3, 0)
			})
		}
	}
}

func TestTheAccountChangesBetweenTwoStepsOfADeletion(t *testing.T) {
	s := ambientSky(t, api.EC2Provider)
	s.do(s.manifest())
	var deleted atomic.Int32
	s.intercept(func(_ context.Context, call farm.Call, do func() error) error {
		if deleted.Load() == 3 {
			return nil
		}
		if call.Machine.ID != "" {
			defer deleted.Add(1)
		}
		return do()
	})
	id := s.begin(commanded(api.VerbDestroy))
	s.says(fmt.Sprint(s.await(id, func(o api.Operation, _ []api.Event) bool { return len(o.Waits) > 0 || o.State.Ended() }).Waits), "another account")
	s.intercept(nil)
	s.ends(id, api.OperationSucceeded)
	s.billed(3, 0)
}

// halfMade returns a cluster whose machines exist and never booted, seen from another account.
func halfMade(t *testing.T, kind string) (s *sky, operation string) {
	s = ambientSky(t, kind)
	s.intercept(func(_ context.Context, call farm.Call, do func() error) error {
		if err := do(); call.Method != "Ensure" {
			return err
		}
		return api.Errorf(api.CodeFailed, "it did not boot")
	})
	operation = s.ends(s.begin(s.manifest()), api.OperationFailed).ID
	s.intercept(emptyAccount)
	return s, operation
}

func TestAHalfMadeClusterIsNeitherRetriedNorDestroyedInAnotherAccount(t *testing.T) {
	s, id := halfMade(t, api.EC2Provider)
	s.refused(second(s.Retry(s.ctx, id, nil)), api.CodeInvalid, "another account")
	s.refused(second(s.Submit(s.ctx, api.Submission{Request: commanded(api.VerbDestroy)})), api.CodeInvalid, "another account")
	s.intercept(nil)
	s.do(commanded(api.VerbDestroy))
	s.billed(3, 0)
}

// A program need list no grounds, so its empty list may be the truth.
func TestAProgramThatListsNothingOfAHalfMadeClusterIsWarnedOf(t *testing.T) {
	s, _ := halfMade(t, api.ExecProvider)
	s.says(fmt.Sprint(must(s.Plan(s.ctx, commanded(api.VerbDestroy))).Clusters[0].Warnings), "another account", "drover orphans")
}

func TestAnAmbientDeletionResumesFromAnyCall(t *testing.T) {
	for _, kind := range []string{api.EC2Provider, api.ExecProvider} {
		t.Run(kind, func(t *testing.T) {
			s := ambientSky(t, kind)
			s.do(s.manifest())
			s.do(commanded(api.VerbStop))
			tries := map[string]int{}
			s.crashing(commanded(api.VerbDestroy), func(call farm.Call) (bool, bool) {
				key := call.Method + call.Machine.ID
				tries[key]++
				return call.Method != "Inventory" && tries[key] <= 2, tries[key] == 2
			})
			s.billed(3, 0)
		})
	}
}
