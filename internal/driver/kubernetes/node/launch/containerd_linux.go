package launch

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"
)

// recountEvery is how often the archives' images are looked for. Before 1.6.22 containerd cannot
// keep the kubelet from collecting them.
const recountEvery = 10 * time.Second

// run keeps containerd as a child, and loads the archives into it.
func (c Containerd) run(ctx context.Context) error {
	if err := c.prepare(); err != nil {
		return err
	}
	var images atomic.Pointer[error]
	images.Store(new(errors.New("it is loading its images")))
	server, err := serveHealth(c.Health, versionOf(ctx, c.Command[0], "--version"), func(ctx context.Context) error {
		return errors.Join(listening(ctx), *images.Load())
	})
	if err != nil {
		return err
	}
	defer server.Close()
	// The child is killed when the thread that made it ends.
	runtime.LockOSThread()
	child, ended, err := start(c.Command, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL})
	if err != nil {
		return err
	}
	go c.keepImages(ctx, &images)
	select {
	case err := <-ended:
		if ctx.Err() == nil {
			return err
		}
	case <-ctx.Done():
		_ = child.Signal(syscall.SIGTERM) // It may have had the group's signal, and ended.
		<-ended                           //nolint:errcheck // It was told to end, so how it did says nothing.
	}
	return nil
}

// keepImages never ends containerd for a failure, since freeing a full disk needs it.
func (c Containerd) keepImages(ctx context.Context, outcome *atomic.Pointer[error]) {
	loader := &loader{ctr: c.Ctr, archives: c.Archives}
	for until(ctx, func() bool { return listening(ctx) == nil }) {
		err := loader.load(ctx)
		outcome.Store(&err)
		if err != nil {
			log.Print(err)
		} else if len(c.Archives) == 0 {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(recountEvery):
		}
	}
}

func listening(ctx context.Context) error {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", Socket)
	if err != nil {
		return err
	}
	return conn.Close()
}

func (c Containerd) prepare() error {
	if err := os.MkdirAll(ContainerdState, 0o711); err != nil {
		return err
	}
	return errors.Join(link(c.Plugins, PluginsLink), link(c.Hosts, HostsLink), c.sharePlugins())
}

func link(target, path string) error {
	target, err := filepath.Abs(target)
	if err != nil {
		return err
	}
	if err := os.Remove(path); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return os.Symlink(target, path)
}

// sharePlugins copies, since an add-on that brings its own would write through a link.
func (c Containerd) sharePlugins() error {
	if c.SharedPlugins == "" {
		return nil
	}
	plugins, err := os.ReadDir(c.Plugins)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(c.SharedPlugins, 0o755); err != nil {
		return err
	}
	for _, plugin := range plugins {
		path := filepath.Join(c.SharedPlugins, plugin.Name())
		if _, err := os.Stat(path); err == nil || plugin.IsDir() {
			continue
		}
		program, err := os.ReadFile(filepath.Join(c.Plugins, plugin.Name()))
		if err != nil {
			return err
		}
		if err := os.WriteFile(path+".new", program, 0o755); err != nil {
			return err
		}
		if err := os.Rename(path+".new", path); err != nil {
			return err
		}
	}
	return nil
}

// check refuses an archive that could not be loaded, before anything is restarted for it.
func (c Containerd) check(context.Context) error {
	for name, path := range c.Archives {
		if _, err := imageNames(path); err != nil {
			return fmt.Errorf("kubernetes.images.archives.%s: %w", name, err)
		}
	}
	return nil
}
