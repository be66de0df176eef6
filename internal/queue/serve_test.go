package queue

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/caller"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/store"
	"github.com/drover/drover/internal/testenv"
)

// A server is a process that serves. stop ends that, and returns Serve's result.
type server struct {
	*process
	stop func() error
}

func serve(tb testing.TB, home site, work func(context.Context, Job) error, adjust ...func(*Queue)) server {
	p := start(tb, home, work, adjust...)
	ctx, cancel := context.WithCancel(tb.Context())
	served := make(chan error, 1)
	go func() { served <- p.Serve(ctx) }()
	eventually(tb, "it serves", func() bool { return p.Replicas() > 0 || len(served) > 0 })
	return server{p, func() error {
		cancel()
		return receive(tb, served)
	}}
}

func TestServerAdoptsEveryProjectsOperationsAtStart(t *testing.T) {
	t.Parallel()
	home := newSite(t)
	spawn(t, home, "killed")()
	command := start(t, home, nil)
	must(command.Update(t.Context(), func(tx *Tx) error {
		return tx.Save(caller.In(t.Context(), "other"), model.Record{
			Cluster:   model.Cluster{ID: store.NewID(), Name: "detached"},
			Operation: &model.Operation{Operation: api.Operation{ID: store.NewID(), State: api.OperationPending}},
		}, nil)
	}))
	seen := make(chan string, 2)
	serve(t, home, func(ctx context.Context, job Job) error {
		seen <- fmt.Sprint(caller.Project(ctx), "/", job.Cluster, " first:", job.First)
		return end(api.OperationSucceeded)(ctx, job)
	})
	both := slices.Sorted(slices.Values([]string{receive(t, seen), receive(t, seen)}))
	equal(t, fmt.Sprint(both), "[default/killed first:false other/detached first:true]")
}

func TestCommandLeavesTheRunningToAServer(t *testing.T) {
	t.Parallel()
	home := newSite(t)
	s, command := serve(t, home, nil), start(t, home, end(api.OperationSucceeded))
	id := command.submit("coord")
	equal(t, command.operation(id).Interrupted, false)
	equal(t, receive(t, s.jobs).Operation, id)
	equal(t, len(command.jobs), 0)

	must(s.stop())
	equal(t, command.finish(t, id).State, api.OperationSucceeded)
}

func TestWorkIsSpreadAndHandedOverWithoutACrash(t *testing.T) {
	t.Parallel()
	home := newSite(t)
	servers := []server{serve(t, home, nil), serve(t, home, nil), serve(t, home, nil)}
	servers[0].submit(names(6)...)
	for _, s := range servers {
		receive(t, s.jobs)
		receive(t, s.jobs)
	}
	must(servers[0].stop())
	for _, s := range servers[1:] {
		equal(t, receive(t, s.jobs).First, false)
	}
	equal(t, servers[1].count(`operation WHERE crashes = 0 AND owner <> ''`), 6)
	equal(t, servers[1].count(`event WHERE data LIKE '%resuming%'`), 0)
}

func TestEachKeyIsOneServersAndStaysSo(t *testing.T) {
	t.Parallel()
	home := newSite(t)
	a, b, c := serve(t, home, nil), serve(t, home, nil), serve(t, home, nil)
	eventually(t, "all know of all", func() bool { return a.Replicas()+b.Replicas()+c.Replicas() == 9 })
	owners, shares := map[string]int{}, map[int]int{}
	for _, key := range names(300) {
		mine := []bool{a.Mine(key), b.Mine(key), c.Mine(key)}
		owners[key] = slices.Index(mine, true)
		shares[owners[key]]++
		equal(t, slices.Contains(mine[owners[key]+1:], true), false)
	}
	equal(t, min(shares[0], shares[1], shares[2]) > 50, true)
	must(c.stop())
	eventually(t, "one has left", func() bool { return a.Replicas()+b.Replicas() == 4 })
	for key, owner := range owners {
		equal(t, a.Mine(key) != b.Mine(key), true)
		equal(t, owner == 2 || a.Mine(key) == (owner == 0), true)
	}
}

