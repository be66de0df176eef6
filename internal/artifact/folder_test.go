package artifact

import (
	"crypto/sha512"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/drover/drover/api"
)

// jars is a package laid out as Kafka is.
func jars() Package {
	return Package{
		Name: "jars", Folder: &Folder{Mark: "libs/app_2-{version}.jar", Keep: []string{"libs"}}, Known: []string{"4.2.2"},
		Release: &Release{MirrorVariable: "JARS_MIRROR", Archive: "{version}/app-{version}.tgz", Sums: "{version}/app-{version}.tgz.sha512"},
	}
}

// publishJars makes a release as Apache does, with the checksum as gpg prints it.
func (s *site) publishJars(t *testing.T, version string) []byte {
	archive := tarGz(t, packed{name: "app/libs/app_2-" + version + ".jar", content: "app"},
		packed{name: "app/libs/log.jar", content: "log"}, packed{name: "app/docs/index.html"})
	name := "app-" + version + ".tgz"
	sums := name + ":"
	for i, digit := range fmt.Sprintf("%X", sha512.Sum512(archive)) {
		if i > 0 && i%40 == 0 {
			sums += "\n            "
		}
		if i%8 == 0 {
			sums += " "
		}
		sums += string(digit)
	}
	s.put("/"+version+"/"+name, archive)
	s.put("/"+version+"/"+name+".sha512", []byte(sums+"\n"))
	return archive
}

func wantFiles(t *testing.T, entry Entry, want string) {
	t.Helper()
	var names []string
	must(t, eachFile(entry.Dir, func(name string, _ fs.FileInfo) error {
		names = append(names, name)
		return nil
	}))
	if got := strings.Join(names, " "); got != want {
		t.Errorf("the artifact holds %s, want %s", got, want)
	}
}

func TestAReleaseWithASHA512ComesFromEitherSite(t *testing.T) {
	current, attic, pkg := newSite(t), newSite(t), jars()
	pkg.Release.Base, pkg.Release.Attic = current.URL, attic.URL
	current.publishJars(t, "4.2.3")
	archive := attic.publishJars(t, "4.2.2")
	cache := newCache(t)
	entry, err := cache.Fetch(t.Context(), pkg, ref("4.2.2", nil), here, "", nil)
	must(t, err)
	wantFiles(t, entry, "libs/app_2-4.2.2.jar libs/log.jar")
	if want := fmt.Sprintf("sha512:%x", sha512.Sum512(archive)); entry.Pin != want {
		t.Errorf("the pin is %s, want %s", entry.Pin, want)
	}
	_, err = newCache(t).Fetch(t.Context(), pkg, ref("4.2.2", nil), here, entry.Pin, nil)
	must(t, err)
	wantError(t, cache.Check(t.Context(), pkg, ref("4.2.9", nil), here), api.CodeInvalid, "unknown version 4.2.9", "4.2.3")

	current.put("/4.2.3/app-4.2.3.tgz", archive)
	_, err = cache.Fetch(t.Context(), pkg, ref("4.2.3", nil), here, "", nil)
	wantError(t, err, api.CodeInvalid, "wrong checksum", "sha512")

	mirrored := newCache(t, "JARS_MIRROR="+current.URL)
	wantError(t, mirrored.Check(t.Context(), pkg, ref("4.2.2", nil), here), api.CodeInvalid, "unknown version")
}

func TestAFolderIsCopiedWholeAndChecked(t *testing.T) {
	dir, cache := t.TempDir(), newCache(t)
	write(t, filepath.Join(dir, "app/libs/app_2-4.2.2.jar"), "app")
	write(t, filepath.Join(dir, "app/libs/app_2-4.2.2-sources.jar"), "text")
	outside := write(t, filepath.Join(t.TempDir(), "log.jar"), "log")
	must(t, os.Symlink(outside, filepath.Join(dir, "app/libs/log.jar")))
	first, err := cache.Fetch(t.Context(), jars(), ref("4.2.2", fromPath(dir)), here, "", nil)
	must(t, err)
	wantFiles(t, first, "libs/app_2-4.2.2-sources.jar libs/app_2-4.2.2.jar libs/log.jar")

	write(t, outside, "changed")
	second, err := cache.Fetch(t.Context(), jars(), ref("4.2.2", fromPath(dir)), here, "", nil)
	if kept, _ := os.ReadFile(filepath.Join(first.Dir, "libs/log.jar")); err != nil || second.Pin == first.Pin || string(kept) != "log" {
		t.Errorf("after a change the pin is %s (%v), and the first copy holds %q", second.Pin, err, kept)
	}
	if newest, err := cache.NewestPatch(t.Context(), jars(), "4.2", fromPath(dir)); newest != "4.2.2" {
		t.Errorf("its version is %q (%v)", newest, err)
	}
	wantError(t, cache.Check(t.Context(), jars(), ref("4.3.2", fromPath(dir)), here), api.CodeInvalid, "is version 4.2.2, not 4.3.2")
	for _, path := range []string{outside, filepath.Dir(outside)} {
		wantError(t, cache.Check(t.Context(), jars(), ref("4.2.2", fromPath(path)), here), api.CodeInvalid, "no libs/app_2-VERSION.jar")
	}
}

func TestAnAccessoryIgnoresTheClustersPathAndKeepsItsProgramsRunnable(t *testing.T) {
	mirror, pkg := newSite(t), tool()
	pkg.Program, pkg.Folder, pkg.Accessory = "bin/tool", &Folder{Mark: "bin/tool", Keep: []string{"bin", "lib"}}, true
	pkg.Release = &Release{MirrorVariable: "TOOL_MIRROR", Archive: "{version}%2B7/{arch}.tar.gz", Sums: "{version}%2B7/{arch}.txt", Arches: map[string]string{runtime.GOARCH: "odd"}}
	archive := tarGz(t, packed{name: "jre/bin/tool", content: script("tool", "1.2.3")}, packed{name: "jre/lib/modules"})
	mirror.put("/1.2.3+7/odd.tar.gz", archive)
	mirror.put("/1.2.3+7/odd.txt", []byte(sumOf(archive)+"  odd.tar.gz\n"))
	wantFiles(t, fetch(t, newCache(t, mirror.mirror()), pkg, ref("1.2.3", fromPath(t.TempDir())), ""), "bin/tool lib/modules")
}

func TestOnlyANewEnoughJavaStandsIn(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("local machines need Linux")
	}
	self, err := os.Executable()
	must(t, err)
	install := func(version string) string {
		home, err := filepath.EvalSymlinks(t.TempDir())
		must(t, err)
		write(t, filepath.Join(home, "bin/java"), string(readHead(self, 64)))
		write(t, filepath.Join(home, "release"), "IMPLEMENTOR=\"x\"\nJAVA_VERSION=\""+version+"\"\n")
		return home
	}
	old, enough, newer := install("1.8.0_392"), install("17.0.15"), install("25")
	pkg := Package{Program: "bin/java", LocalJava: 17}
	for _, c := range []struct{ home, path, want string }{{newer, enough, newer}, {old, enough, enough}, {"", enough, enough}, {"", old, ""}} {
		cache := newCache(t, "JAVA_HOME="+c.home, "PATH="+filepath.Join(c.path, "bin"))
		for range 2 {
			found, ok, err := cache.StandIn(pkg)
			must(t, err)
			target, _ := os.Readlink(filepath.Join(found.Dir, "bin/java"))
			if strings.TrimSuffix(target, "/bin/java") != c.want || ok != (c.want != "") || ok != cache.HasStandIn(pkg) {
				t.Errorf("%+v gave %q", c, target)
			}
		}
	}
}
