package privilege

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/drover/drover/api"
)

// A Refusal is of one field of a spec.
type Refusal struct {
	Path  string
	Cause error
}

// A use is something privileged that a spec names. Uses with equal keys give the same power.
type use struct {
	path, key string
	refusal   error
}

// refusals returns those of the wanted spec's uses that none of the held specs has.
func refusals(uses func(api.Spec) []use, wanted api.Spec, held []api.Spec) (refused []Refusal) {
	had := map[string]bool{}
	for _, spec := range held {
		for _, one := range uses(spec) {
			had[one.key] = true
		}
	}
	for _, one := range uses(wanted) {
		if one.refusal != nil && !had[one.key] {
			refused = append(refused, Refusal{one.path, one.refusal})
		}
	}
	slices.SortFunc(refused, func(a, b Refusal) int { return cmp.Compare(a.Path, b.Path) })
	return slices.CompactFunc(refused, func(a, b Refusal) bool { return a.Path == b.Path && a.Cause.Error() == b.Cause.Error() })
}

// Reach checks the paths and addresses that a spec would have the server read, write or call.
// What the cluster holds already passes, so that it can be looked after by those who could not have made it.
func (s Set) Reach(wanted api.Spec, held []api.Spec) []Refusal {
	return refusals(s.reachOf, wanted, held)
}

func (s Set) reachOf(spec api.Spec) (uses []use) {
	source := func(path, purpose string, from *api.Source, checkURL func(string) error) {
		if from != nil && from.Path != "" {
			uses = append(uses, use{path, purpose + " path " + from.Path, s.Path(from.Path)})
		}
		if from != nil && from.URL != "" {
			uses = append(uses, use{path, purpose + " url " + from.URL + " " + strings.ToLower(from.SHA256), checkURL(from.URL)})
		}
	}
	source("source", "software", spec.Source, s.Source)
	if spec.Kubernetes != nil && spec.Kubernetes.Images != nil {
		for name, archive := range spec.Kubernetes.Images.Archives {
			source("kubernetes.images.archives."+name, "image", archive, s.Source)
		}
	}
	if backups := spec.Backups; backups != nil && backups.Folder != "" {
		uses = append(uses, use{"backups.folder", "folder " + backups.Folder, s.Path(backups.Folder)})
	}
	if backups := spec.Backups; backups != nil && backups.S3 != nil {
		s3 := backups.S3
		place := s3.Endpoint + " " + s3.Bucket + " " + s3.Prefix
		uses = append(uses, use{"backups.s3.endpoint", "s3 " + place, s.URL(s3.Endpoint)})
		if s3.AccessKey == nil || s3.SecretKey == nil {
			uses = append(uses, use{"backups.s3", "cloud " + place, s.Cloud()})
		}
	}
	return append(uses, s.dnsUses(spec)...)
}

// Widening checks the change of a cluster on machines that the caller could not have chosen, for
// the reason given. It refuses what could run a program or reach a file there.
func Widening(reason error, wanted api.Spec, held []api.Spec) []Refusal {
	cause := api.AsError(reason)
	refusal := api.Errorf(api.CodeForbidden, "this could reach beyond the cluster on its machines, and %s", cause.Message).WithRemedy("%s", cause.Remedy)
	return refusals(func(spec api.Spec) []use {
		uses := powersOf(spec)
		for i := range uses {
			uses[i].refusal = refusal
		}
		return uses
	}, wanted, held)
}

func powersOf(spec api.Spec) (uses []use) {
	add := func(path, key string) { uses = append(uses, use{path: path, key: key}) }
	config := func(path string, settings map[string]string) {
		for name, value := range settings {
			if !isPlain(name) || !isPlain(value) {
				add(path+"config."+name, "config "+name+"="+value)
			}
		}
	}
	each := func(path, kind string, values []string) {
		for i, value := range values {
			add(path+"."+strconv.Itoa(i), kind+" "+value)
		}
	}
	config("", spec.Config)
	each("sshKeys", "login", spec.SSHKeys)
	if spec.Package != nil {
		add("package", "package "+spec.Package.Digest)
	}
	for name, link := range spec.Links {
		// What a producer says of itself reaches the package's files and scripts.
		if spec.Package != nil {
			add("links."+name, "link "+name+"="+link.Cluster+" "+link.User)
		}
	}
	for name, secret := range spec.SecretConfig {
		if secret != nil {
			add("secrets."+name, "secret "+name+"="+secret.Ref)
		}
	}
	for name, pool := range spec.Pools {
		path := "pools." + name + "."
		config(path, pool.Config)
		each(path+"sshKeys", "login "+pool.Provider, pool.SSHKeys)
		each(path+"jvmOptions", "jvm", pool.JVMOptions)
		for _, image := range imagesOf(pool) {
			add(path+"machine.image", "image "+pool.Provider+" "+image)
		}
		for node, tuning := range pool.Nodes {
			config(path+"nodes."+node+".", tuning.Config)
		}
		for variable, value := range pool.Env {
			add(path+"env."+variable, "env "+variable+"="+value)
		}
		for label, volume := range pool.Volumes {
			if volume.Path != "" {
				add(path+"volumes."+label+".path", "volume "+pool.Provider+" "+volume.Path)
			}
		}
	}
	return uses
}

func imagesOf(pool api.Pool) (images []string) {
	for _, zone := range append([]string{""}, pool.Zones...) {
		if pool.Machine != nil && pool.Machine.ImageIn(zone) != "" {
			images = append(images, pool.Machine.ImageIn(zone))
		}
	}
	return images
}

// isPlain holds for numbers, words and lists, and for nothing that could name a file outside the
// member's folder, expand to one, or end a line or a shell's word.
func isPlain(value string) bool {
	return !strings.Contains(value, "..") && !strings.ContainsFunc(value, func(char rune) bool {
		return !unicode.IsLetter(char) && !unicode.IsDigit(char) && !strings.ContainsRune(" .,:=+%@_-", char)
	})
}