func TestOperationsBeyondTheBoundWaitUntilOneGivesWay(t *testing.T) {
	t.Parallel()
	giveWay := make(chan struct{})
	s := serve(t, newSite(t), func(ctx context.Context, _ Job) error {
		select {
		case <-giveWay:
		case <-ctx.Done():
		}
		return ErrYield
	}, func(q *Queue) { q.options.MaxRunning = 2 })
	s.submit(names(2)...)
	receive(t, s.jobs)
	second := receive(t, s.jobs)
	equal(t, second.Crowded(), false)
	last := s.submit("last")
	equal(t, second.Crowded(), true)
	equal(t, s.tenure(last).Stage, store.StageQueued)
	giveWay <- struct{}{}
	equal(t, receive(t, s.jobs).Operation, last)
	equal(t, s.count(`operation WHERE phase = 'active' AND crashes = 0`), 3)
}

func TestKilledServersOperationsGoOn(t *testing.T) {
	t.Parallel()
	home := newSite(t)
	victim := spawnServer(t, home)
	command := start(t, home, nil)
	id := command.submit("coord")
	must(command.Close())
	equal(t, victim.line(), "working")
	heir := serve(t, home, nil)
	before := heir.tenure(id)
	victim.kill()
	job := receive(t, heir.jobs)
	equal(t, job.Epoch > before.Epoch, true)
	equal(t, job.Contested, heir.db.OnPostgres())
	equal(t, heir.tenure(id).Crashes, 1)
}

func TestOperationThatKillsServersFailsAlone(t *testing.T) {
	t.Parallel()
	home := newSite(t)
	command := start(t, home, nil)
	var poison string
	must(command.Update(t.Context(), func(tx *Tx) error {
		for _, name := range names(3) {
			accept(tx, name)
		}
		poison = accept(tx, "poison")
		return nil
	}))
	for deaths := 0; !command.operation(poison).State.Ended(); deaths++ {
		c, dead := launch(t, home, []string{childServes + "=poison"}), make(chan struct{})
		go func() {
			_, _ = c.output.ReadString(0)
			close(dead)
		}()
		eventually(t, "the server dies or the operation ends", func() bool {
			select {
			case <-dead:
				return true
			default:
				return command.operation(poison).State.Ended()
			}
		})
		equal(t, deaths <= maxDeaths, true)
	}
	failedWith(t, command.operation(poison), "5 times")
	equal(t, command.count(`operation WHERE phase = 'active' AND crashes <= 2`), 3)
}

func TestFrozenServerWakesToNothing(t *testing.T) {
	t.Parallel()
	home := site{t.TempDir(), testenv.Postgres(t)}
	frozen := spawnServer(t, home)
	command := start(t, home, nil)
	id := command.submit("coord")
	must(command.Close())
	equal(t, frozen.line(), "working")
	heir := serve(t, home, nil)
	must(frozen.Process.Signal(syscall.SIGSTOP))
	equal(t, receive(t, heir.jobs).Operation, id)
	must(heir.runner.sweep(t.Context()))
	equal(t, heir.count("river_queue"), 1)
	must(frozen.Process.Signal(syscall.SIGCONT))
	equal(t, frozen.line(), "held: false saved: false")

	eventually(t, "it is a replica again", func() bool { return heir.Replicas() == 2 })
	heir.submit("one", "two")
	equal(t, frozen.line(), "working")
	equal(t, heir.tenure(id).Owner, heir.runner.lease.ID)
}

