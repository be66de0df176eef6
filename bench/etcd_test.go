//go:build e2e && linux

package bench

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/drover/drover/api"
)

const oldVersion, newVersion = "3.6.17", "3.7.4"

// BenchmarkCreateAndUpgrade takes turns with the floor, each going first every other time.
func BenchmarkCreateAndUpgrade(b *testing.B) {
	r := newRig(b)
	oldEtcd, newEtcd := r.etcd(oldVersion), r.etcd(newVersion)
	var creates, upgrades [2][]time.Duration
	contenders := [2]func() (create, upgrade time.Duration){
		func() (create, upgrade time.Duration) {
			defer r.time("drover", "destroy", "c", "--yes")
			return r.time("drover", "apply", "-f", r.manifest(oldVersion), "--yes"), r.time("drover", "apply", "-f", r.manifest(newVersion), "--yes")
		},
		func() (create, upgrade time.Duration) {
			folder, subnet := b.TempDir(), fmt.Sprintf("127.%d.%d", 1+rand.IntN(250), rand.IntN(250))
			defer os.RemoveAll(folder)
			defer r.time("floor", "destroy", folder, subnet)
			return r.time("floor", "create", folder, subnet, oldEtcd), r.time("floor", "upgrade", folder, subnet, newEtcd, newVersion)
		},
	}
	for run := 0; b.Loop(); run++ {
		for _, who := range []int{run % 2, 1 - run%2} {
			create, upgrade := contenders[who]()
			creates[who], upgrades[who] = append(creates[who], create), append(upgrades[who], upgrade)
		}
	}
	r.report("create", creates[0], creates[1], 1.25, 500*time.Millisecond)
	r.report("upgrade", upgrades[0], upgrades[1], 1.25, 500*time.Millisecond)
}

// BenchmarkUnchangedApply takes turns with a client that only asks each member for its status.
// It also weighs the supervisors, against the members that they watch.
func BenchmarkUnchangedApply(b *testing.B) {
	r := newRig(b)
	manifest := r.manifest(oldVersion)
	r.time("drover", "apply", "-f", manifest, "--yes")
	for name, value := range ask[map[string]string](r, "env", "c") {
		r.variables = append(r.variables, name+"="+value)
	}
	var applies, probes []time.Duration
	for b.Loop() {
		applies, probes = append(applies, r.time("drover", "apply", "-f", manifest, "--yes")), append(probes, r.time("probe"))
	}
	r.report("apply", applies, probes, 5, 0)

	var supervisor, member float64
	for _, node := range ask[api.Status](r, "status", "c").Nodes {
		pid := node.Members[0].PID
		member, supervisor = max(member, r.privateMegabytes(pid)), max(supervisor, r.privateMegabytes(r.sum(pid, "status", `PPid:\s+(\d+)`)))
	}
	b.ReportMetric(supervisor, "supervisor-MB")
	b.ReportMetric(25, "supervisor-allowed-MB")
	b.ReportMetric(member, "etcd-MB")
}

func (r *rig) privateMegabytes(pid int) float64 {
	return float64(r.sum(pid, "smaps_rollup", `Private_(?:Clean|Dirty):\s+(\d+) kB`)) * 1024 / 1e6
}

// sum adds up the numbers that a pattern finds in one of a process's files.
func (r *rig) sum(pid int, file, pattern string) (total int) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	if err != nil {
		r.Fatal(err)
	}
	for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(text, -1) {
		number, _ := strconv.Atoi(string(match[1]))
		total += number
	}
	return total
}
