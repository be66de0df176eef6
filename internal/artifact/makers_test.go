package artifact_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"crypto/sha512"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/artifact"
	"github.com/drover/drover/internal/driver/etcd"
	"github.com/drover/drover/internal/driver/kafka"
	"github.com/drover/drover/internal/driver/kubernetes/software"
	"github.com/drover/drover/internal/model"
)

// A layout is how makers publish, written apart from the recipes. {v} is the version and {a} the architecture.
type layout struct {
	download, sums string
	list           func(name string, content []byte) string
	// files are those of an archive, of which the first is kept as kept. Without any the download is the program.
	files []string
	kept  string
	// args make the program print says.
	args, says string
}

func sha256sum(name string, content []byte) string {
	return fmt.Sprintf("%x  %s\n", sha256.Sum256(content), name)
}

func bareSum(_ string, content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }

func signedSum(name string, content []byte) string {
	return "-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n" + sha256sum("runc.tar.xz", nil) + sha256sum(name, content) +
		"-----BEGIN PGP SIGNATURE-----\n\niQJEBAEBCAAu\n-----END PGP SIGNATURE-----\n"
}

func gpgSum(name string, content []byte) string {
	sum := sha512.Sum512(content)
	text := name + ":"
	for group := range slices.Chunk(sum[:], 4) {
		text += fmt.Sprintf(" %X\n     ", group)
	}
	return text
}

func layouts() map[string]layout {
	const (
		java       = "jdk-{v}+7/OpenJDK21U-jre_{a}_linux_hotspot_{v}_7.tar.gz"
		coreDNS    = "v{v}/coredns_{v}_linux_{a}.tgz"
		containerd = "v{v}/containerd-static-{v}-linux-{a}.tar.gz"
		cni        = "v{v}/cni-plugins-linux-{a}-v{v}.tgz"
		etcdTop    = "etcd-v{v}-linux-{a}"
	)
	all := map[string]layout{
		"etcd":    {"v{v}/" + etcdTop + ".tar.gz", "v{v}/SHA256SUMS", sha256sum, []string{etcdTop + "/etcd"}, "etcd", "--version", "etcd Version: {v}"},
		"etcdutl": {"v{v}/" + etcdTop + ".tar.gz", "v{v}/SHA256SUMS", sha256sum, []string{etcdTop + "/etcdutl"}, "etcdutl", "version", "etcdutl version: {v}"},
		"kafka": {"{v}/kafka_2.13-{v}.tgz", "{v}/kafka_2.13-{v}.tgz.sha512", gpgSum,
			[]string{"kafka_2.13-{v}/libs/kafka_2.13-{v}.jar"}, "libs/kafka_2.13-{v}.jar", "", ""},
		"java": {java, java + ".sha256.txt", sha256sum,
			[]string{"jdk-{v}+7-jre/bin/java", "jdk-{v}+7-jre/conf/net.properties", "jdk-{v}+7-jre/lib/modules"}, "bin/java", "--version", "openjdk {v} 2026-01-20 LTS"},
		"coredns": {coreDNS, coreDNS + ".sha256", sha256sum, []string{"coredns"}, "coredns", "-version", "CoreDNS-{v}"},
		"containerd": {containerd, containerd + ".sha256sum", sha256sum, []string{"bin/containerd", "bin/containerd-shim-runc-v2", "bin/ctr", "bin/containerd-stress"},
			"bin/containerd", "--version", "containerd github.com/containerd/containerd/v2 v{v} 75cb2b7"},
		"runc": {"v{v}/runc.{a}", "v{v}/runc.sha256sum", signedSum, nil, "runc", "--version", "runc version {v}"},
		"cni-plugins": {cni, cni + ".sha256", sha256sum, []string{"./bridge", "./host-local", "./loopback", "./portmap", "./dhcp"},
			"bridge", "", "CNI bridge plugin v{v}"},
		"kubectl": {"v{v}/bin/linux/{a}/kubectl", "v{v}/bin/linux/{a}/kubectl.sha256", bareSum, nil, "kubectl", "version --client", "Client Version: v{v}"},
	}
	for _, name := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kube-proxy"} {
		all[name] = layout{"v{v}/bin/linux/{a}/" + name, "v{v}/bin/linux/{a}/" + name + ".sha256", bareSum, nil, name, "--version", "Kubernetes v{v}"}
	}
	return all
}

func packed(t *testing.T, content []byte, names ...string) []byte {
	var data bytes.Buffer
	zipper := gzip.NewWriter(&data)
	archive := tar.NewWriter(zipper)
	var err error
	for _, name := range names {
		err = errors.Join(err, archive.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))}))
		_, failed := archive.Write(content)
		err = errors.Join(err, failed)
	}
	if err := errors.Join(err, archive.Close(), zipper.Close()); err != nil {
		t.Fatal(err)
	}
	return data.Bytes()
}