func TestOutagesOfTheDatabaseCountAgainstNobody(t *testing.T) {
	t.Parallel()
	postgres := testenv.StartPostgres(t)
	home := site{t.TempDir(), postgres.Database(t)}
	servers := []server{serve(t, home, nil), serve(t, home, nil), serve(t, home, nil)}
	servers[0].submit(names(9)...)
	each := func(do func(server)) {
		for _, s := range slices.Repeat(servers, 3) {
			do(s)
		}
	}
	each(func(s server) { receive(t, s.jobs) })
	for _, stop := range []func(testing.TB){postgres.Stop, postgres.Crash} {
		eventually(t, "each would take over from a dead one", func() bool {
			return !slices.ContainsFunc(servers, func(s server) bool { return !s.runner.lease.MayJudge() })
		})
		stop(t)
		each(func(s server) { equal(t, api.HasCode(receive(t, s.stopped), api.CodeUnavailable), true) })
		equal(t, api.HasCode(servers[0].Trouble(), api.CodeUnavailable), true)
		postgres.Start(t)
		each(func(s server) { receive(t, s.jobs) })
	}
	eventually(t, "the trouble is over", func() bool { return servers[0].Trouble() == nil })
	servers[0].submit("later")
	equal(t, servers[0].count(`operation WHERE phase = 'active' AND crashes = 0`), 10)
	eventually(t, "new work starts", func() bool { return len(servers[0].jobs)+len(servers[1].jobs)+len(servers[2].jobs) == 1 })
}

func TestServerStopsOnceANewerOneHasMigrated(t *testing.T) {
	t.Parallel()
	for _, database := range []string{"", testenv.Postgres(t)} {
		s := serve(t, site{t.TempDir(), database}, nil)
		ok(s.db.DB().Exec(`INSERT INTO goose_db_version (version_id, is_applied) VALUES (999, TRUE)`))
		eventually(t, "it stops", func() bool { return s.Replicas() == 0 })
		equal(t, api.HasCode(s.stop(), api.CodeFailed), true)
	}
}

func TestCommandIsToldOnceANewerOneHasMigrated(t *testing.T) {
	t.Parallel()
	for _, database := range []string{"", testenv.Postgres(t)} {
		command := start(t, site{t.TempDir(), database}, nil)
		command.submit("coord")
		receive(t, command.jobs)
		ok(command.db.DB().Exec(`INSERT INTO goose_db_version (version_id, is_applied) VALUES (999, TRUE)`))
		eventually(t, "it is told", func() bool { return api.HasCode(command.Trouble(), api.CodeFailed) })
	}
}

func TestRiverSaysEachThingOnceAMinute(t *testing.T) {
	var text strings.Builder
	logger := riverLogger(slog.New(slog.NewTextHandler(&text, nil))).With("part", "river")
	logger.Info("routine")
	logger.Error("producer: Error fetching queue settings")
	for _, since := range []time.Duration{0, time.Second, repeatAfter} {
		must(logger.Handler().Handle(t.Context(), slog.NewRecord(time.Unix(1, 0).Add(since), slog.LevelError, "cannot fetch", 0)))
	}
	equal(t, strings.Count(text.String(), "\n"), 2)
	equal(t, strings.Count(text.String(), "cannot fetch"), 2)
}

// BenchmarkTakeover times from a server's SIGKILL to the start of its operation's work in another.
func BenchmarkTakeover(b *testing.B) {
	onBoth(b, func(b *testing.B, fresh func() site) {
		var times []time.Duration
		for b.Loop() {
			home := fresh()
			victim, command := spawnServer(b, home), start(b, home, nil)
			command.submit("coord")
			must(command.Close())
			equal(b, victim.line(), "working")
			heir := serve(b, home, nil)
			eventually(b, "the heir has settled", heir.runner.lease.MayJudge)
			began := time.Now()
			victim.kill()
			receive(b, heir.jobs)
			times = append(times, time.Since(began))
			must(heir.stop())
		}
		report(b, times, "ms-to-take-over")
		b.ReportMetric(slices.Max(times).Seconds()/store.LeaseSpan.Seconds(), "most-leases")
	})
}
