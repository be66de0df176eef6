package agent

import (
	"fmt"
	"os"
	"regexp"
	"testing"

	"golang.org/x/sys/unix"
)

// How much of a program one touch brings back depends on the kernel and the file system, so the
// test watches pages that nothing touches again.
func TestAnIdleSupervisorLetsGoOfThePagesThatItStartedWith(t *testing.T) {
	r := newRig(t)
	r.runWithData(r.bundle("v1", withData))
	maps := fmt.Sprintf("/proc/%d/smaps", r.supervisor().PID)
	resident := regexp.MustCompile(`(?s) r--s .*?\nRss:\s+(\d+)`)
	r.until("the program's pages to be released", func() bool {
		text, err := os.ReadFile(maps)
		must(t, err)
		found := resident.FindSubmatch(text)
		if found == nil {
			t.Fatal("the supervisor has not mapped the pages to watch")
		}
		return string(found[1]) == "0"
	})
	r.stop()
}

func TestReleasingKeepsAPageThatDiffersFromItsFile(t *testing.T) {
	pages, err := mapProgram(unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE)
	must(t, err)
	defer func() { must(t, unix.Munmap(pages)) }()
	changed := ^pages[0]
	pages[0] = changed
	must(t, unix.Mprotect(pages, unix.PROT_READ))
	if releaseProgram(); pages[0] != changed {
		t.Error("a relocated page went back to what its file holds")
	}
}

// useProgramOnce stands for the code that only start-up runs.
func useProgramOnce() { _, _ = mapProgram(unix.PROT_READ, unix.MAP_SHARED) }

func mapProgram(access, sharing int) ([]byte, error) {
	program, err := os.Open("/proc/self/exe")
	if err != nil {
		return nil, err
	}
	defer program.Close()
	return unix.Mmap(int(program.Fd()), 0, 1<<20, access, sharing|unix.MAP_POPULATE)
}
