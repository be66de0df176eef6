package queue

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/queue/baseline"
	"github.com/drover/drover/internal/testenv"
)

// BenchmarkCommand times what one command pays, from an open store.
func BenchmarkCommand(b *testing.B) {
	home := newSite(b)
	start(b, home, nil).submit("first")
	var starting, closing []time.Duration
	for b.Loop() {
		p := newProcess(home, nil)
		began := time.Now()
		p.submit("coord")
		<-p.jobs
		starting = append(starting, time.Since(began))
		began = time.Now()
		must(p.Close())
		closing = append(closing, time.Since(began))
		must(p.db.Close())
	}
	report(b, starting, "ms-to-work")
	report(b, closing, "ms-to-close")
}

func report(b *testing.B, times []time.Duration, unit string) {
	slices.Sort(times)
	b.ReportMetric(times[0].Seconds()*1000, "least-"+unit)
	b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-"+unit)
}

func BenchmarkLargestManifest(b *testing.B) {
	var submitting, starting, closing time.Duration
	for b.Loop() {
		p := start(b, newSite(b), nil, func(q *Queue) { q.options.MaxRunning = maxRunning })
		began := time.Now()
		p.submit(names(api.MaxClusters)...)
		submitting += time.Since(began)
		for range api.MaxClusters {
			<-p.jobs
		}
		starting += time.Since(began)
		began = time.Now()
		must(p.Close())
		closing += time.Since(began)
	}
	b.ReportMetric(submitting.Seconds()/float64(b.N), "s-to-submit")
	b.ReportMetric(starting.Seconds()/float64(b.N), "s-to-all-working")
	b.ReportMetric(closing.Seconds()/float64(b.N), "s-to-close")
}

// onBoth runs a benchmark on SQLite, and on a PostgreSQL that syncs.
func onBoth(b *testing.B, run func(b *testing.B, fresh func() site)) {
	b.Run("sqlite", func(b *testing.B) { run(b, func() site { return site{home: b.TempDir()} }) })
	b.Run("postgres", func(b *testing.B) {
		postgres := testenv.StartPostgres(b)
		run(b, func() site { return site{b.TempDir(), postgres.Database(b)} })
	})
}

func bareRiver(b *testing.B, home site) *baseline.River {
	bare := ok(baseline.Start(b.Context(), home.home, home.database))
	b.Cleanup(func() { must(bare.Close()) })
	return bare
}

// BenchmarkSubmissionToClaim times from the start of the transaction that stores an operation until
// a server has claimed it, in turn with the same for a bare River job.
func BenchmarkSubmissionToClaim(b *testing.B) {
	const quiet = 10 * time.Millisecond
	onBoth(b, func(b *testing.B, fresh func() site) {
		s, bare := serve(b, fresh(), end(api.OperationSucceeded)), bareRiver(b, fresh())
		var ours, theirs []time.Duration
		for b.Loop() {
			began := time.Now()
			s.submit("coord")
			<-s.jobs
			ours = append(ours, time.Since(began))
			eventually(b, "it has ended", func() bool { return s.count(`operation WHERE phase = 'active'`) == 0 })
			time.Sleep(quiet)
			theirs = append(theirs, ok(bare.Run(b.Context(), 1, 0)))
			time.Sleep(quiet)
		}
		report(b, ours, "ms-to-claim")
		report(b, theirs, "ms-for-river")
		b.ReportMetric(ours[len(ours)/2].Seconds()/theirs[len(theirs)/2].Seconds(), "times-river")
	})
}

// BenchmarkThroughput runs operations that save ten times each, beside River jobs of ten commits.
func BenchmarkThroughput(b *testing.B) {
	const operations, saves = 2000, 10
	work := func(ctx context.Context, job Job) error {
		record := ok(job.Journal.Load(ctx))
		for i := 1; i <= saves; i++ {
			if i == saves {
				record.Operation.State = api.OperationSucceeded
			}
			must(job.Journal.Save(ctx, 1, record, []api.Event{{Cluster: job.Cluster, Operation: job.Operation, Type: api.EventStepDone}}))
		}
		return nil
	}
	onBoth(b, func(b *testing.B, fresh func() site) {
		var ours, theirs time.Duration
		for b.Loop() {
			theirs += ok(bareRiver(b, fresh()).Run(b.Context(), operations, saves))
			s, began := serve(b, fresh(), work), time.Now()
			s.submit(names(operations)...)
			for len(ok(s.db.Owners(b.Context()))) > 0 {
				time.Sleep(20 * time.Millisecond)
			}
			ours += time.Since(began)
		}
		b.ReportMetric(float64(operations*b.N)/ours.Seconds(), "operations/s")
		b.ReportMetric(float64(operations*b.N)/theirs.Seconds(), "river-jobs/s")
	})
}
