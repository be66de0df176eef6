package etcd

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

// storage says in which minor's format each seat keeps its data. That follows the cluster
// version, which no status reports.
type storage struct {
	// minors is by node or stranger, and zero for one that did not say.
	minors map[string]int
	newest int
}

// storage needs a roster.
func (s survey) storage() storage {
	result := storage{minors: map[string]int{}}
	for node := range s.roster.byNode {
		result.minors[node] = 0
	}
	for _, member := range s.roster.strangers {
		result.minors["member "+formatID(member.GetID())] = 0
	}
	for _, p := range s.probes {
		if s.belongs(p) {
			result.minors[p.node] = storageMinor(p.status)
			result.newest = max(result.newest, result.minors[p.node])
		}
	}
	return result
}

// laggards describes the seats that are not seen to be at the minor. It is empty if there are none.
func (s storage) laggards(minor int) string {
	var notes []string
	for _, name := range slices.Sorted(maps.Keys(s.minors)) {
		switch at := s.minors[name]; at {
		case minor:
		case 0:
			notes = append(notes, name+" has not said")
		default:
			notes = append(notes, fmt.Sprintf("%s is at %s", name, series(at)))
		}
	}
	return strings.Join(notes, ", ")
}

func (s storage) digest(minor int) string {
	if s.laggards(minor) != "" {
		return series(minor).String() + partly
	}
	return series(minor).String()
}

// downgradeDigest is unknown while only members of 3.5 serve, since they do not report it.
func (s survey) downgradeDigest(storage storage) (digest string, known bool) {
	for _, p := range s.probes {
		info := p.status.GetDowngradeInfo()
		if info == nil || p.list == nil || !s.belongs(p) {
			continue
		}
		if target, ok := parseVersion(info.GetTargetVersion()); ok && info.GetEnabled() {
			return storage.digest(target.Minor), true
		}
		digest, known = noDowngrade, true
	}
	return digest, known
}

func storageMinor(status *pb.StatusResponse) int {
	running, _ := parseVersion(status.GetVersion())
	stored, _ := parseVersion(status.GetStorageVersion())
	// Storage versions came with 3.6, and a new database claims 3.5 until its own is written.
	switch {
	case running.Minor == oldestMinor:
		return oldestMinor
	case stored.Minor < running.Minor-1:
		return 0
	default:
		return stored.Minor
	}
}
