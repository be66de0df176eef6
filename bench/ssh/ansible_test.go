//go:build e2e && linux

package ssh_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"

	"github.com/drover/drover/e2e/harness"
	"github.com/drover/drover/e2e/lab"
	"github.com/drover/drover/internal/testenv"
)

const (
	ansibleVersion   = "2.19.3"
	playbookPatience = 10 * time.Minute
)

// installAnsible returns ansible-playbook, from a virtual environment in the user's cache.
func installAnsible(tb testing.TB) string {
	for _, program := range []string{"python3", "ssh", "openssl"} {
		_, err := exec.LookPath(program)
		testenv.Need(tb, err == nil, program+" is not installed")
	}
	cache, err := os.UserCacheDir()
	harness.Must(tb, err)
	folder := filepath.Join(cache, "drover-bench", "ansible-core-"+ansibleVersion)
	program := filepath.Join(folder, "bin", "ansible-playbook")
	if _, err := os.Stat(program); err != nil {
		output(tb, exec.Command("python3", "-m", "venv", "--clear", folder))
		output(tb, exec.Command(filepath.Join(folder, "bin", "pip"), "install", "ansible-core=="+ansibleVersion))
	}
	return program
}

func output(tb testing.TB, command *exec.Cmd) string {
	tb.Helper()
	text, err := command.CombinedOutput()
	if err != nil {
		tb.Fatalf("%s: %v\n%s", command, err, text)
	}
	return string(text)
}

// A playbook runs ansible/etcd.yaml.
type playbook struct {
	lab     *lab.Lab
	hosts   []*lab.Host
	program string
	// etcd holds the programs by version.
	etcd map[string]string
	// state holds one cluster's inventory, certificates, snapshot and open connections.
	state string
}

func (p *playbook) begin() {
	var err error
	p.state, err = os.MkdirTemp("", "drover-bench-") // A socket's path must be short.
	harness.Must(p.lab.T, err)
	p.lab.T.Cleanup(p.end)
	inventory := "[etcd]\n"
	for _, host := range p.hosts {
		inventory += fmt.Sprintf("%s ansible_host=%s\n", host.Options.Name, host.Address)
	}
	harness.Must(p.lab.T, os.WriteFile(filepath.Join(p.state, "inventory"), []byte(inventory), 0o600))
}

func (p *playbook) apply(version string) (took time.Duration, changed bool) {
	variables, err := json.Marshal(map[string]string{"etcd_version": version, "etcd_program": p.etcd[version], "state": p.state})
	harness.Must(p.lab.T, err)
	ctx, cancel := context.WithTimeout(p.lab.T.Context(), playbookPatience)
	defer cancel()
	command := exec.CommandContext(ctx, p.program, "--inventory", filepath.Join(p.state, "inventory"), "--extra-vars", string(variables),
		"--private-key", p.lab.KeyFile, "--ssh-common-args", "-o UserKnownHostsFile="+p.lab.KnownHosts, "ansible/etcd.yaml")
	command.Env = []string{
		"PATH=" + os.Getenv("PATH"), "LC_ALL=C.UTF-8", "HOME=" + p.state, "ANSIBLE_CONFIG=ansible/ansible.cfg",
		"ANSIBLE_REMOTE_TMP=/tmp", "ANSIBLE_SSH_CONTROL_PATH_DIR=" + filepath.Join(p.state, "sockets"),
	}
	began := time.Now()
	text := output(p.lab.T, command)
	took = time.Since(began)
	p.lab.T.Logf("ansible-playbook for %s (%.1fs)\n%s", version, took.Seconds(), text)
	return took, strings.Count(text, " changed=0 ") != len(p.hosts)
}

func (p *playbook) client() transport.TLSInfo {
	identity := filepath.Join(p.state, p.hosts[0].Options.Name+".pem")
	return transport.TLSInfo{CertFile: identity, KeyFile: identity, TrustedCAFile: filepath.Join(p.state, "ca.crt")}
}

func (p *playbook) backedUp() bool {
	snapshot, _ := os.ReadFile(filepath.Join(p.state, "snapshot.json"))
	return strings.Contains(string(snapshot), `"blob"`)
}

// end closes the connections that Ansible keeps between runs.
func (p *playbook) end() {
	sockets, _ := filepath.Glob(filepath.Join(p.state, "sockets", "*"))
	for _, socket := range sockets {
		_ = exec.Command("ssh", "-F", os.DevNull, "-S", socket, "-O", "exit", "host").Run() // It may have ended by itself.
	}
	harness.Must(p.lab.T, os.RemoveAll(p.state))
}
