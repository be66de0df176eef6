package launch

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/drover/drover/internal/podnet"
)

const (
	// grace is what Kubernetes gives a pod by default.
	grace     = 30 * time.Second
	killLimit = 10 * time.Second
)

// A container is what containerd's state says of one.
type container struct {
	id      string
	first   process
	sandbox bool
	// network is the mount of a sandbox's network namespace, and shim its shim's socket.
	network, shim string
}

func containers() []container {
	bundles, _ := filepath.Glob(ContainerdState + "/io.containerd.runtime.v2.task/*/*") // The pattern is sound.
	var all []container
	for _, bundle := range bundles {
		// A container that was only half made lacks some of these.
		read := func(name string) []byte {
			data, _ := os.ReadFile(filepath.Join(bundle, name))
			return bytes.TrimSpace(data)
		}
		var spec struct {
			Annotations map[string]string
			Linux       struct{ Namespaces []struct{ Type, Path string } }
		}
		var bootstrap struct{ Address string }
		_ = json.Unmarshal(read("config.json"), &spec)
		if json.Unmarshal(read("bootstrap.json"), &bootstrap) != nil {
			bootstrap.Address = string(read("address"))
		}
		pid, _ := strconv.Atoi(string(read("init.pid")))
		c := container{
			id: filepath.Base(bundle), first: process(pid), shim: strings.TrimPrefix(bootstrap.Address, "unix://"),
			sandbox: spec.Annotations["io.kubernetes.cri.container-type"] == "sandbox",
		}
		for _, namespace := range spec.Linux.Namespaces {
			if c.sandbox && namespace.Type == "network" {
				c.network = namespace.Path
			}
		}
		all = append(all, c)
	}
	return all
}

func shims() []process {
	return processes(func(words []string) bool {
		return strings.HasPrefix(filepath.Base(words[0]), "containerd-shim") && slices.Contains(words, Socket)
	})
}

// cleanUp ends every pod of a containerd that has stopped, and leaves the machine as a reboot
// would: with images and volumes' data, and with no process, mount or cgroup. It can be repeated.
func (c Containerd) cleanUp(ctx context.Context) error {
	all := containers()
	terminate(ctx, all)
	if !within(ctx, killLimit, func() bool {
		left := append(podProcesses(), shims()...)
		signalAll(left, syscall.SIGKILL)
		return len(left) == 0
	}) {
		return fmt.Errorf("the pods' processes %v do not end; they may be stuck on a disk, so reboot the host", append(podProcesses(), shims()...))
	}
	for _, container := range all {
		c.release(ctx, container)
	}
	if err := unmountBelow(ContainerdState, ContainerdRoot, KubeletRoot); err != nil {
		return err
	}
	// These are shared with any other runtime, and go only if they are empty.
	for _, folder := range []string{CNIResults, filepath.Dir(CNIResults), "/run/containerd/s", "/run/containerd"} {
		_ = syscall.Rmdir(folder)
	}
	return errors.Join(removePodCgroups(ctx), os.RemoveAll(ContainerdState))
}

// terminate gives containers the chance to save their data. A sandbox stays, since its end may be theirs.
func terminate(ctx context.Context, all []container) {
	parents := shims()
	var heeding []process
	for _, c := range all {
		if !c.sandbox && slices.Contains(parents, c.first.parent()) && c.first.heeds(syscall.SIGTERM) {
			heeding = append(heeding, c.first)
		}
	}
	signalAll(heeding, syscall.SIGTERM)
	within(ctx, grace, allGone(heeding))
}

// release takes away what a dead container has outside Drover's folders. Any of it may be gone.
func (c Containerd) release(ctx context.Context, dead container) {
	if info, err := os.Lstat(dead.shim); err == nil && info.Mode().Type() == os.ModeSocket {
		_ = os.Remove(dead.shim)
	}
	if strings.HasPrefix(filepath.Base(dead.network), "cni-") {
		_ = syscall.Unmount(dead.network, syscall.MNT_DETACH)
		_ = os.Remove(dead.network)
	}
	results, _ := filepath.Glob(filepath.Join(CNIResults, "*-"+dead.id+"-*"))
	for _, result := range results {
		if err := c.closeHostPorts(ctx, dead.id, result); err != nil {
			log.Printf("the rules for the host ports of pod %s stay: %v", dead.id, err)
		}
		_ = os.Remove(result)
	}
}

func (c Containerd) closeHostPorts(ctx context.Context, id, resultFile string) error {
	data, err := os.ReadFile(resultFile)
	if err != nil {
		return err
	}
	var result struct {
		NetworkName    string
		CapabilityArgs struct{ PortMappings []json.RawMessage }
	}
	if err := json.Unmarshal(data, &result); err != nil || result.NetworkName != podnet.Name || len(result.CapabilityArgs.PortMappings) == 0 {
		return err
	}
	ports, err := json.Marshal(result.CapabilityArgs.PortMappings)
	if err != nil {
		return err
	}
	command := exec.CommandContext(ctx, filepath.Join(c.Plugins, "portmap"))
	command.Env = append(os.Environ(), "CNI_COMMAND=DEL", "CNI_CONTAINERID="+id, "CNI_IFNAME=eth0", "CNI_PATH="+c.Plugins)
	command.Stdin = strings.NewReader(fmt.Sprintf(
		`{"cniVersion": "1.0.0", "name": %q, "type": "portmap", "runtimeConfig": {"portMappings": %s}}`, podnet.Name, ports))
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	return nil
}
