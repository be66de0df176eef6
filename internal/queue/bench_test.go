package queue

import (
	"slices"
	"testing"
	"time"

	"github.com/drover/drover/api"
)

// BenchmarkCommand times what one command pays, from an open store.
func BenchmarkCommand(b *testing.B) {
	home := b.TempDir()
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
		p := start(b, b.TempDir(), nil)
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
