package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/drover/drover/internal/disk"
	"github.com/drover/drover/internal/testenv"
)

// TestMain lets the test program stand in for drover, and for reboot(8) on a host.
func TestMain(m *testing.M) {
	switch {
	case len(os.Args) > 2 && os.Args[1] == "agent":
		os.Exit(Main(os.Args[3:]))
	case len(os.Args) == 2 && os.Args[1] == "reboot" && exists(standIns):
		_ = syscall.Reboot(syscall.LINUX_REBOOT_CMD_RESTART)
		os.Exit(1)
	case len(os.Args) == 3 && os.Args[1] == "churn":
		churn(Network{Dir: os.Args[2]})
	}
	os.Exit(m.Run())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, met func() bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if poll(ctx, func() (bool, error) { return met(), nil }) != nil {
		t.Fatalf("it never came true that %s", what)
	}
}

// newNetwork has a path too long for a socket, with what would break an overlay's options.
// When the test ends it is destroyed, and must leave nothing.
func newNetwork(t *testing.T) Network {
	t.Helper()
	testenv.Need(t, Privileged(), "sandbox hosts need root")
	network := Network{Dir: filepath.Join(t.TempDir(), strings.Repeat("a,b:c d", 20))}
	t.Cleanup(func() { destroyAll(t, network) })
	return network
}

func destroyAll(t *testing.T, network Network) {
	t.Helper()
	ids, err := network.List()
	must(t, err)
	var held lease
	must(t, disk.UnlessMissing(readJSON(filepath.Join(network.Dir, subnetFile), &held)))
	traces := []string{network.Dir}
	if held.Subnet.IsValid() {
		traces = append(traces, "/sys/class/net/"+held.Subnet.uplink())
	}
	for _, id := range append(ids, "never-made") {
		var groups []cgroup
		must(t, disk.UnlessMissing(readJSON(filepath.Join(network.Dir, hostsDir, id, cgroupsFile), &groups)))
		for _, group := range groups {
			traces = append(traces, group.Dir)
		}
		must(t, network.Destroy(context.Background(), id))
	}
	for _, trace := range traces {
		if exists(trace) {
			t.Errorf("%s is left", trace)
		}
	}
	eventually(t, "no keeper is left", func() bool { return !mentioned("/proc/[0-9]*/cmdline", network.Dir) })
	if mentioned("/proc/self/mountinfo", "a,b:c") {
		t.Error("a mount is left")
	}
}

func mentioned(pattern, text string) bool {
	paths, _ := filepath.Glob(pattern)
	for _, path := range paths {
		if content, _ := os.ReadFile(path); strings.Contains(string(content), text) {
			return true
		}
	}
	return false
}

func up(t *testing.T, network Network, spec Spec) *Host {
	t.Helper()
	host, err := network.Create(t.Context(), spec.Name, spec)
	must(t, err)
	must(t, host.Boot(t.Context()))
	return host
}

func sh(t *testing.T, host *Host, script string) string {
	t.Helper()
	output, err := host.Output(t.Context(), "sh", "-ec", script)
	must(t, err)
	return strings.TrimSpace(output)
}

const bootID = "cat /proc/sys/kernel/random/boot_id"

func TestAHostIsApartFromTheComputer(t *testing.T) {
	network := newNetwork(t)
	host := up(t, network, Spec{Name: "one", Hide: []string{"/usr/share"}})
	const retries = "/proc/sys/net/ipv4/tcp_retries2"
	before, _ := os.ReadFile(retries)
	for script, want := range map[string]string{
		"uname -n; tr '\\0' ' ' </proc/1/cmdline":               "one\ndrover agent sandbox init",
		"find /root /home /usr/share /var/lib -mindepth 1":      "",
		"ls /sys/class/net | grep -x -e eth0 -e 'drover.*'":     "eth0",
		"test -w /proc/sys/vm/swappiness || echo shielded":      "shielded",
		"cd /proc/sys/net/ipv4; echo 7 >tcp_retries2; cat *es2": "7",
		"cut -d: -f3 /proc/self/cgroup | grep -vx / | uniq":     "/" + leafName,
		"echo own >/etc/sandbox-test; cat /etc/sandbox-test":    "own",
		"echo $(( 0x$(grep CapBnd /proc/1/status | cut -f2) & 0x2030000 ))  $(( 0x$(grep CapEff /proc/$$/status | cut -f2) & 0x2030000 ))": "0 0",
	} {
		if got := sh(t, host, script); got != want {
			t.Errorf("%s gives %q, want %q", script, got, want)
		}
	}
	if after, _ := os.ReadFile(retries); exists("/etc/sandbox-test") || string(before) != string(after) {
		t.Error("the computer has changed")
	}
	for program, want := range map[string]int{"false": 1, "no-such-program": cannotRun} {
		if status, err := host.Run(t.Context(), Streams{}, program); status != want || err != nil {
			t.Errorf("%s gives %d, %v", program, status, err)
		}
	}
	requireReachable(t, host)
}

