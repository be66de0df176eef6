package engine

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/sim/farm"
	"github.com/drover/drover/internal/store"
	"github.com/drover/drover/internal/testenv"
)

func (s *sky) search(abandoned ...string) api.OrphanSearch {
	return api.OrphanSearch{Providers: s.providers, Abandoned: abandoned}
}

// orphans checks the IDs of those that a search finds, and returns their items.
func (s *sky) orphans(ctx context.Context, search api.OrphanSearch, want string) (items []api.CloudItem) {
	s.t.Helper()
	var ids []string
	for _, orphan := range must(s.Orphans(ctx, search)).Orphans {
		ids, items = append(ids, orphan.ID), append(items, orphan.CloudItem)
	}
	if strings.Join(ids, " ") != want {
		s.t.Errorf("the orphans are %v, not %q", ids, want)
	}
	return items
}

func (s *sky) clusterID() string { return must(s.store.Record(s.ctx, "c")).Cluster.ID }

func (s *sky) everything() []api.CloudItem {
	return must(s.cloud.Inventory(s.ctx, withToken(goodToken)))
}

func TestFiveCrashesAfterALaunchLeaveOneMachine(t *testing.T) {
	s := newSky(t)
	s.pool.Count = 1
	launches := 0
	s.crashing(s.manifest(), func(call farm.Call) (bool, bool) {
		if call.Method == "Ensure" {
			launches++
		}
		return call.Method == "Ensure" && launches <= 5, true
	})
	if s.billed(1, 2); launches != 6 {
		t.Errorf("it was launched %d times", launches)
	}
}

func TestEveryTaggedThingThatIsNotOnRecordIsAnOrphan(t *testing.T) {
	s := builtSky(t)
	id, twin := s.clusterID(), must(s.store.Record(s.ctx, "c")).Cluster.State.Machines["main-1"].ID
	for _, item := range []api.CloudItem{
		{Kind: api.ItemKey, ID: "key", ClusterID: "unknown", Grounds: "cloud"},
		{Kind: api.ItemFirewall, ID: "wall", ClusterID: id, Grounds: "former"},
		{Kind: api.ItemFirewall, ID: "wall-in-use", ClusterID: id, Grounds: "cloud"},
		{Kind: api.ItemVolume, ID: "disk", ClusterID: id, MachineID: "c-main-9-" + id},
		{Kind: api.ItemVolume, ID: "disk-in-use", ClusterID: id, MachineID: twin},
		{Kind: api.ItemMachine, ID: "extra", ClusterID: id, MachineID: "c-main-9-" + id},
		{Kind: api.ItemMachine, ID: "twin", ClusterID: id, MachineID: twin},
		{Kind: api.ItemMachine, ID: "half-tagged", ClusterID: id},
	} {
		s.cloud.Leak(goodToken, item)
	}
	items := s.orphans(s.ctx, api.OrphanSearch{}, "extra twin disk wall key")

	// Of all that is asked for, only what is an orphan goes.
	removed := must(s.RemoveOrphans(s.ctx, api.OrphanRemoval{Items: slices.DeleteFunc(s.everything(), func(item api.CloudItem) bool { return item == items[4] })}))
	if len(removed.Orphans) != 4 || !removed.Orphans[0].Removed || removed.Orphans[0].Cluster != "c" {
		t.Errorf("it removed %+v", removed)
	}
	s.orphans(s.ctx, s.search(), "key")
	s.billed(3, 8)
	s.healthy()

	s.refuse(api.CodeFailed, "it is protected from "+goodToken, func(call farm.Call) bool { return call.Method == "Sweep" })
	kept := must(s.RemoveOrphans(s.ctx, api.OrphanRemoval{Items: items})).Orphans
	if len(kept) != 1 || kept[0].Removed || !strings.Contains(kept[0].Problem, "protected from [redacted]") {
		t.Errorf("a refusal shows as %+v", kept)
	}
}

func TestOneLostMachineYieldsOneReplacementWhileTheListLags(t *testing.T) {
	s := builtSky(t)
	s.intercept(func(_ context.Context, call farm.Call, do func() error) error {
		if call.Method == "Inventory" || call.Method == "List" {
			return nil // It shows nothing yet.
		}
		return do()
	})
	s.cloud.Terminate("c", "main-1")
	s.begin(s.manifest())
	s.do(s.manifest())
	s.do(s.manifest())
	s.has(alike(2, "small:one:10"))
	s.billed(4, 4)
}

