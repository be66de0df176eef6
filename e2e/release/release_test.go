//go:build e2e

// Package release_test installs Drover in each way that the README offers, and runs its example outside the checkout.
package release_test

import (
	"debug/buildinfo"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/e2e/etcd/etcdclient"
	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/lab"
	"github.com/drover/drover/internal/provider/ssh/build"
	"github.com/drover/drover/internal/testenv"
)

const checkout = "../.."

func run(t *testing.T, dir string, words ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), words[0], words[1:]...)
	command.Dir = dir
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", words, err, output)
	}
	return string(output)
}

// artifact returns the one file of make dist whose name has this end, and the version in its name.
func artifact(t *testing.T, suffix string) (path, version string) {
	t.Helper()
	found, _ := filepath.Glob(checkout + "/dist/drover_*_" + suffix)
	testenv.Need(t, len(found) == 1, "these tests need the files of make dist")
	path, err := filepath.Abs(found[0])
	harness.Must(t, err)
	return path, "v" + strings.Split(filepath.Base(path), "_")[1]
}

func unpack(t *testing.T, platform string) (folder, version string) {
	t.Helper()
	archive, version := artifact(t, platform+".tar.gz")
	folder = t.TempDir()
	run(t, folder, "tar", "-xzf", archive)
	return folder, version
}

func runExample(t *testing.T, program, example string) {
	t.Setenv("DROVER_E2E_PROGRAM", program)
	c := &harness.Cluster{Home: harness.New(t), Name: "coord"}
	c.Patience = harness.FetchPatience
	c.Run("apply", "-f", c.Write("etcd.yaml", c.Read(example)), "--yes")
	via := etcdclient.For(c)
	via.Put(t, "installed", "yes")
	via.RequireValue(t, "installed", "yes")
}

func TestChecksumsCoverEveryFile(t *testing.T) {
	artifact(t, "linux_amd64.tar.gz")
	if checked := run(t, checkout+"/dist", "sha256sum", "--check", "checksums.txt"); strings.Count(checked, ": OK") != 6 {
		t.Errorf("want four archives and two .deb files:\n%s", checked)
	}
}

func TestEachArchiveCanDriveBothArchitectures(t *testing.T) {
	for _, platform := range []string{"linux_amd64", "linux_arm64", "darwin_amd64", "darwin_arm64"} {
		t.Run(platform, func(t *testing.T) {
			folder, _ := unpack(t, platform)
			program := filepath.Join(folder, "drover")
			info, err := buildinfo.ReadFile(program)
			harness.Must(t, err)
			built := map[string]string{}
			for _, setting := range info.Settings {
				built[setting.Key] = setting.Value
			}
			if got := built["GOOS"] + "_" + built["GOARCH"]; got != platform {
				t.Errorf("the program is for %s", got)
			}
			shelf := build.NewShelf(program, nil)
			defer shelf.Close()
			for _, machine := range []string{"linux/amd64", "linux/arm64"} {
				_, err := shelf.For(machine)
				harness.Must(t, err)
			}
			if scripts, _ := filepath.Glob(folder + "/completions/*"); len(scripts) != 3 {
				t.Errorf("the completions are %v", scripts)
			}
		})
	}
}

func TestArchiveRunsTheExample(t *testing.T) {
	folder, version := unpack(t, runtime.GOOS+"_"+runtime.GOARCH)
	if printed := run(t, folder, "./drover", "version"); !slices.Contains(strings.Fields(printed), version) {
		t.Errorf("want %s, got %s", version, printed)
	}
	runExample(t, folder+"/drover", folder+"/examples/etcd.yaml")
}

// An emulator runs the program and its database. It cannot run members, which are programs of their own.
func TestTheArm64ArchivePlansTheExampleUnderQEMU(t *testing.T) {
	_, err := exec.LookPath("qemu-aarch64")
	testenv.Need(t, err == nil, "running the build for arm64 needs qemu-aarch64, from qemu-user")
	folder, version := unpack(t, "linux_arm64")
	t.Setenv("DROVER_HOME", t.TempDir())
	for _, step := range [][2]string{
		{"version", version}, {"token create ci --role viewer", "ci is viewer"}, {"token list", "active"}, {"plan -f examples/etcd.yaml", "1 to create"},
	} {
		if printed := run(t, folder, strings.Fields("qemu-aarch64 ./drover "+step[0])...); !strings.Contains(printed, step[1]) {
			t.Errorf("drover %s does not say %q:\n%s", step[0], step[1], printed)
		}
	}
}

func TestGoInstallRunsTheExample(t *testing.T) {
	folder := t.TempDir()
	t.Setenv("GOBIN", folder)
	run(t, checkout, "go", "install", "./cmd/drover")
	runExample(t, folder+"/drover", checkout+"/examples/etcd.yaml")
}

func TestDebInstallsAServerAndLeavesCleanly(t *testing.T) {
	deb, version := artifact(t, runtime.GOARCH+".deb")
	shared := t.TempDir()
	content, err := os.ReadFile(deb)
	harness.Must(t, err)
	harness.Must(t, os.WriteFile(shared+"/drover.deb", content, 0o644))
	host := lab.New(t).Host(lab.Options{Systemd: true, Share: []string{shared}})

	if printed := host.Run("dpkg -i " + shared + "/drover.deb >/dev/null; drover version; ls /usr/libexec/drover"); !strings.Contains(printed, version) || !strings.Contains(printed, "drover-linux-") {
		t.Errorf("want %s and the other build, got %s", version, printed)
	}
	host.Run("systemctl start drover")
	harness.Eventually(t, func() error {
		_, err := host.Try(`python3 -c 'import urllib.request as r; r.urlopen("http://127.0.0.1:7420/readyz")'`)
		return err
	})
	host.Run("systemctl stop drover; dpkg --purge drover; test ! -e /usr/bin/drover; test -s /var/lib/drover-server/drover.db")
}
