package podnet

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"
)

const usage = "usage: drover agent podnet run CONFIG FOLDER HEALTH-ADDRESS | check CONFIG | cleanup FOLDER"

// repairEvery bounds how long a change by someone else lasts.
const repairEvery = 2 * time.Second

// Main runs `drover agent podnet`, and returns its exit status.
func Main(args []string) int {
	var err error
	switch {
	case len(args) == 4 && args[0] == "run":
		err = run(args[1], args[2], args[3])
	case len(args) == 2 && args[0] == "check":
		_, err = readConfig(args[1])
	case len(args) == 2 && args[0] == "cleanup":
		err = cleanUp(args[1])
	default:
		err = errors.New(usage)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

func run(path, folder, health string) error {
	reload := make(chan os.Signal, 1)
	signal.Notify(reload, syscall.SIGHUP)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	k := &keeper{path: path, folder: folder, log: log.New(os.Stderr, "", log.LstdFlags|log.LUTC)}
	return k.run(ctx, health, reload)
}

// A keeper brings the kernel's state to a Config. The kernel carries the traffic, so pods notice
// neither its end nor its start.
type keeper struct {
	path, folder string
	log          *log.Logger
	// problem is that of the last round, and empty if it had none.
	problem atomic.Pointer[string]
	// warning is what may break the network, and is not Drover's to change.
	warning atomic.Pointer[string]
	// warned is set once the lack of bridge netfilter has been logged.
	warned bool
}

// run fails if the first round does, so that a machine which cannot have the network says so at once.
func (k *keeper) run(ctx context.Context, health string, reload <-chan os.Signal) error {
	if err := k.round(); err != nil {
		return err
	}
	k.problem.Store(new(""))
	listener, err := net.Listen("tcp", health)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: k, ReadHeaderTimeout: 5 * time.Second}
	defer server.Close()
	go func() { _ = server.Serve(listener) }() // It ends with Close.
	ticker := time.NewTicker(repairEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-reload:
		case <-ticker.C:
		}
		problem := ""
		if err := k.round(); err != nil {
			problem = err.Error()
		}
		if before := k.problem.Swap(&problem); problem != "" && problem != *before {
			k.log.Print(problem)
		}
	}
}

func (k *keeper) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	if problem := *k.problem.Load(); problem != "" {
		http.Error(w, problem, http.StatusServiceUnavailable)
	} else if warning := k.warning.Load(); warning != nil {
		fmt.Fprint(w, *warning)
	}
}

func (k *keeper) round() error {
	config, err := readConfig(k.path)
	if err != nil {
		return err
	}
	if err := holdDNS(config.DNS); err != nil {
		return fmt.Errorf("holding the DNS address %s: %w", config.DNS, err)
	}
	if !config.Pods.IsValid() {
		return nil
	}
	if err := k.forward(config.Confined); err != nil {
		return fmt.Errorf("turning on forwarding: %w", err)
	}
	if err := k.keepRules(config); err != nil {
		return fmt.Errorf("setting the nftables table %s: %w", Name, err)
	}
	k.warning.Store(new(firewallWarning()))
	tunnel, err := k.keepTunnel(config.Self)
	if err != nil {
		return fmt.Errorf("setting up the VXLAN device %s: %w", tunnelName, err)
	}
	if err := k.keepPeers(tunnel, config.Peers); err != nil {
		return err
	}
	// This comes last, since it tells the kubelet that the network is ready.
	return k.keepCNI(config.Self.Range, tunnel.Attrs().MTU)
}

// cleanUp leaves the kernel's settings, on which others may have come to rely.
func cleanUp(folder string) error {
	// containerd exits if the folder of the file goes.
	err := os.Remove(cniFile(folder))
	if errors.Is(err, os.ErrNotExist) {
		err = nil
	}
	return errors.Join(err, os.RemoveAll(leaseDir(folder)),
		deleteLink(tunnelName), deleteLink(bridgeName), holdDNS(netip.Addr{}), deleteRules())
}
