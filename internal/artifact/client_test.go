package artifact

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/drover/drover/api"
)

// withClient returns a cache that finds a script under the name of a registry's command. The
// script has a folder of its own as $HERE.
func withClient(t *testing.T, name, script string, settings ...string) *Cache {
	dir := t.TempDir()
	must(t, os.Chmod(write(t, filepath.Join(dir, name), "#!/bin/sh\n"+script), 0o755))
	return newCache(t, append(settings, "HERE="+dir, "PATH="+dir+":/usr/bin:/bin")...)
}

// fakeMaven lists 4.2.3, and serves only 4.2.2.
const fakeMaven = `
for last; do :; done
case "$*" in
*--debug*)
	mkdir -p "$HERE/org/x/app_2"
	echo '<metadata><versioning><versions><version>4.2.2</version><version>4.2.3</version></versions></versioning></metadata>' > "$HERE/org/x/app_2/maven-metadata-mirror.xml"
	echo "[DEBUG] Using local repository at $HERE"
	exit 1
esac
grep -q 4.2.2 pom.xml || { echo "[ERROR] Could not find artifact in mirror (https://me:hunter2@mirror.test/m2) -> [Help 1]"; exit 1; }
case "$*" in
*:tree*) echo '+- org.x:app_2:jar:4.2.2:compile' > "${last#*=}" ;;
*:copy-dependencies*) mkdir "${last#*=}"; echo "$CONTENT" > "${last#*=}/app_2-4.2.2.jar" ;;
esac
`

func TestMavenGivesVersionsJarsAndAPin(t *testing.T) {
	pkg := jars()
	pkg.Maven = &Maven{Jars: []string{"org.x:app_2"}, Into: "libs"}
	cache := withClient(t, "mvn", fakeMaven)
	if newest, err := cache.NewestPatch(t.Context(), pkg, "4.2", fromRegistry()); newest != "4.2.2" {
		t.Errorf("the newest that is served is %q (%v)", newest, err)
	}
	wantError(t, cache.Check(t.Context(), pkg, ref("4.2.9", fromRegistry()), here), api.CodeInvalid, "choose from 4.2.2, 4.2.3")
	wantError(t, cache.Check(t.Context(), pkg, ref("4.2.3", fromRegistry()), here), api.CodeFailed, "Could not find artifact in mirror (https://mirror.test/m2)")
	entry, err := cache.Fetch(t.Context(), pkg, ref("4.2.2", fromRegistry()), here, "", nil)
	must(t, err)
	wantFiles(t, entry, "libs/app_2-4.2.2.jar")
	wantEmpty(t, cache, tmpDir)

	_, err = withClient(t, "mvn", fakeMaven, "CONTENT=other").Fetch(t.Context(), pkg, ref("4.2.2", fromRegistry()), here, entry.Pin, nil)
	wantError(t, err, api.CodeInvalid, "has changed since it was first used")
	wantError(t, newCache(t, "PATH=").Check(t.Context(), pkg, ref("4.2.2", fromRegistry()), here), api.CodeFailed, "mvn command is not on PATH", "--bundle")

	pkg.Maven.Into, pkg.Folder.Mark = "agent.jar", "agent.jar"
	entry, err = cache.Fetch(t.Context(), pkg, ref("4.2.2", fromRegistry()), here, "", nil)
	must(t, err)
	wantFiles(t, entry, "agent.jar")
}

func TestTheNewestVersionOfEachJarWins(t *testing.T) {
	recipe := Maven{Jars: []string{"org.x:app"}, Extras: map[string]string{"org.log:bridge": "2.0", "org.other:extra": "1.0"}}
	project := recipe.settle(recipe.project("4.2.2"), `invalid.drover:fetch:pom:0
\- org.x:app:jar:4.2.2:compile
   +- org.y:near:jar:1.9.4:runtime
   \- org.log:core:jar:2.25.3:runtime
      +- (org.y:near:jar:1.11.0:runtime - omitted for conflict with 1.9.4)
      \- (org.y:near:jar:1.2:runtime - omitted for conflict with 1.9.4)`)
	text, err := xml.Marshal(project)
	must(t, err)
	for _, want := range []string{"near</artifactId><version>1.11.0<", "bridge</artifactId><version>2.25.3<", "extra</artifactId><version>1.0<"} {
		if !strings.Contains(string(text), want) {
			t.Errorf("the project lacks %s:\n%s", want, text)
		}
	}
}

// fakeMicromamba installs the build $BUILD, unless it is asked for the build first.
const fakeMicromamba = `
[ "$1" = search ] && { echo '{"result": {"pkgs": [{"version": "1.2.3"}]}}'; exit; }
case "$*" in *=first*) BUILD=first; esac
while [ "$1" != --prefix ]; do shift; done
mkdir -p "$2/bin" "$2/lib/extra" "$2/conda-meta" && cd "$2" || exit
printf '#!/bin/sh\necho "tool Version: 1.2.3"\n' > lib/tool
chmod +x lib/tool
ln -s ../lib/tool bin/tool
touch lib/extra/unwanted conda-meta/history
printf '{"name": "tool", "version": "1.2.3", "build": "%s", "sha256": "%064d"}' $BUILD ${#BUILD} > conda-meta/tool.json
`

func TestCondaKeepsToThePinnedBuild(t *testing.T) {
	pkg := tool()
	pkg.Program, pkg.Go = "bin/tool", nil
	pkg.Conda = &Conda{Name: "tool", Keep: []string{"bin/tool", "lib"}, Drop: []string{"lib/extra"}}
	cache := withClient(t, "micromamba", fakeMicromamba, "BUILD=first")
	wantError(t, cache.Check(t.Context(), pkg, ref("1.2.9", fromRegistry()), here), api.CodeInvalid, "choose from 1.2.3")
	first := fetch(t, cache, pkg, ref("1.2.3", fromRegistry()), "")
	wantFiles(t, first, "bin/tool lib/tool")
	if later := fetch(t, withClient(t, "micromamba", fakeMicromamba, "BUILD=second"), pkg, ref("1.2.3", fromRegistry()), first.Pin); later.Pin != first.Pin {
		t.Errorf("the pin went from %s to %s", first.Pin, later.Pin)
	}
}
