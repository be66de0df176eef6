package engine

import (
	"maps"
	"sync"
	"time"

	"github.com/drover/drover/internal/provider"
)

// keptReports holds the reports of plans for the submissions that follow them. Each serves once.
type keptReports struct {
	mu    sync.Mutex
	byKey map[string]keptReport
}

type keptReport struct {
	report  provider.Report
	expires time.Time
}

func (k *keptReports) put(key string, report provider.Report, now time.Time) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.byKey == nil {
		k.byKey = map[string]keptReport{}
	}
	maps.DeleteFunc(k.byKey, func(_ string, kept keptReport) bool { return now.After(kept.expires) })
	k.byKey[key] = keptReport{report, now.Add(reportLife)}
}

func (k *keptReports) take(key string, now time.Time) (provider.Report, bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	kept := k.byKey[key]
	delete(k.byKey, key)
	if !now.Before(kept.expires) {
		return provider.Report{}, false
	}
	return kept.report, true
}
