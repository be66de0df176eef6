package artifact

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/drover/drover/api"
)

func TestPathTakesAFolderAnArchiveOrAProgram(t *testing.T) {
	dir := t.TempDir()
	program := write(t, dir+"/folder/tool", script("tool", "1.2.7"))
	write(t, dir+"/folder/toolutl", script("toolutl", "1.2.7"))
	archive := write(t, dir+"/tool.tgz", string(tarGz(t,
		packed{name: "top/tool", content: script("tool", "1.2.7")}, packed{name: "top/toolutl", content: script("toolutl", "1.2.7")})))
	must(t, os.Symlink(program, dir+"/link"))

	cache := newCache(t)
	for _, path := range []string{dir + "/folder", archive, program, dir + "/link"} {
		wantNewest(t, cache, "1.2", fromPath(path), "1.2.7")
		for _, pkg := range []Package{tool(), companion()} {
			must(t, cache.Check(t.Context(), pkg, ref("1.2.7", fromPath(path)), here))
			if entry := fetch(t, cache, pkg, ref("1.2.7", fromPath(path)), ""); entry.Pin != "tree:"+entry.Digest || entry.Source != path {
				t.Errorf("got entry %+v", entry)
			}
		}
	}
	if folders, _ := os.ReadDir(cache.store.path(softwareDir)); len(folders) != 2 {
		t.Errorf("two programs are stored as %v", folders)
	}
}

func TestPathIsCheckedAtPlanTime(t *testing.T) {
	dir, cache := t.TempDir(), newCache(t)
	program := write(t, dir+"/tool", script("tool", "1.2.3"))
	must(t, syscall.Mkfifo(dir+"/pipe", 0o600))
	check := func(pkg Package, version, path string) error {
		return cache.Check(t.Context(), pkg, ref(version, fromPath(path)), here)
	}
	wantError(t, check(tool(), "1.2.3", dir+"/nothing"), api.CodeInvalid, dir+"/nothing", "no such file")
	wantError(t, check(tool(), "1.2.3", dir+"/pipe"), api.CodeInvalid, "neither a file nor a folder")
	wantError(t, check(tool(), "1.2.3", t.TempDir()), api.CodeInvalid, "no program tool")
	wantError(t, check(tool(), "1.2.4", program), api.CodeInvalid, "is version 1.2.3, not 1.2.4")
	wantError(t, check(tool(), "latest", program), api.CodeInvalid, "not a version")
	wantError(t, check(companion(), "1.2.3", program), api.CodeInvalid, "no program toolutl in the folder of "+program)
	_, err := cache.NewestPatch(t.Context(), tool(), "1.1", fromPath(program))
	wantError(t, err, api.CodeInvalid, "is version 1.2.3, not 1.1")
	must(t, check(tool(), "1.2.3", program))
	wantEmpty(t, cache, tmpDir, softwareDir)
}

func TestPinOutlastsAChangeAtThePath(t *testing.T) {
	program, cache := write(t, t.TempDir()+"/tool", script("tool", "1.2.3")+"# a"), newCache(t)
	wanted := ref("1.2.3", fromPath(program))
	first := fetch(t, cache, tool(), wanted, "")

	must(t, os.Rename(write(t, program+".new", script("tool", "1.2.3")+"# b"), program))
	if second := fetch(t, cache, tool(), wanted, ""); second.Digest == first.Digest {
		t.Error("a first use got the old program")
	}
	if pinned := fetch(t, cache, tool(), wanted, first.Pin); pinned != first {
		t.Errorf("got %+v, want %+v", pinned, first)
	}
	must(t, os.RemoveAll(cache.store.dir))
	_ = refuse(t, cache, wanted, first.Pin, api.CodeInvalid, "has changed", first.Pin)
	_ = refuse(t, cache, ref("1.2.3", fromRegistry()), first.Pin, api.CodeInvalid, "present source cannot give")
}

func TestProgramForAnotherPlatformIsReadNotRun(t *testing.T) {
	const s390x = "\x7fELF\x02\x02\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x02\x00\x16"
	source, cache := fromPath(write(t, filepath.Join(t.TempDir(), "tool"), s390x)), newCache(t)
	wantError(t, cache.Check(t.Context(), tool(), ref("1.2.3", source), "linux/arm64"), api.CodeInvalid, "built for linux/s390x", "machines are linux/arm64")
	wantError(t, cache.Check(t.Context(), tool(), ref("1.2.3", source), "../x"), api.CodeInvalid, "not a platform")
	wantNewest(t, cache, "1.2", source, "1.2.3")
	_, err := cache.Fetch(t.Context(), tool(), ref("1.2.3", source), "linux/s390x", "", nil)
	must(t, err)
}
