package main

import (
	"runtime"
	"runtime/metrics"
	"testing"
)

func TestOnlyTheFirstCollectionIsPutOff(t *testing.T) {
	percent := func() uint64 {
		sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	usual := percent()
	t.Setenv("GOGC", "")
	putOffFirstCollection()
	const collections = 1000
	for i := 0; percent() != usual; i++ {
		if i == collections {
			t.Fatalf("GOGC is %d after %d collections, and was %d", percent(), collections, usual)
		}
		runtime.GC()
	}
}
