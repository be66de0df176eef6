package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func madeUpTree(t *testing.T, files map[string]string) string {
	t.Helper()
	top := t.TempDir()
	for name, content := range files {
		path := filepath.Join(top, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return top
}

func TestCgroupV2HostsGoWhereControllersAreHandedDown(t *testing.T) {
	const all = "cpuset cpu io memory hugetlb pids"
	for name, c := range map[string]struct {
		current, available, top, slice string
		wantDir, wantTop               string
	}{
		"the nearest":                   {"/user.slice/session.scope", all, all, all, "user.slice/host", all},
		"the top":                       {"/user.slice/session.scope", all, all, "memory pids", "host", all},
		"the top is asked for more":     {"/user.slice/session.scope", all, "memory pids", "memory pids", "host", "+cpu +cpuset"},
		"not for what the kernel lacks": {"/user.slice/session.scope", "memory pids", "memory pids", "memory pids", "user.slice/host", "memory pids"},
		"from the top":                  {"/", all, all, all, "host", all},
		"from outside what is mounted":  {"/docker/abc", all, all, all, "host", all},
		"from above the namespace":      {"/..", all, all, all, "host", all},
	} {
		t.Run(name, func(t *testing.T) {
			top := madeUpTree(t, map[string]string{
				"cgroup.procs": "", "cgroup.controllers": c.available, "cgroup.subtree_control": c.top,
				"user.slice/cgroup.subtree_control": c.slice, "user.slice/session.scope/cgroup.subtree_control": "",
			})
			groups := planCgroups("0::"+c.current+"\n", top, "host")
			if want := []cgroup{{Dir: filepath.Join(top, c.wantDir), Mount: top}}; !slices.Equal(groups, want) {
				t.Fatalf("got %v, want %v", groups, want)
			}
			if err := groups[0].create(); err != nil {
				t.Fatal(err)
			}
			if got := strings.Join(words(top, "cgroup.subtree_control"), " "); got != c.wantTop {
				t.Errorf("the top hands down %q, want %q", got, c.wantTop)
			}
			if err := groups[0].join(leafName); err != nil || exists(filepath.Join(groups[0].Dir, "cgroup.procs")) {
				t.Errorf("a process must join the leaf alone: %v", err)
			}
		})
	}
}

func TestCgroupV1HostsAreChildrenOfTheCallers(t *testing.T) {
	top := madeUpTree(t, map[string]string{
		"cpu,cpuacct/cgroup.procs": "", "systemd/cgroup.procs": "", "systemd/a:b/tasks": "",
		"cpuset/cgroup.procs": "", "cpuset/job/cpuset.cpus": "0-1,4\n", "cpuset/job/cpuset.mems": "0\n",
		"unified/cgroup.procs": "", "unified/cgroup.controllers": "pids", "unified/job/cgroup.procs": "",
	})
	var dirs []string
	for _, group := range planCgroups("4:rdma:/\n3:name=systemd:/a:b\n2:cpuset:/job\n1:cpu,cpuacct:/\n0::/job\n", top, "host") {
		if err := group.create(); err != nil {
			t.Fatal(err)
		}
		dirs = append(dirs, strings.TrimPrefix(group.Dir, top))
	}
	if want := []string{"/systemd/a:b/host", "/cpuset/job/host", "/cpu,cpuacct/host", "/unified/job/host"}; !slices.Equal(dirs, want) {
		t.Errorf("got %v, want %v", dirs, want)
	}
	if got := words(top, "cpuset/job/host/cpuset.cpus"); !slices.Equal(got, []string{"0-1,4"}) {
		t.Errorf("the host has the processors %v", got)
	}
	if exists(filepath.Join(top, "unified/job/cgroup.subtree_control")) {
		t.Error("the caller's cgroup was changed")
	}
}