func TestNothingIsAnOrphanToAStoreThatCannotKnow(t *testing.T) {
	s := builtSky(t)
	removal := api.OrphanRemoval{OrphanSearch: s.search(), Items: s.everything()}
	own := s.fixture

	s.options.Home, s.options.Database = filepath.Join(t.TempDir(), "absent"), testenv.Database(t)
	s.fixture = s.another()
	s.refused(second(s.RemoveOrphans(s.ctx, removal)), api.CodeNotFound, "no database")
	if _, err := os.Stat(s.options.Home); err == nil {
		t.Error("the search made a home")
	}
	s.check(s.store.Prepare(s.ctx))
	s.refused(second(s.RemoveOrphans(s.ctx, removal)), api.CodeFailed, "never held a cluster")

	s.fixture = own
	_, err := s.store.DB().ExecContext(s.ctx, `UPDATE cluster SET data = 'damaged'`)
	if s.check(err); second(s.RemoveOrphans(s.ctx, removal)) == nil {
		t.Error("a record that cannot be read was passed over")
	}
	s.check(s.store.Update(s.ctx, func(tx *store.Tx) error { return tx.AwaitTakeover(s.ctx, store.OriginBackup) }))
	s.refused(second(s.RemoveOrphans(s.ctx, removal)), api.CodeBusy, "takeover")
	s.billed(3, 4)
}

func TestASweepInMidCreateOrItsRetrySelectsNothing(t *testing.T) {
	s := newSky(t)
	s.pool.Count = 1
	var sweeps atomic.Int32
	s.intercept(func(_ context.Context, call farm.Call, do func() error) error {
		if err := do(); err != nil || !strings.HasPrefix(call.Method, "Ensure") {
			return err
		}
		swept, err := s.RemoveOrphans(s.ctx, api.OrphanRemoval{Items: s.everything()})
		if err != nil || len(swept.Orphans) > 0 {
			t.Errorf("the sweep took %+v: %v", swept, err)
		}
		if sweeps.Add(1) == 2 {
			return api.Errorf(api.CodeFailed, "the answer was garbled")
		}
		return nil
	})
	s.fails(s.manifest(), "garbled")
	s.orphans(s.ctx, s.search(), "")
	s.do(s.manifest())
	if s.billed(1, 2); sweeps.Load() != 3 {
		t.Errorf("there were %d sweeps", sweeps.Load())
	}
}

func TestAProjectSeesNothingOfAnothersClusters(t *testing.T) {
	s := builtSky(t)
	s.check(s.store.Update(s.ctx, func(tx *store.Tx) error { return tx.PutProject(s.ctx, api.Project{Name: "other"}) }))
	other := caller.In(s.ctx, "other")
	s.cloud.Leak(goodToken, api.CloudItem{Kind: api.ItemMachine, ID: "extra", ClusterID: s.clusterID(), MachineID: "extra"})
	s.orphans(other, s.search(), "")
	if list := must(s.Orphans(other, api.OrphanSearch{})); len(list.Providers) > 0 {
		t.Errorf("it searched %v", list.Providers)
	}
	borrowed := must(s.store.Record(s.ctx, "c")).Cluster.Target.Providers["cloud"]
	s.refused(second(s.Orphans(other, api.OrphanSearch{Providers: map[string]api.Provider{"cloud": borrowed}})), api.CodeInvalid, "providers.cloud.token")
	s.do(commanded(api.VerbAbandon))
	s.orphans(other, s.search("c"), "")
}

func TestDestroySucceedsAfterACreateThatFailedAtAnyCall(t *testing.T) {
	for _, method := range []string{"EnsureGrounds", "Ensure"} {
		for _, landed := range []bool{false, true} {
			t.Run(fmt.Sprint(method, " landed ", landed), func(t *testing.T) {
				s := newSky(t)
				s.intercept(func(_ context.Context, call farm.Call, do func() error) (err error) {
					if call.Method != method || landed {
						err = do()
					}
					if call.Method == method {
						return api.Errorf(api.CodeFailed, "it broke")
					}
					return err
				})
				s.fails(s.manifest(), "it broke")
				s.do(commanded(api.VerbDestroy))
				if _, left := s.cloud.Bill(); left != 0 || len(must(s.Clusters(s.ctx))) != 0 {
					t.Errorf("%d things are left", left)
				}
			})
		}
	}
}

func TestDeletingAClusterWithNothingCallsNoCloud(t *testing.T) {
	s := newSky(t)
	must(s.Submit(s.ctx, api.Submission{Request: s.manifest(), Detach: true}))
	s.made()
	s.do(commanded(api.VerbDestroy))
	if calls := s.made(); calls != nil {
		t.Errorf("it made the calls %v", calls)
	}
}

