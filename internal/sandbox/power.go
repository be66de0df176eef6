package sandbox

import (
	"context"
	"errors"
	"os"
	"path/filepath"
)

// Boot returns once the host can run commands. It does nothing to a host that is up.
func (h *Host) Boot(ctx context.Context) error {
	_, err := ask(ctx, h.dir, verbBoot)
	if !errors.Is(err, errNoKeeper) {
		return err
	}
	if err := h.network.locked(ctx, func() error { return h.restoreKeeper(ctx) }); err != nil {
		return err
	}
	_, err = ask(ctx, h.dir, verbBoot)
	return err
}

func (h *Host) restoreKeeper(ctx context.Context) error {
	if _, err := os.Stat(filepath.Join(h.dir, recordFile)); errors.Is(err, os.ErrNotExist) {
		return ErrNoHost
	}
	if _, err := ask(ctx, h.dir, verbStatus); !errors.Is(err, errNoKeeper) {
		return err
	}
	bridge, err := h.network.openBridge(ctx)
	if err != nil {
		return err
	}
	defer bridge.Close()
	if err := h.openIsland(bridge); err != nil {
		return err
	}
	return h.startKeeper(bridge)
}

// PowerOff kills all that runs on the host. Its disk is kept.
func (h *Host) PowerOff(ctx context.Context) error {
	if _, err := ask(ctx, h.dir, verbPowerOff); !errors.Is(err, errNoKeeper) {
		return err
	}
	return nil
}

// Processes are a host's outermost ones, by their IDs on this computer.
type Processes struct {
	// Init is the host's first process, and differs at each boot.
	Keeper, Init int
}

// Processes fails with ErrDown unless the host is up.
func (h *Host) Processes(ctx context.Context) (Processes, error) {
	answer, err := ask(ctx, h.dir, verbStatus)
	if err == nil && answer.Init == 0 {
		err = ErrDown
	}
	return Processes{Keeper: answer.Keeper, Init: answer.Init}, err
}

// Reset cuts the host's power and makes it as new, at the same address. If that is cut short,
// the host is only fit to be reset or destroyed.
func (h *Host) Reset(ctx context.Context) error {
	if err := h.PowerOff(ctx); err != nil {
		return err
	}
	for _, name := range []string{layerDir, workDir, diskDir} {
		if err := os.RemoveAll(filepath.Join(h.dir, name)); err != nil {
			return err
		}
	}
	return h.makeFolders()
}
