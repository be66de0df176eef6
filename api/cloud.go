package api

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// A Machine says what a pool's machines are like.
type Machine struct {
	Type   string            `json:"type,omitempty" doc:"The cloud's machine type, such as cx23 or t3.medium. Changing it resizes the machines."`
	Image  string            `json:"image,omitempty" doc:"The image that they boot, which must run cloud-init and sshd. Changing it replaces the nodes."`
	Images map[string]string `json:"images,omitempty" doc:"Overrides image, by zone."`
	Disk   Size              `json:"disk,omitempty" doc:"The size of the boot disk, where the cloud lets one choose. Changing it replaces the nodes."`
}

// ImageIn returns the image for a zone.
func (m Machine) ImageIn(zone string) string { return cmp.Or(m.Images[zone], m.Image) }

// A Firewall lists address ranges, such as 192.0.2.0/24.
type Firewall struct {
	SSH      []string `json:"ssh,omitempty" doc:"Who may reach SSH. Drover must be among them. By default anyone may, and only keys log in."`
	Clients  []string `json:"clients,omitempty" doc:"Who may reach the listeners and balancers."`
	Scrapers []string `json:"scrapers,omitempty" doc:"Who may reach the metrics port. By default no one may."`
}

// A Size is an amount of storage as people write it: 50Gi, 500G or 1Ti.
type Size string

// GiB returns the size in whole gibibytes, rounded up, or why the text is none.
func (s Size) GiB() (int, error) {
	const gibibyte, most = 1 << 30, 1 << 20
	units := map[string]float64{"M": 1e6, "G": 1e9, "T": 1e12, "Mi": 1 << 20, "Gi": 1 << 30, "Ti": 1 << 40}
	text := strings.TrimSuffix(string(s), "B")
	digits := strings.TrimRight(text, "MGTi")
	count, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	whole := math.Ceil(count * units[text[len(digits):]] / gibibyte)
	if inRange := whole >= 1 && whole <= most; err != nil || !inRange {
		return 0, fmt.Errorf("%q is not a size; write a number with a unit, such as 50Gi or 2Ti", string(s))
	}
	return int(whole), nil
}

// SizeOf writes a number of gibibytes.
func SizeOf(gib int) Size { return Size(strconv.Itoa(gib) + "Gi") }
