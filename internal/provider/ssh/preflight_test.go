package ssh

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
)

// wantProblems checks that there is one problem for each phrase, and that each has a remedy.
func wantProblems(t *testing.T, report provider.Report, phrases ...string) {
	t.Helper()
	if report.Unknown != nil || len(report.Problems) != len(phrases) {
		t.Fatalf("the problems are %q and the unknown key %v; want %q", report.Problems, report.Unknown, phrases)
	}
	for _, phrase := range phrases {
		if !slices.ContainsFunc(report.Problems, func(problem *api.Error) bool {
			return strings.Contains(problem.Message, phrase) && problem.Remedy != ""
		}) {
			t.Errorf("none of %q says %q with a remedy", report.Problems, phrase)
		}
	}
}

func listen(t *testing.T, address string) int {
	listener, err := net.Listen("tcp", address+":0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener.Addr().(*net.TCPAddr).Port
}

func TestPreflightReportsEveryProblemAtOnce(t *testing.T) {
	r := newRig(t)
	r.server.standIn("uname", "echo Linux s390x")
	r.server.standIn("date", fmt.Sprint("echo ", time.Now().Add(time.Hour).Unix()))
	r.server.standIn("stat", `[ "$1" = -f ] && echo 10 4096 || exec /usr/bin/env PATH=/usr/bin:/bin stat "$@"`)
	r.host.ClusterAddress = "192.0.2.77"
	writeFile(t, filepath.Join(r.config.Folder, "old"), "")
	owned := filepath.Dir(writeFile(t, filepath.Join(r.disk, "kubelet", "pods"), ""))
	must(t, os.Chmod(filepath.Dir(r.config.Folder), 0o750))
	port := listen(t, "127.0.0.1")
	demand := model.Demand{Machine: r.machine(), Ports: []int{port, listen(t, "127.0.0.53")}, Memory: 1 << 50, Owns: []string{owned, owned + "-not"}}
	demand.Machine.Node.Volumes = map[string]api.Volume{"data": {Path: filepath.Join(r.disk, "disk1")}, "plain": {}}
	before := r.files()

	report := r.preflight(demand)
	wantProblems(t, report, "no build of Drover for linux/s390x", "ahead of this computer", `clusterAddress "192.0.2.77"`, "0 MiB free", "could not enter",
		`holds "old"`, `holds "pods"`, fmt.Sprintf("port %d is in use", port), "its members need", "volume data needs")
	for _, problem := range report.Problems {
		wantError(t, problem, api.CodeFailed, r.host.Address)
	}
	wantCount(t, "commands", r.server.commands.Load(), 1)
	r.wantFiles(before...)
}

func TestSudo(t *testing.T) {
	r := newRig(t)
	asked := filepath.Join(r.server.bin, "asked")
	r.server.standIn("id", "echo 1000")
	r.server.standIn("sudo", "printf x >>"+asked+"; echo 'sudo: a password is required' >&2; exit 1")
	r.server.prelude = "echo 'bashrc: noise' >&2"
	report := r.preflight(model.Demand{Memory: 1 << 50})
	wantProblems(t, report, "ops cannot use sudo on host "+r.host.Address+": sudo: a password is required", "its members need")
	if times, _ := os.ReadFile(asked); string(times) != "x" || report.Platform != "linux/"+runtime.GOARCH {
		t.Errorf("sudo was asked %d times, and the platform is %q", len(times), report.Platform)
	}
	_, err := r.Ensure(t.Context(), r.machine())
	wantError(t, err, api.CodeFailed, "sudo", "NOPASSWD")

	r.server.standIn("sudo", `[ "$1" = -n ] && shift && unset SSH_CONNECTION && exec "$@"`)
	r.connect(r.create(), 1)
}

func TestNoisyAndForcedLogins(t *testing.T) {
	r := newRig(t)
	r.server.prelude = `printf 'Welcome!\n\033[1mno end of line'; echo grumble >&2`
	r.connect(r.create(), 1)
	r.server.change(func() { r.server.prelude = `echo 'Please login as the user "admin".'; exit 142` })
	wantProblems(t, r.preflight(model.Demand{}), `runs no command: Please login as the user "admin".`)
}

func TestPreflightKnowsWhoseAHostIs(t *testing.T) {
	r := newRig(t)
	machine := r.create()
	wantProblems(t, r.preflight(model.Demand{Machine: machine}))
	wantProblems(t, r.preflight(model.Demand{}))

	next := r.machine()
	next.ID = "coord-main-4-c1"
	wantProblems(t, r.preflight(model.Demand{Machine: next}), "claimed for the machine "+machine.ID)
	wantProblems(t, r.preflight(model.Demand{Machine: next, Follows: true}))
	wantProblems(t, r.Preflight(t.Context(), "c2", model.Demand{Machine: next, Follows: true}), "claimed for")

	port := listen(t, "127.0.0.1")
	wantProblems(t, r.preflight(model.Demand{Machine: machine, Ports: []int{port}}), "in use")
	// This process now passes for a member, which runs in its own folder.
	t.Chdir(filepath.Dir(writeFile(t, filepath.Join(machine.Location.Folder, "members", "etcd", "log"), "")))
	wantProblems(t, r.preflight(model.Demand{Machine: machine, Ports: []int{port}}))
	wantProblems(t, r.preflight(model.Demand{Machine: next, Ports: []int{port}, Follows: true}))
}

func TestAHostThatIsDownIsNamed(t *testing.T) {
	r := newRig(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	r.host.Address = listener.Addr().String()
	listener.Close()
	wantProblems(t, r.preflight(model.Demand{}), "cannot reach host "+r.host.Address)
	r.host.Bastion = r.server.address
	wantProblems(t, r.preflight(model.Demand{}), "from bastion "+r.server.address+": Connection refused")
}

func TestAFolderThatOthersCanChangeIsRefused(t *testing.T) {
	r := newRig(t)
	above := filepath.Dir(r.config.Folder)
	must(t, os.MkdirAll(r.config.Folder, 0o755))
	must(t, os.Chmod(above, 0o777))
	wantProblems(t, r.preflight(model.Demand{}), "other users can change "+above)
	must(t, os.Chmod(above, 0o777|os.ModeSticky))
	wantProblems(t, r.preflight(model.Demand{}))
	must(t, os.Chmod(r.config.Folder, 0o777|os.ModeSticky))
	wantProblems(t, r.preflight(model.Demand{}), "other users can change "+r.config.Folder)
	must(t, os.Chmod(r.config.Folder, 0o755))
	for access, problems := range map[string][]string{"4321 0 755": {"other users"}, "0 4321 775": {"other users"}, "0 4321 755": nil, "0 0 775": nil} {
		r.server.standIn("stat", fmt.Sprintf(`[ "$2 $3" = "%%u %%g %%a %s" ] && echo %s || exec /usr/bin/env PATH=/usr/bin:/bin stat "$@"`, above, access))
		wantProblems(t, r.preflight(model.Demand{}), problems...)
	}
}

func TestADiskThatIsNotMountedIsRefused(t *testing.T) {
	r := newRig(t)
	fstab := writeFile(t, filepath.Join(r.server.bin, "fstab"), fmt.Sprintf(
		"# %[1]s\n/dev/a / ext4\n/dev/b none swap\nproc /proc proc\n/dev/c %[1]s/srv/ ext4\n/dev/d %[1]s/my\\040disk xfs\n/dev/e %[1]s/oth xfs\n", r.disk))
	r.server.standIn("cat", `[ "$1" = /etc/fstab ] && set -- `+fstab+`; exec /usr/bin/env PATH=/usr/bin:/bin cat "$@"`)
	demand := model.Demand{Machine: r.machine()}
	demand.Machine.Node.Volumes = map[string]api.Volume{"data": {Path: r.disk + "/my disk"}, "wal": {Path: r.disk + "/other"}}
	for _, volume := range demand.Machine.Node.Volumes {
		must(t, os.Mkdir(volume.Path, 0o755))
	}
	wantProblems(t, r.preflight(demand), "the disk at "+r.disk+"/srv,", "the disk at "+r.disk+"/my disk,")
}

func TestAHostIsKnownAtEachOfItsAddresses(t *testing.T) {
	r := newRig(t)
	first := r.preflight(model.Demand{}).Identity
	r.host.Address = r.pinnedServer().address
	if second := r.preflight(model.Demand{}).Identity; first == "" || second != first {
		t.Errorf("one host is %q and %q", first, second)
	}
	if other := newRig(t).preflight(model.Demand{}).Identity; other == first {
		t.Errorf("two hosts are both %q", first)
	}
}

func TestATornClaimCanBeCarriedOn(t *testing.T) {
	r := newRig(t)
	r.create()
	text, err := os.ReadFile(r.claimPath)
	must(t, err)
	writeFile(t, r.claimPath, strings.TrimSuffix(string(text), "de\n"))
	r.connect(r.create(), 1)
}

func TestTheListenerOfAMemberThatHasJustExitedIsNoProblem(t *testing.T) {
	r := newRig(t)
	machine, read := r.create(), filepath.Join(r.server.bin, "read")
	r.server.standIn("cat", `[ "$1" = /proc/net/tcp ] || exec /usr/bin/env PATH=/usr/bin:/bin cat "$@"
[ -e `+read+` ] || echo '0: 0100007F:094C 00000000:0000 0A 0:0 0:0 0 0 0 77 1'; : >`+read)
	wantProblems(t, r.preflight(model.Demand{Machine: machine, Ports: []int{2380}}))
	_, err := os.Stat(read)
	must(t, err)
}
