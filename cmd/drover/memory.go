package main

import (
	"os"
	"runtime"
	"runtime/debug"
)

// putOffFirstCollection lets the heap reach 16 MB, and not 4, before garbage is first collected.
// Start-up alone nearly fills 4, and most commands and agents end before 16.
func putOffFirstCollection() {
	if os.Getenv("GOGC") != "" {
		return
	}
	const fourfold = 400
	usual := debug.SetGCPercent(fourfold)
	// A smaller object could share its block with one that lives.
	runtime.AddCleanup(new([32]byte), func(percent int) { debug.SetGCPercent(percent) }, usual)
}
