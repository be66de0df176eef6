package podnet

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"time"
)

const (
	forwarding      = "/proc/sys/net/ipv4/ip_forward"
	bridgeNetfilter = "/proc/sys/net/bridge/bridge-nf-call-iptables"
)

func (k *keeper) forward(confined bool) error {
	if err := turnOn(forwarding); err != nil {
		return err
	}
	err := turnOn(bridgeNetfilter)
	if errors.Is(err, os.ErrNotExist) && !confined && !k.warned {
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		if err = exec.CommandContext(ctx, "modprobe", "br_netfilter").Run(); err == nil {
			err = turnOn(bridgeNetfilter)
		}
	}
	if err != nil && !k.warned {
		k.warned = true
		k.log.Printf("pods cannot reach pods of this node through a Service until the module br_netfilter is loaded: %v", err)
	}
	return nil
}

// turnOn writes only if it must, since the setting may be on and read-only.
func turnOn(setting string) error {
	value, err := os.ReadFile(setting)
	if err != nil || string(bytes.TrimSpace(value)) == "1" {
		return err
	}
	return os.WriteFile(setting, []byte("1"), 0o644)
}