// fetchFrom publishes a program for an architecture, and returns what a fetch for another or the same keeps of it.
func (l layout) fetchFrom(t *testing.T, pkg artifact.Package, program []byte, published, wanted string, spoil bool) ([]byte, error) {
	version := pkg.Known[0]
	if pkg.Name == "java" {
		published = map[string]string{"amd64": "x64", "arm64": "aarch64"}[published]
	}
	fill := strings.NewReplacer("{v}", version, "{a}", published).Replace
	download := program
	if len(l.files) > 0 {
		download = packed(t, program, strings.Fields(fill(strings.Join(l.files, " ")))...)
	}
	sums := l.list(path.Base(fill(l.download)), download)
	if spoil {
		download = append(slices.Clone(download), 0)
	}
	mirror := httptest.NewServer(http.FileServerFS(fstest.MapFS{fill(l.download): {Data: download}, fill(l.sums): {Data: []byte(sums)}}))
	defer mirror.Close()

	// Without the makers' addresses, a fault in reading the variable cannot reach them.
	recipe := *pkg.Release
	recipe.Base, recipe.Attic, pkg.Release = "", "", &recipe
	cache := artifact.New(t.TempDir(), "release", artifact.Options{Environ: []string{recipe.MirrorVariable + "=" + mirror.URL}})
	entry, err := cache.Fetch(t.Context(), pkg, model.ArtifactRef{Package: pkg.Name, Version: version}, "linux/"+wanted, "", nil)
	if err != nil {
		return nil, err
	}
	return os.ReadFile(filepath.Join(entry.Dir, fill(l.kept)))
}

func TestEveryReleaseComesFromItsMakersLayout(t *testing.T) {
	own, other, machine := runtime.GOARCH, "arm64", "\xb7"
	if own == other {
		other, machine = "amd64", "\x3e"
	}
	foreign := []byte("\x7fELF\x02\x01" + strings.Repeat("\x00", 12) + machine + "\x00")
	for _, pkg := range slices.Concat(etcd.New().Packages(), kafka.New().Packages(), software.Packages()) {
		if pkg.Release == nil {
			continue
		}
		t.Run(pkg.Name, func(t *testing.T) {
			l, known := layouts()[pkg.Name]
			if !known {
				t.Fatal("there is no layout for it")
			}
			native := fmt.Appendf(nil, "#!/bin/sh\n[ \"$*\" = '%s' ] && echo '%s'\n", l.args, strings.ReplaceAll(l.says, "{v}", pkg.Known[0]))
			for arch, program := range map[string][]byte{own: native, other: foreign} {
				if kept, err := l.fetchFrom(t, pkg, program, arch, arch, false); !bytes.Equal(kept, program) {
					t.Errorf("%s: kept %q (%v)", arch, kept, err)
				}
			}
			refused := func(says string, program []byte, published, wanted string, spoil bool) {
				t.Helper()
				if _, err := l.fetchFrom(t, pkg, program, published, wanted, spoil); !api.HasCode(err, api.CodeInvalid) || !strings.Contains(err.Error(), says) {
					t.Errorf("got %v, want %q", err, says)
				}
			}
			refused("wrong checksum", native, own, own, true)
			if pkg.Program != "" {
				refused("no build for linux/s390x", native, "amd64", "s390x", false)
				refused("is built for linux/"+other, foreign, own, own, false)
			}
		})
	}
}

func TestKubernetesComesFromTheUsersArchiveOrFolder(t *testing.T) {
	program, dir := []byte("#!/bin/sh\necho Kubernetes v1.34.3\necho Client Version: v1.34.3\n"), t.TempDir()
	names := []software.Name{software.APIServer, software.ControllerManager, software.Scheduler, software.Kubelet, software.KubeProxy, software.Kubectl}
	var files []string
	var err error
	for _, name := range names {
		files = append(files, "kubernetes/server/bin/"+string(name))
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, string(name)), program, 0o755))
	}
	archive := filepath.Join(t.TempDir(), "kubernetes-server-linux-amd64.tar.gz")
	if err := errors.Join(err, os.WriteFile(archive, packed(t, program, files...), 0o644)); err != nil {
		t.Fatal(err)
	}
	for _, place := range []string{dir, archive} {
		cache := artifact.New(t.TempDir(), "", artifact.Options{})
		for i, name := range names {
			ref := name.Ref("1.34.3", &api.Source{Kind: api.SourcePath, Path: place})
			entry, err := cache.Fetch(t.Context(), software.Packages()[i], ref, "linux/"+runtime.GOARCH, "", nil)
			if kept, _ := os.ReadFile(filepath.Join(entry.Dir, string(name))); !bytes.Equal(kept, program) {
				t.Errorf("%s from %s is %q (%v)", name, place, kept, err)
			}
		}
	}
}
