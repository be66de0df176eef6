package agent

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
)

// leftovers returns all that the machine's members have started, such as containers and their
// shims. The youngest come first, so a wipe that is cut short can still trace the rest.
func (m machine) leftovers() []process {
	doomed := map[int]bool{}
	for _, found := range m.processes() {
		doomed[found.PID] = true
	}
	places := []string{m.dir}
	kept, _ := m.ledger().read()
	for _, owned := range kept.Owns {
		places = append(places, owned.Path, owned.Real)
	}
	var users []int
	if m.hostMode {
		users = hostUsers().madeFor(m.id)
	}
	all := selectProcesses(func(int) bool { return true })
	slices.SortFunc(all, func(a, b processInfo) int { return cmp.Or(cmp.Compare(a.Ticks, b.Ticks), cmp.Compare(a.PID, b.PID)) })
	var found []process
	for _, info := range all {
		if doomed[info.PID] || doomed[info.parent] || doomed[info.group] || runsAs(info.PID, users) || containedIn(info.PID, places) {
			doomed[info.PID] = true
			found = append(found, info.process)
		}
	}
	slices.Reverse(found)
	return found
}

// runsAs reports whether the process's real user is one of these. In a container the same number
// is somebody else.
func runsAs(pid int, users []int) bool {
	return len(users) > 0 && slices.Contains(users, userOf(pid)) && !hasOwnRoot(pid)
}

// userOf returns the process's real user, or -1 if it has gone.
func userOf(pid int) int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "\nUid:")
	user := -1
	_, _ = fmt.Sscan(rest, &user)
	return user
}

func hasOwnRoot(pid int) bool {
	theirs, err := os.Stat(fmt.Sprintf("/proc/%d/root", pid))
	ours, _ := os.Stat("/")
	return err == nil && !os.SameFile(theirs, ours)
}

// containedIn reports whether the process has a root of its own that is an overlay kept in one
// of the places. That finds a container whose shim has died.
func containedIn(pid int, places []string) bool {
	if !hasOwnRoot(pid) {
		return false
	}
	table, _ := os.ReadFile(fmt.Sprintf("/proc/%d/mounts", pid))
	for line := range strings.Lines(string(table)) {
		fields := strings.Split(line, " ")
		if len(fields) < 4 || fields[1] != "/" {
			continue
		}
		for option := range strings.SplitSeq(fields[3], ",") {
			if upper, found := strings.CutPrefix(option, "upperdir="); found {
				return slices.ContainsFunc(places, func(place string) bool { return within(unescapeMount(upper), place) })
			}
		}
	}
	return false
}