// requireReachable takes a refusal as proof, since only the host's own kernel stack sends that.
func requireReachable(t *testing.T, host *Host) {
	t.Helper()
	if _, err := net.DialTimeout("tcp", host.Address().String()+":9", time.Minute); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("dialing %s: %v", host.Address(), err)
	}
}

func TestAHostBootsAgainWithItsDisk(t *testing.T) {
	program, err := os.Executable()
	must(t, err)
	for name, restart := range map[string]func(*testing.T, *Host){
		"reboot": func(t *testing.T, host *Host) { _, _ = host.Output(t.Context(), program, "reboot") },
		"systemctl": func(t *testing.T, host *Host) {
			eventually(t, "systemd has booted", func() bool { return sh(t, host, "systemctl is-system-running || true") == "running" })
			if got := sh(t, host, "systemctl list-units --plain --no-legend --type=service,timer | cut -d' ' -f1"); got != "systemd-journald.service" {
				t.Errorf("these units run: %s", got)
			}
			began := time.Now()
			_, _ = host.Output(t.Context(), "sh", "-c", "trap '' TERM HUP; systemctl reboot; exec sleep 600")
			if time.Since(began) > time.Minute {
				t.Error("a command held the reboot up until systemd lost patience")
			}
		},
		"power": func(t *testing.T, host *Host) {
			must(t, host.PowerOff(t.Context()))
			if _, err := host.Output(t.Context(), "true"); !errors.Is(err, ErrDown) {
				t.Errorf("a host without power gives %v", err)
			}
			must(t, host.Boot(t.Context()))
		},
		"keeper": func(t *testing.T, host *Host) {
			processes, err := host.Processes(t.Context())
			must(t, err)
			must(t, syscall.Kill(processes.Keeper, syscall.SIGKILL))
			must(t, host.Boot(t.Context()))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testenv.Need(t, name != "systemctl" || FindSystemd("/") != "", "systemd is not installed")
			host := up(t, newNetwork(t), Spec{Name: name, Systemd: name == "systemctl", Share: []string{filepath.Dir(program)}})
			first := sh(t, host, "touch /etc/mark /var/lib/mark /run/mark /tmp/mark; "+bootID)
			restart(t, host)
			eventually(t, "it has booted again", func() bool {
				now, err := host.Output(t.Context(), "sh", "-c", bootID)
				return err == nil && strings.TrimSpace(now) != first
			})
			if got := sh(t, host, "echo /etc/mar[k] /var/lib/mar[k] /run/mar[k] /tmp/mar[k]"); got != "/etc/mark /var/lib/mark /run/mar[k] /tmp/mar[k]" {
				t.Errorf("after the boot there is %s", got)
			}
			requireReachable(t, host)
		})
	}
}

func TestHostsMadeAtOnceGetAddressesOfTheirOwn(t *testing.T) {
	networks := []Network{newNetwork(t), newNetwork(t)}
	hosts := make([]*Host, 8)
	var all sync.WaitGroup
	for at := range hosts {
		all.Go(func() {
			// Each is asked for twice.
			host, err := networks[at%2].Create(t.Context(), fmt.Sprint("h", at/4), Spec{Name: "h"})
			if hosts[at] = host; err == nil {
				err = host.Boot(t.Context())
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	if all.Wait(); t.Failed() {
		return
	}
	addresses := map[string]bool{}
	for _, host := range hosts {
		addresses[host.Address().String()] = true
		requireReachable(t, host)
	}
	if len(addresses) != 4 {
		t.Errorf("four hosts have the addresses %v", addresses)
	}
}

func TestDeletingItsFolderEndsAHost(t *testing.T) {
	network := newNetwork(t)
	host := up(t, network, Spec{Name: "one"})
	var groups []cgroup
	must(t, readJSON(filepath.Join(host.dir, cgroupsFile), &groups))
	must(t, os.RemoveAll(network.Dir))
	eventually(t, "its cgroups and link are gone", func() bool {
		return !exists(groups[len(groups)-1].Dir) && !exists("/sys/class/net/"+host.record.Subnet.uplink())
	})
}

func TestASubnetThatAnotherHasIsNeitherTakenNorRemoved(t *testing.T) {
	first, second := newNetwork(t), newNetwork(t)
	host := up(t, first, Spec{Name: "one"})
	// The second had this subnet before the computer rebooted.
	sleeper := &Host{network: second, dir: filepath.Join(second.Dir, hostsDir, "one"), record: host.record}
	must(t, sleeper.makeFolders())
	must(t, writeJSON(filepath.Join(sleeper.dir, recordFile), sleeper.record))
	must(t, writeJSON(filepath.Join(second.Dir, subnetFile), lease{Subnet: host.record.Subnet}))
	if err := sleeper.Boot(t.Context()); err == nil || !strings.Contains(err.Error(), "another route") {
		t.Errorf("booting gives %v", err)
	}
	must(t, second.Destroy(t.Context(), "one"))
	sh(t, host, "true")
	if !exists("/sys/class/net/" + host.record.Subnet.uplink()) {
		t.Error("the first has lost its link")
	}
}
