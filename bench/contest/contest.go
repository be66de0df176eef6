//go:build e2e

// Package contest lets Drover and a baseline take turns at the same work, and reports their medians.
package contest

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// Times are what one turn took, by task. A task may be timed more than once.
type Times map[string][]time.Duration

// Add records one sample.
func (t Times) Add(task string, took time.Duration) { t[task] = append(t[task], took) }

// A Side is one contender. Turn does all the tasks once, and checks that they were done.
type Side struct {
	Name string
	Turn func() Times
}

// Run gives each side a turn in each round, and lets each go first in every other round. For each
// task it reports both medians, and the second side's as a multiple of the first's.
func Run(b *testing.B, sides [2]Side) {
	b.Helper()
	all, highestLoad := [2]Times{{}, {}}, 0.0
	for round := 0; b.Loop(); round++ {
		for _, who := range []int{round % 2, 1 - round%2} {
			times := sides[who].Turn()
			highestLoad = max(highestLoad, load())
			var line strings.Builder
			for _, task := range slices.Sorted(maps.Keys(times)) {
				all[who][task] = append(all[who][task], times[task]...)
				fmt.Fprintf(&line, "%s %s, ", task, Median(times[task]).Round(time.Millisecond))
			}
			b.Logf("round %d, %s: %sload %.1f", round+1, sides[who].Name, &line, load())
		}
	}
	for task := range all[0] {
		first, second := Median(all[0][task]).Seconds(), Median(all[1][task]).Seconds()
		b.ReportMetric(first, task+"-"+sides[0].Name+"-s")
		b.ReportMetric(second, task+"-"+sides[1].Name+"-s")
		b.ReportMetric(second/first, task+"-ratio")
	}
	b.ReportMetric(highestLoad, "highest-load")
	b.ReportMetric(0, "ns/op")
}

// Median needs at least one sample.
func Median(samples []time.Duration) time.Duration {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// load is the last minute's load average, or zero where that cannot be read.
func load() float64 {
	text, _ := os.ReadFile("/proc/loadavg")
	first, _, _ := strings.Cut(string(text), " ")
	average, _ := strconv.ParseFloat(first, 64)
	return average
}