func TestAMachineThatDoesNotAnswerIsNamedAndStillDeleted(t *testing.T) {
	s := builtSky(t)
	s.farm.Cut("c", "main-2", true)
	s.says(fmt.Sprint(must(s.Why(s.ctx, "c")).Waits), "main-2 cannot be reached")
	s.do(commands(api.Command{Verb: api.VerbReplace, Cluster: "c", Node: "main-2"}))
	s.has("main-1:small:one:10 main-3:small:one:10 main-4:small:one:10")
}

func TestADeletionNamesWhatBlocksItAndEndsOnceThatIsGone(t *testing.T) {
	s := builtSky(t)
	s.refuse(api.CodeUnavailable, "the firewall is in use by eni-7", func(call farm.Call) bool { return call.Method == "DeleteGrounds" })
	operation := s.waits(commanded(api.VerbDestroy), "eni-7")
	s.says(fmt.Sprint(must(s.Why(s.ctx, "c")).Waits), "tear-down network/cloud", "eni-7")
	s.intercept(nil)
	s.ends(operation.ID, api.OperationSucceeded)
	s.billed(3, 0)
}

func TestADeletionResumesFromAnyCallAndWaitsForNothingInTheCluster(t *testing.T) {
	s := builtSky(t)
	s.farm.Hang("c", "main-1")
	s.farm.Cut("c", "main-2", true)
	s.cloud.Terminate("c", "main-3")
	for _, step := range must(s.Plan(s.ctx, commanded(api.VerbDestroy))).Clusters[0].Steps {
		if step.Action != "delete" && step.Action != "tear-down" {
			t.Errorf("it would first %+v", step)
		}
	}
	tries := map[string]int{}
	s.crashing(commanded(api.VerbDestroy), func(call farm.Call) (bool, bool) {
		tries[call.Machine.ID]++
		return tries[call.Machine.ID] <= 2, tries[call.Machine.ID] == 2
	})
	s.billed(3, 0)
}

func TestAbandonNeedsNoCloudAndListsWhatIsLeftBehind(t *testing.T) {
	s := builtSky(t)
	network := "net-" + s.clusterID() + "-cloud"
	servers := s.cloud.Servers("c")
	machines := fmt.Sprint(servers["main-1"].Location.CloudID, " ", servers["main-2"].Location.CloudID, " ", servers["main-3"].Location.CloudID)
	s.refuse(api.CodeFailed, "the token is revoked", func(farm.Call) bool { return true })
	s.fails(commanded(api.VerbDestroy), "revoked")
	accepted := must(s.Submit(s.ctx, api.Submission{Request: commanded(api.VerbAbandon)}))
	s.says(fmt.Sprint(accepted.Plan.Clusters[0].Warnings), "i-1", "i-2", "i-3", "the volumes of main-1", "network 10.42.0.0/16, firewall and login key")
	if entries := must(s.store.AuditEntries(s.ctx, api.AuditQuery{Limit: 1}, accepted.Operations[0].Created.AddDate(0, 0, -1))); entries[0].Action != "abandon" {
		t.Errorf("the audit log ends with %+v", entries)
	}

	s.intercept(nil)
	if list := must(s.RemoveOrphans(s.ctx, api.OrphanRemoval{OrphanSearch: s.search(), Items: s.everything()})); len(list.Orphans) > 0 || !slices.Equal(list.Abandoned, []string{"c"}) {
		t.Errorf("unasked, it took %+v", list)
	}
	must(s.RemoveOrphans(s.ctx, api.OrphanRemoval{OrphanSearch: s.search("c"), Items: s.orphans(s.ctx, s.search("c"), machines+" "+network)}))
	s.billed(3, 0)
}

func TestOnceADeletionHasBegunNoMachineIsMade(t *testing.T) {
	s := builtSky(t)
	s.refuse(api.CodeFailed, "it is locked", func(call farm.Call) bool { return call.Method == "Delete" && call.Machine.Node.Name == "main-3" }) //nolint:usestdlibvars // It is the provider's method, and not HTTP's.
	s.fails(commanded(api.VerbDestroy), "locked")
	for _, command := range []api.Command{{Verb: api.VerbStart}, {Verb: api.VerbReplace, Node: "main-3"}, {Verb: api.VerbScale, Pool: "main", Count: 5}} {
		command.Cluster = "c"
		s.refused(second(s.Submit(s.ctx, api.Submission{Request: commands(command)})), api.CodeInvalid, "is being deleted")
	}
	s.billed(3, 2)
}
