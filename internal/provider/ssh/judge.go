package ssh

import (
	"encoding/hex"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/drover/drover/api"
)

const (
	// A skew above maxSkew is refused, well before it would make new certificates invalid.
	maxSkew  = time.Minute
	fairSkew = 2 * time.Second

	// Below these many free bytes a disk is refused, or warned of.
	leastFolderRoom = 256 << 20
	leastVolumeRoom = 16 << 20
	fairRoom        = 2 << 30
)

func failed(format string, args ...any) *api.Error {
	return api.Errorf(api.CodeFailed, format, args...)
}

func (v *survey) judgeTools() {
	if v.answer.Has("lacks") {
		v.refuse(failed("%s lacks %s", v.site, strings.Join(v.answer.All("lacks"), ", ")).WithRemedy("Install coreutils."))
	}
}

func (v *survey) judgeInit() {
	if !v.answer.Has("systemd") && !v.demand.Machine.Created {
		v.warn(failed("%s does not run systemd, so its members will not start by themselves after a reboot", v.site).WithRemedy("Run drover apply after each."))
	}
}

func (v *survey) judgeAddress() {
	address, refusal := v.clusterAddress(v.answer)
	if refusal != nil {
		v.refuse(refusal)
		return
	}
	v.report.Address = address.String()
	switch machine := v.demand.Machine; {
	case machine.Created && machine.Location.Address != v.report.Address:
		v.warn(failed("%s keeps the address %s, though %s now has %s", machine.Node.Name, machine.Location.Address, v.site, address).
			WithRemedy("Replace the node to move it."))
	case !machine.Created && address.IsLoopback():
		v.warn(failed("%s would serve at %s, which no other host can reach", v.site, address).WithRemedy("Set its clusterAddress."))
	}
}

func (v *survey) judgeClock() {
	seconds, err := strconv.ParseInt(v.answer.Last("clock"), 10, 64)
	if err != nil {
		v.warn(failed("%s does not tell the time", v.site).WithRemedy("Install coreutils."))
		return
	}
	// Only what the delay and the rounding cannot explain is counted.
	read := time.Unix(seconds, 0)
	skew, way := read.Sub(v.answered), "ahead of"
	if behind := v.asked.Sub(read.Add(time.Second)); behind > skew {
		skew, way = behind, "behind"
	}
	problem := failed("the clock of %s is %s %s this computer's", v.site, skew.Round(time.Second), way).WithRemedy("Run NTP on both.")
	if skew > maxSkew {
		v.refuse(problem)
	} else if skew > fairSkew {
		v.warn(problem)
	}
}

func (v *survey) judgeMemory() {
	amount := func(name string) (int64, bool) {
		text, _ := v.answer.About("memory", name)
		kibibytes, err := strconv.ParseInt(text, 10, 64)
		return kibibytes << 10, err == nil
	}
	need := v.demand.Memory
	if total, known := amount("MemTotal:"); known && total < need {
		v.refuse(failed("%s has %s of memory, and its members need %s", v.site, size(total), size(need)).
			WithRemedy("Choose a larger host, or give the members less."))
	} else if free, known := amount("MemAvailable:"); known && free < need && !v.answer.Has("state") {
		v.warn(failed("%s has %s of memory free, and its members need %s", v.site, size(free), size(need)).WithRemedy("Stop what else runs there."))
	}
}

func (v *survey) judgeFolder() {
	folder := v.place()
	if exposed, is := v.answer.About("exposed", folder); is {
		v.refuseIfNew(failed("root would run programs from %s, and on %s other users can change %s", folder, v.site, exposed).
			WithRemedy("Give that folder to root alone (chown root, chmod go-w), or give the provider another."))
	}
	if v.judgePlace(folder, leastFolderRoom) || !v.answer.Has("unusable") {
		return
	}
	var point, options string
	if mounts := v.answer["mount"]; len(mounts) > 0 {
		point, options = mounts[len(mounts)-1][0], ","+strings.Join(mounts[len(mounts)-1][1:], "")+","
	}
	verb, option := "write to", "ro"
	cause, _ := v.answer.About("unusable", "write")
	if words, denied := v.answer.About("unusable", "execute"); denied {
		verb, option, cause = "run programs from", "noexec", words
	}
	remedy := "Give the provider another folder."
	if strings.Contains(options, ","+option+",") {
		cause = point + " is mounted " + option
		remedy = "Give the provider a folder on another disk, or mount " + point + " without " + option + "."
	}
	v.refuseIfNew(failed("%s cannot %s %s: %s", v.site, verb, folder, cause).WithRemedy("%s", remedy))
}

