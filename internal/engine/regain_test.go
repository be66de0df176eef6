package engine

import (
	"bytes"
	"io"
	"slices"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/sim/farm"
	"github.com/drover/drover/internal/store"
)

// backUp returns a function that puts the database back as it is now.
func (s *sky) backUp() (restore func()) {
	from := must(s.BackUpDatabase(s.ctx))
	defer from.Close()
	backup := must(io.ReadAll(from))
	return func() {
		s.check(s.Close())
		_, _, err := store.Restore(s.ctx, store.Options{Home: s.options.Home, Database: s.options.Database},
			store.Restoration{From: bytes.NewReader(backup), Confirm: func(api.Snapshot) error { return nil }, Force: true})
		s.check(err)
		s.fixture = s.another()
	}
}

func (s *sky) takeOver() api.Takeover {
	return must(s.TakeOver(s.ctx, api.TakeoverRequest{Providers: []api.Provider{withToken(goodToken)}}))
}

// sweepsNothing asks for all that the cloud has to be removed.
func (s *sky) sweepsNothing() api.OrphanList {
	s.t.Helper()
	list := must(s.RemoveOrphans(s.ctx, api.OrphanRemoval{OrphanSearch: s.search(), Items: s.everything()}))
	if len(list.Orphans) > 0 {
		s.t.Fatalf("it removed %+v", list.Orphans)
	}
	return list
}

// emptiedSky is one whose database has held a cluster.
func emptiedSky(t *testing.T) *sky {
	s := builtSky(t)
	s.do(commanded(api.VerbDestroy))
	return s
}

func TestATakeoverFindsAClusterInACloudThatIsNewerThanTheBackup(t *testing.T) {
	s := emptiedSky(t)
	restore := s.backUp()
	s.do(s.manifest())
	id := s.clusterID()
	seed := must((&Ledger{s.store}).Seed(s.ctx, id, true))
	restore()
	if ledger := (&Ledger{s.store}); !bytes.Equal(must(ledger.Seed(s.ctx, id, false)), seed) || bytes.Equal(must(ledger.Seed(s.ctx, "other", false)), seed) {
		t.Error("the older database does not arrive at the cluster's own seed")
	}
	if report := s.takeOver(); len(report.Clusters) != 1 || report.Clusters[0].Result != api.TakeoverFound {
		t.Fatalf("the takeover says %+v", report)
	}
	s.sweepsNothing()
	s.healthy()
	s.do(commanded(api.VerbDestroy))
	s.billed(6, 0)
}

func TestATakeoverLearnsOfMachinesThatReplacedAllThatItKnew(t *testing.T) {
	s := builtSky(t)
	restore := s.backUp()
	s.pool.Machine.Image = "two"
	s.do(s.manifest())
	restore()
	if report := s.takeOver(); report.Clusters[0].Result != api.TakeoverUpdated {
		t.Fatalf("the takeover says %+v", report)
	}
	s.sweepsNothing()
	s.healthy()
	s.has(alike(4, "small:two:10"))
}

func TestAClusterThatATakeoverCouldNotAskIsNoOrphan(t *testing.T) {
	s := emptiedSky(t)
	restore := s.backUp()
	s.do(s.manifest())
	id := s.clusterID()
	cut := func(off bool) {
		for _, node := range []string{"main-1", "main-2", "main-3"} {
			s.farm.Cut("c", node, off)
		}
	}
	cut(true)
	restore()
	s.takeOver()
	if list := s.sweepsNothing(); !slices.Equal(list.Abandoned, []string{id}) {
		t.Errorf("it names %v", list.Abandoned)
	}
	if named := must(s.Orphans(s.ctx, s.search(id))).Orphans; len(named) != 4 {
		t.Errorf("asked for by its ID, it has %+v", named)
	}
	cut(false)
	s.takeOver()
	s.healthy()
}

func TestAClusterWhoseNameIsTakenIsNoOrphan(t *testing.T) {
	s := builtSky(t)
	restore := s.backUp()
	must(s.Submit(s.ctx, api.Submission{Request: commanded(api.VerbAbandon)}))
	s.do(s.manifest())
	restore()
	if report := s.takeOver(); len(report.Clusters) != 2 || report.Clusters[1].Result != api.TakeoverFrozen {
		t.Fatalf("the takeover says %+v", report)
	}
	s.sweepsNothing()
}

func TestACorrectedCredentialDestroysWhatABadOneHalfMade(t *testing.T) {
	keyed := func(key, region string) map[string]api.Provider {
		secret := &api.Secret{Env: "X", Value: []byte(key)}
		return map[string]api.Provider{"cloud": {Kind: api.EC2Provider, Region: region, AccessKey: secret, SecretKey: new(*secret)}}
	}
	for name, code := range map[string]api.Code{"failed": api.CodeFailed, "waiting": api.CodeUnavailable} {
		t.Run(name, func(t *testing.T) {
			s := newSky(t)
			s.providers = keyed("bad-key", "eu-north-1")
			s.refuse(api.CodeFailed, "not allowed", func(call farm.Call) bool { return call.Method == "Ensure" && call.Machine.Node.Name == "main-3" })
			s.fails(s.manifest(), "not allowed")
			s.refuse(code, "revoked", func(call farm.Call) bool { return string(call.Config.AccessKey.Value) == "bad-key" })
			destroy := commanded(api.VerbDestroy)
			if code == api.CodeFailed {
				s.fails(destroy, "revoked")
			} else {
				s.waits(destroy, "revoked")
			}
			destroy.Providers = keyed("good-key", "eu-west-1")
			s.refused(second(s.Submit(s.ctx, api.Submission{Request: destroy})), api.CodeInvalid, "another account")
			destroy.Providers = keyed("good-key", "eu-north-1")
			s.do(destroy)
			s.billed(2, 0)
		})
	}
}
