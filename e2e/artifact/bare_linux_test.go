//go:build e2e

package artifact_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/internal/artifact"
	"github.com/drover/drover/internal/driver/haproxy"
	"github.com/drover/drover/internal/driver/kafka"
	"github.com/drover/drover/internal/driver/kubernetes/software"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/testenv"
)

// member is a member's folder in a bare root.
const member = "/a member"

// bareRoot returns a root that has the packages, a shell, the C library and libseccomp.
func bareRoot(t *testing.T, recipes ...artifact.Package) string {
	testenv.Need(t, os.Geteuid() == 0, "a root of its own needs root")
	root := t.TempDir()
	links, err := exec.Command("ldd", "/bin/sh").Output()
	harness.Must(t, err)
	files := append(regexp.MustCompile(`/\S+`).FindAllString(string(links), -1), "/bin/sh")
	for _, name := range []string{"libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1", "libresolv.so.2", "libseccomp.so.2"} {
		files = append(files, filepath.Join(filepath.Dir(files[0]), name))
	}
	harness.Must(t, exec.Command("cp", slices.Concat([]string{"--parents", "-L"}, files, []string{root})...).Run())
	for _, folder := range []string{"proc", "tmp", "run", filepath.Join(member, model.SoftwareDir)} {
		harness.Must(t, os.MkdirAll(filepath.Join(root, folder), 0o755))
	}
	cache := artifact.New(os.Getenv("DROVER_CACHE"), "registry", artifact.Options{})
	for _, recipe := range recipes {
		ref := model.ArtifactRef{Package: recipe.Name, Version: recipe.Known[len(recipe.Known)-1]}
		entry, err := cache.Fetch(t.Context(), recipe, ref, "linux/"+runtime.GOARCH, "", nil)
		harness.Must(t, err)
		harness.Must(t, exec.Command("cp", "-a", entry.Dir, filepath.Join(root, member, model.SoftwareDir, recipe.Name)).Run())
	}
	return root
}

// runIn runs a script in the root, with a network, mounts and processes of its own.
func runIn(t *testing.T, root, script string, says ...string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), "/bin/sh", "-ec", software.Tools.Path("mount")+" -t proc proc /proc\n"+script)
	command.Dir, command.Env = member, []string{"PATH=" + filepath.Join(member, software.Tools.Bin())}
	command.SysProcAttr = &syscall.SysProcAttr{Chroot: root, Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWPID, Unshareflags: syscall.CLONE_NEWNS}
	output, err := command.CombinedOutput()
	if err != nil || slices.ContainsFunc(says, func(text string) bool { return !strings.Contains(string(output), text) }) {
		t.Errorf("%s\nshould say %q, and said (%v):\n%s", script, says, err, output)
	}
}

func nodePackages(names ...software.Name) []artifact.Package {
	return slices.DeleteFunc(software.Packages(), func(recipe artifact.Package) bool { return !slices.Contains(names, software.Name(recipe.Name)) })
}

func TestNodeSoftwareRunsWithNothingInstalled(t *testing.T) {
	root := bareRoot(t, append(nodePackages(software.Tools, software.Containerd, software.Runc, software.CNI, software.Kubelet, software.CoreDNS), haproxy.Package())...)
	runIn(t, root, `iptables -t nat -A OUTPUT -p tcp -m comment --comment mine -m statistic --mode random --probability 0.5 -j DNAT --to 192.0.2.1:80
iptables-save; nft list tables; conntrack -L`, "--comment mine", "table ip nat", "0 flow entries")
	runIn(t, root, software.Containerd.Program()+" --version; "+software.Containerd.Path("containerd-shim-runc-v2")+" -v", "containerd-shim-runc-v2")
	runIn(t, root, software.Runc.Program()+" --version", "libseccomp")
	runIn(t, root, software.CNI.Path("host-local"), "CNI host-local plugin")
	runIn(t, root, software.Kubelet.Program()+" --version", "Kubernetes v")
	runIn(t, root, software.CoreDNS.Program()+" -plugins", "kubernetes", "forward", "bind")
	runIn(t, root, haproxy.Program+" -vv", "Running on OpenSSL")
}

func TestKafkaRunsOnItsOwnJavaWithNothingInstalled(t *testing.T) {
	root := bareRoot(t, append(nodePackages(software.Tools), kafka.New().Packages()[:2]...)...)
	runIn(t, root, `software/java/bin/java -cp 'software/kafka/libs/*' kafka.tools.StorageTool --help`, "random-uuid")
}