func (v *survey) judgeVolume(name string, volume api.Volume) {
	if volume.Path == "" {
		return
	}
	place := path.Clean(volume.Path)
	if _, exists := v.answer.About("exists", place); exists {
		v.judgePlace(place, leastVolumeRoom)
	} else if v.judgeMount(place) && v.root {
		v.refuseIfNew(failed("volume %s needs the folder %q, which %s does not have", name, volume.Path, v.site).
			WithRemedy("Mount its disk or make the folder, or correct the volume's path."))
	}
}

// judgeMount refuses an empty mount point, where the disk would later hide what was written.
func (v *survey) judgeMount(place string) (mounted bool) {
	point, missing := v.answer.About("unmounted", place)
	if missing {
		v.refuseIfNew(failed("%s belongs on the disk at %s, which %s has not mounted", place, point, v.site).
			WithRemedy("Mount it, or take it out of /etc/fstab."))
	}
	return !missing
}

// judgePlace reports whether the disk is missing or too full.
func (v *survey) judgePlace(place string, least int64) (unusable bool) {
	if !v.judgeMount(place) {
		return true
	}
	if closed, is := v.answer.About("closed", place); is && !v.demand.Machine.Created {
		v.refuse(failed("members do not run as root, and on %s they could not enter %s", v.site, closed).WithRemedy("Let others enter that folder (chmod o+x)."))
	}
	var blocks, blockSize int64
	text, _ := v.answer.About("room", place)
	if _, err := fmt.Sscan(text, &blocks, &blockSize); err != nil {
		return false
	}
	free := blocks * blockSize
	problem := failed("%s has only %s free for %s", v.site, size(free), place)
	if free < least {
		v.refuseIfNew(problem.WithRemedy("Free at least %s there, or use another disk.", size(least)))
	} else if free < fairRoom {
		v.warn(problem.WithRemedy("Make sure that the data will fit."))
	}
	return free < least
}

func (v *survey) judgePorts() {
	if !v.root && v.found.state != unclaimed {
		return // Only root can tell the machine's own sockets from others.
	}
	var seen []uint16
	for _, text := range v.answer.All("listener") {
		listener, ok := parseListener(text)
		address := listener.Addr().String()
		inTheWay := listener.Addr().IsUnspecified() || address == v.report.Address || address == "127.0.0.1"
		if ok && inTheWay && !slices.Contains(seen, listener.Port()) {
			seen = append(seen, listener.Port())
			v.refuse(failed("port %d is in use on %s: something listens at %s", listener.Port(), v.site, listener).
				WithRemedy("Stop that program (ss -ltnp names it), or give the cluster another port."))
		}
	}
}

// parseListener reads an address as a little-endian kernel writes it in /proc/net/tcp.
func parseListener(text string) (netip.AddrPort, bool) {
	digits, portDigits, _ := strings.Cut(text, ":")
	raw, _ := hex.DecodeString(digits)
	for word := range slices.Chunk(raw, 4) {
		slices.Reverse(word)
	}
	address, ok := netip.AddrFromSlice(raw)
	port, err := strconv.ParseUint(portDigits, 16, 16)
	return netip.AddrPortFrom(address.Unmap(), uint16(port)), ok && err == nil
}

func size(bytes int64) string {
	if bytes >= 1<<30 {
		return fmt.Sprintf("%.1f GiB", float64(bytes)/(1<<30))
	}
	return fmt.Sprintf("%d MiB", bytes>>20)
}
