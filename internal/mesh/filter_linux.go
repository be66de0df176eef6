package mesh

import (
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"github.com/vishvananda/netlink"
)

// A strict reverse path filter drops what comes in by another link than its answer would take. With
// a mesh that is every peer's ARP and every packet of the tunnel itself.
const (
	strictFilter = "1"
	looseFilter  = "2"
)

func filterPath(link string) string {
	return filepath.Join("/proc/sys/net/ipv4/conf", link, "rp_filter")
}

func filterOf(link string) string {
	value, _ := os.ReadFile(filterPath(link)) // A link without IPv4 has none.
	return strings.TrimSpace(string(value))
}

// loosenFilters does so on the links by which peers arrive, where they are strict. It notes what
// each was before it changes it.
func loosenFilters(self netip.Addr) error {
	links, err := arrivals(self)
	for _, link := range links {
		was := filterOf(link)
		if max(filterOf("all"), was) != strictFilter {
			continue
		}
		noted, _ := os.ReadFile(loosenedFile)
		if line := link + " " + was + "\n"; !strings.Contains("\n"+string(noted), "\n"+link+" ") {
			if err := replace(loosenedFile, append(noted, line...), false); err != nil {
				return err
			}
		}
		err = errors.Join(err, os.WriteFile(filterPath(link), []byte(looseFilter), 0))
	}
	return err
}

// arrivals names the tunnel, the link with the node's address, and those with a default route.
func arrivals(self netip.Addr) ([]string, error) {
	names := []string{Device}
	own, errOwn := ownAddresses()
	if link := own[self]; link != nil {
		names = append(names, link.Attrs().Name)
	}
	routes, errRoutes := whole(func() ([]netlink.Route, error) {
		return netlink.RouteListFiltered(netlink.FAMILY_V4, &netlink.Route{}, netlink.RT_FILTER_DST)
	})
	for _, route := range routes {
		if link, err := netlink.LinkByIndex(route.LinkIndex); err == nil {
			names = append(names, link.Attrs().Name)
		}
	}
	return names, errors.Join(errOwn, errRoutes)
}

func restoreFilters() (err error) {
	noted, _ := os.ReadFile(loosenedFile)
	for line := range strings.Lines(string(noted)) {
		if link, was, _ := strings.Cut(strings.TrimSpace(line), " "); filterOf(link) == looseFilter {
			err = errors.Join(err, os.WriteFile(filterPath(link), []byte(was), 0))
		}
	}
	return err
}
