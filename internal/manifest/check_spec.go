package manifest

import (
	"net/netip"
	"net/url"
	"path/filepath"
	"strconv"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// spec checks the fields of a cluster that mean the same for every kind, but for its pools.
func (c *checker) spec(path string, spec api.Spec) {
	if _, err := model.ParseVersion(clip(spec.Version)); err != nil {
		c.failf(path+".version", "%v", err)
	}
	if spec.Source != nil {
		c.source(path+".source", *spec.Source)
	}
	c.loginKeys(path+".sshKeys", spec.SSHKeys)
	for name := range inOrder(spec.Balancers) {
		c.label(join(path+".balancers", name), name, maxLabel)
	}
	c.named(path+".labels", spec.Labels)
	c.named(path+".config", spec.Config)
	if spec.Update.OnFailure != "" {
		c.oneOf(path+".update.onFailure", "value", string(spec.Update.OnFailure), failureModes())
	}
	if spec.Update.Timeout != "" && spec.Update.Timeout.Or(1) == 0 {
		c.failf(path+".update.timeout", "would fail every change at once; give more time, or leave it out")
	}
	if spec.Repair != nil {
		if spec.Repair.Mode != "" {
			c.oneOf(path+".repair.mode", "mode", spec.Repair.Mode, repairModes())
		}
	}
	if spec.TLS != nil {
		c.tls(path+".tls", *spec.TLS)
	}
	if spec.Metrics != nil && (spec.Metrics.Port < 1 || spec.Metrics.Port > maxPort) {
		c.failf(path+".metrics.port", "%d is not a port; use 1 to %d", spec.Metrics.Port, maxPort)
	}
	if spec.Maintenance != nil {
		c.maintenance(path+".maintenance", *spec.Maintenance)
	}
}

// kubernetesFields refuses them in any other kind, and checks their sources as all are checked.
func (c *checker) kubernetesFields(path string, spec api.Spec) {
	const kind = "kubernetes"
	only := func(path string, given bool) {
		if given && spec.Kind != kind {
			c.failf(path, "is for clusters of the kind %s, and this one is %s; remove it", kind, spec.Kind)
		}
	}
	only(path+".kubernetes", spec.Kubernetes != nil)
	for name, pool := range inOrder(spec.Pools) {
		path := join(path+".pools", name)
		only(path+".labels", len(pool.Labels) > 0)
		only(path+".annotations", len(pool.Annotations) > 0)
		only(path+".taints", len(pool.Taints) > 0)
	}
	if spec.Kubernetes == nil || spec.Kubernetes.Images == nil {
		return
	}
	for name, archive := range inOrder(spec.Kubernetes.Images.Archives) {
		if archive != nil {
			c.archive(join(path+".kubernetes.images.archives", name), *archive)
		}
	}
}

func (c *checker) named(path string, values map[string]string) {
	if _, ok := values[""]; ok {
		c.rejectf(path, "has an entry with an empty name; name it or remove it")
	}
}

func (c *checker) source(path string, source api.Source) {
	switch {
	case c.faulted.touches(path):
	case source.Kind == api.SourceRelease || source.Kind == api.SourceRegistry:
	case source.URL != "" && source.Path != "":
		c.failf(path, "has both url and path; keep one")
	case source.URL != "":
		c.download(path, source)
	case source.Path == "":
		c.failf(path, "%s", sourceForms)
	case source.SHA256 != "":
		c.failf(path+".sha256", "goes with url, not with path; remove it")
	case !filepath.IsAbs(source.Path):
		c.failf(path+".path", "%q is not an absolute path", clip(source.Path))
	}
}

// archive lets a path have a checksum too, since the file is taken as it is.
func (c *checker) archive(path string, source api.Source) {
	if source.Path != "" && len(source.SHA256) == sha256Digits && hexForm.MatchString(source.SHA256) {
		source.SHA256 = ""
	}
	c.source(path, source)
}

// download never quotes the URL, which may hold a password.
func (c *checker) download(path string, source api.Source) {
	address, err := url.Parse(source.URL)
	if err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Hostname() == "" {
		c.failf(path+".url", "is not an http:// or https:// address; for a file on this computer write {path: PATH}")
	} else if address.User != nil {
		c.failf(path+".url", "holds credentials, which plans and history would show; download the file and write {path: PATH}")
	}
	if source.SHA256 == "" {
		c.failf(path+".sha256", "is required with url, so that the download can be verified; sha256sum prints it")
	} else if len(source.SHA256) != sha256Digits || !hexForm.MatchString(source.SHA256) {
		c.failf(path+".sha256", "%q is not a SHA-256 sum, which has %d hexadecimal digits", clip(source.SHA256), sha256Digits)
	}
}

func (c *checker) tls(path string, tls api.TLS) {
	if tls.CA != nil && tls.CA.Cert == nil {
		c.failf(path+".ca.cert", "is required; write {file: PATH} or {env: NAME}")
	}
	if tls.CA != nil && tls.CA.Key == nil {
		c.failf(path+".ca.key", "is required; write {file: PATH} or {env: NAME}")
	}
	for i, name := range tls.Names {
		if address, err := netip.ParseAddr(name); (err != nil || address.Zone() != "") && !isHostName(name) {
			c.failf(path+".names."+strconv.Itoa(i),
				"%q is neither a DNS name nor an IP address; write it with no scheme and no port", clip(name))
		}
	}
}

func (c *checker) maintenance(path string, maintenance api.Maintenance) {
	const week = 7 * 24 * time.Hour
	if maintenance.Zone != "" && !c.isTimeZone(maintenance.Zone) {
		c.failf(path+".zone", "%q is not an IANA time zone%s", clip(maintenance.Zone), c.zoneHint(maintenance.Zone))
	}
	for i, window := range maintenance.Windows {
		path := path + ".windows." + strconv.Itoa(i)
		for j, day := range window.Days {
			c.oneOf(path+".days."+strconv.Itoa(j), "day", day, weekdays())
		}
		c.distinct(path+".days", window.Days)
		if !clockForm.MatchString(window.Start) {
			c.failf(path+".start", "%q is not a time of day; write HH:MM, from 00:00 to 23:59", clip(window.Start))
		}
		if span := window.Duration.Or(0); span == 0 || span > week {
			c.failf(path+".duration", "must be more than zero and at most 7d")
		}
	}
}

func (c *checker) distinct(path string, values []string) {
	seen := map[string]bool{}
	for i, value := range values {
		if seen[value] {
			c.failf(path+"."+strconv.Itoa(i), "%q is listed twice; remove one", clip(value))
		}
		seen[value] = true
	}
}
