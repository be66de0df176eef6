package hetzner

import (
	"cmp"
	"strings"
)

// fits reports whether a server can change its type in place, which takes the same architecture
// and a boot disk that is no smaller. Planning does no I/O, so this goes by the names. A type that
// is not known here is tried, and Reshape checks the catalogue before it powers anything off.
func fits(from, to string) bool {
	from, to = cmp.Or(from, defaultType), cmp.Or(to, defaultType)
	if strings.HasPrefix(from, "cax") != strings.HasPrefix(to, "cax") {
		return false
	}
	return bootDisk(to) == 0 || bootDisk(to) >= bootDisk(from)
}

// bootDisk returns the size in GB that comes with a type, or zero.
func bootDisk(kind string) int {
	return map[string]int{
		"cx22": 40, "cx32": 80, "cx42": 160, "cx52": 320,
		"cx23": 40, "cx33": 80, "cx43": 160, "cx53": 320,
		"cax11": 40, "cax21": 80, "cax31": 160, "cax41": 320,
		"cpx11": 40, "cpx21": 80, "cpx31": 160, "cpx41": 240, "cpx51": 360,
		"cpx12": 40, "cpx22": 80, "cpx32": 160, "cpx42": 320, "cpx52": 480, "cpx62": 640,
		"ccx13": 80, "ccx23": 160, "ccx33": 240, "ccx43": 360, "ccx53": 600, "ccx63": 960,
	}[kind]
}
