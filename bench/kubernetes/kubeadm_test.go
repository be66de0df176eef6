//go:build e2e && linux

package kubernetes_test

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/images"
	"github.com/drover/drover/internal/driver/kubernetes/software"
	"github.com/drover/drover/internal/sandbox"
)

//go:embed kubeadm/prepare.sh
var prepareScript string

// A kubeadm makes its clusters on sandbox hosts that have systemd, and every program and image.
type kubeadm struct {
	testing.TB
	shelf   shelf
	network sandbox.Network
	// shared holds the images, and links to each version's programs.
	shared string
	// variables are those of each script.
	variables []string

	host *sandbox.Host
}

func newKubeadm(s shelf, etcd string) *kubeadm {
	k := &kubeadm{TB: s.TB, shelf: s, shared: s.TempDir(), network: sandbox.Network{Dir: filepath.Join(s.TempDir(), "network")}}
	k.Cleanup(k.end)
	// Each kubeadm asks for its own release of the pause image.
	pause := filepath.Join(k.shared, "pause.tar")
	harness.Must(k, os.Rename(images.Archive(k, images.Pause, images.Web, "drover.test/pause:3.10", "drover.test/pause:3.10.1"), pause))
	archives := []string{pause, images.OfProgram(k, k.shared, "drover.test/etcd:"+etcdVersion, etcd)}
	for _, version := range []string{oldVersion, newVersion} {
		for _, name := range []software.Name{software.APIServer, software.ControllerManager, software.Scheduler} {
			archives = append(archives, images.OfProgram(k, k.shared, fmt.Sprintf("drover.test/%s:v%s", name, version), s.program(name, version)))
		}
		harness.Must(k, os.Mkdir(filepath.Join(k.shared, version), 0o755))
		for _, name := range []software.Name{kubeadmPackage, software.Kubelet, software.KubeProxy} {
			harness.Must(k, os.Symlink(s.program(name, version), filepath.Join(k.shared, version, string(name))))
		}
	}
	path := []string{"/opt/kubernetes"}
	for _, name := range []software.Name{software.Containerd, software.Runc, software.Tools, software.CoreDNS} {
		path = append(path, s.bin(name, oldVersion))
	}
	k.variables = []string{
		"PATH=" + strings.Join(path, ":") + ":/usr/sbin:/usr/bin", "VERSION=" + oldVersion, "NEXT=" + newVersion, "ETCD=" + etcdVersion,
		"CNI=" + s.bin(software.CNI, oldVersion), "PAUSE=" + images.Pause, "IMAGES=" + strings.Join(archives, " "), "SHARED=" + k.shared,
	}
	return k
}

func (k *kubeadm) begin() {
	var err error
	k.host, err = k.network.Create(k.Context(), "node", sandbox.Spec{
		Name: "node", Systemd: true, Share: []string{k.shared, k.shelf.dir}, TiedTo: os.Getpid(),
	})
	harness.Must(k, err)
	harness.Must(k, k.host.Boot(k.Context()))
	k.run(`ln -s "$SHARED/$VERSION" /opt/kubernetes` + "\n" + prepareScript)
}

func (k *kubeadm) create() {
	k.run("kubeadm init --config /etc/kubeadm-init.yaml; systemctl start kube-proxy coredns")
}

// upgrade leaves the only node undrained, as Drover does.
func (k *kubeadm) upgrade() {
	k.run(`"$SHARED/$NEXT/kubeadm" upgrade apply --config /etc/kubeadm-upgrade.yaml
		ln -sfn "$SHARED/$NEXT" /opt/kubernetes
		systemctl restart kubelet kube-proxy`)
}

func (k *kubeadm) run(script string) string {
	k.Helper()
	ctx, cancel := context.WithTimeout(k.Context(), patience)
	defer cancel()
	began := time.Now()
	command := append(append([]string{"env"}, k.variables...), "ADDRESS="+k.address(), "sh", "-ec", "exec 2>&1\n"+script)
	output, err := k.host.Output(ctx, command...)
	k.Logf("%s on kubeadm's host (%.1fs):\n%s", began.Format(harness.Clock), time.Since(began).Seconds(), output)
	if err != nil {
		journal, _ := k.host.Output(k.Context(), "journalctl", "--lines=40")
		k.Fatalf("%v\n%s", err, journal)
	}
	return output
}

func (k *kubeadm) address() string { return k.host.Address().String() }

func (k *kubeadm) kubeconfig() []byte {
	text, err := os.ReadFile(filepath.Join(k.host.Layer(), "etc/kubernetes/admin.conf"))
	harness.Must(k, err)
	return text
}

func (k *kubeadm) end() {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	harness.Must(k, k.network.Destroy(ctx, "node"))
}
