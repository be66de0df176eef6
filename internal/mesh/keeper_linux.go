package mesh

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"net/netip"
	"os"
	"os/signal"
	"time"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"
)

// After a change a keeper looks again soon, and less often the longer it waits for something.
const (
	shortestRest = 20 * time.Millisecond
	longestRest  = 2 * time.Second
)

// A keeper brings the kernel's state to a layout. However it ends, the routes stay, so traffic
// waits for the next keeper and never takes the plain network.
type keeper struct {
	folder Folder
	tunnel tunnel
	want   layout
	// contacts are by the peers' keys.
	contacts map[wgtypes.Key]*contact
	// barred holds when each address that has left the mesh may be reached outside it.
	barred map[netip.Addr]time.Time
	now    status
	said   []byte
}

// keep returns nil only when the machine has left the mesh.
func keep(f Folder) error {
	wake := make(chan os.Signal, 1)
	signal.Notify(wake, wakeSignal)
	held, err := hold(keeperLock)
	if err != nil {
		return err
	}
	defer held.Close()
	// Whoever is asked to free memory, it should not be the one that all members depend on.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("-900"), 0)
	k := &keeper{folder: f, contacts: map[wgtypes.Key]*contact{}, barred: map[netip.Addr]time.Time{}, now: status{PID: os.Getpid()}}
	for rest := shortestRest; ; rest = min(2*rest, longestRest) {
		next, err := f.layout()
		if errors.Is(err, fs.ErrNotExist) {
			return tearDown()
		}
		if err == nil {
			err = k.round(next, time.Now())
		}
		k.report(next.digest, err)
		if err == nil && len(k.now.Silent) == 0 {
			rest = longestRest
		}
		select {
		case <-wake:
			rest = shortestRest / 2
		case <-time.After(rest):
		}
	}
}

// round bars the plain way first, so that no later failure leaves it open.
func (k *keeper) round(next layout, now time.Time) error {
	k.noteDepartures(next, now)
	k.want = next
	routes, err := k.barPlainWays(now)
	if err != nil {
		return fmt.Errorf("cannot keep its traffic off the plain network: %w", err)
	}
	link, err := k.tunnel.keep(next)
	if err != nil {
		return err
	}
	if err := loosenFilters(next.self); err != nil {
		return fmt.Errorf("cannot loosen the reverse path filter: %w", err)
	}
	if err := k.keepPeers(now); err != nil {
		return fmt.Errorf("cannot set the peers of %s: %w", Device, err)
	}
	if err := k.routeInto(link, routes); err != nil {
		return fmt.Errorf("cannot route into %s: %w", Device, err)
	}
	k.now.Digest, k.now.Carries, k.now.Kernel = next.digest, next.Carries, k.tunnel.own == nil
	return nil
}

func (k *keeper) report(tried string, err error) {
	problem := ""
	if err != nil {
		problem = err.Error()
	}
	if problem != "" && problem != k.now.Problem {
		log.Print(problem)
	}
	// With a change half made, no mesh is in effect, and even the last must be given again.
	if k.now.Tried, k.now.Problem = tried, problem; k.now.Digest != tried {
		k.now.Digest = ""
	}
	data, _ := json.Marshal(k.now) // It holds nothing that could fail.
	if !bytes.Equal(data, k.said) && replace(statusFile, data, false) == nil {
		k.said = data
	}
}

// tearDown leaves the host as it was. No other keeper may be running.
func tearDown() error {
	err := errors.Join(keepRules(nil), clearRoutes(), removeTunnel(), restoreFilters())
	if err != nil {
		return err
	}
	return os.RemoveAll(runDir)
}
