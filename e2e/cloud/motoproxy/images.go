package motoproxy

import "time"

// The images that tests can tell apart. Their names are as the publishers form them.
const (
	Debian12    = "ami-0deb12amd64"
	Debian12Arm = "ami-0deb12arm64"
	Ubuntu2404  = "ami-0ubu24amd64"
	// Golden is the account's own, and is named golden.
	Golden = "ami-0golden"
)

func (p *Proxy) publishImages() {
	const debian, canonical, stranger = "136693071363", "099720109477", "111122223333"
	for _, image := range []struct{ id, owner, name, architecture, year string }{
		{"ami-0deb12old", debian, "debian-12-amd64-20240101-1", "x86_64", "2024"},
		{Debian12, debian, "debian-12-amd64-20250101-2", "x86_64", "2025"},
		{"ami-0deb12older", debian, "debian-12-amd64-20230101-1", "x86_64", "2023"},
		{"ami-0backports", debian, "debian-12-backports-amd64-20260101-3", "x86_64", "2026"},
		{"ami-0impostor", stranger, "debian-12-amd64-20260101-3", "x86_64", "2026"},
		{Debian12Arm, debian, "debian-12-arm64-20250101-2", "arm64", "2025"},
		{"ami-0deb13amd64", debian, "debian-13-amd64-20260101-1", "x86_64", "2026"},
		{"ami-0deb13arm64", debian, "debian-13-arm64-20260101-1", "arm64", "2026"},
		{Ubuntu2404, canonical, "ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-amd64-server-20250101", "x86_64", "2025"},
		{Golden, "self", "golden", "x86_64", "2025"},
	} {
		root := branch("item", leaf("deviceName", "/dev/xvda"), branch("ebs", leaf("volumeSize", "8")))
		p.records[images] = append(p.records[images], &record{id: image.id, versions: []version{{time.Time{}, branch("item",
			leaf("imageId", image.id), leaf("imageOwnerId", image.owner), leaf("name", image.name), leaf("architecture", image.architecture),
			leaf("creationDate", image.year+"-01-01T00:00:00.000Z"), leaf("imageState", "available"),
			leaf("rootDeviceType", "ebs"), leaf("rootDeviceName", "/dev/xvda"), branch("blockDeviceMapping", root),
		)}}})
	}
}
