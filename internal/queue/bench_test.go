package queue

import (
	"testing"
	"time"

	"github.com/drover/drover/api"
)

// BenchmarkCommand times what one command pays, from an open store.
func BenchmarkCommand(b *testing.B) {
	home := b.TempDir()
	start(b, home, nil).submit("first")
	var starting, closing time.Duration
	for b.Loop() {
		p := newProcess(home, nil)
		began := time.Now()
		p.submit("coord")
		<-p.jobs
		starting += time.Since(began)
		began = time.Now()
		must(p.Close())
		closing += time.Since(began)
		must(p.db.Close())
	}
	b.ReportMetric(starting.Seconds()*1000/float64(b.N), "ms-to-work")
	b.ReportMetric(closing.Seconds()*1000/float64(b.N), "ms-to-close")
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
