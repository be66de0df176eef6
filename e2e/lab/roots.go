//go:build e2e

package lab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/drover/drover/internal/testenv"
)

// A root is a Debian system in the user's cache. Its name changes when its packages do.
type root struct{ name, packages string }

func rootFor(options Options) root {
	if options.Minimal {
		return root{"minimal-1", "openssh-server"}
	}
	return root{"full-1", "openssh-server,systemd,systemd-sysv,sudo,python3,procps,iproute2"}
}

// inCache runs build on a path in the cache, while no other test does.
func (l *Lab) inCache(name string, build func(path string) error) string {
	l.T.Helper()
	cache, err := os.UserCacheDir()
	l.must(err)
	path := filepath.Join(cache, "drover-lab", name)
	l.must(os.MkdirAll(filepath.Dir(path), 0o700))
	lock, err := os.Create(path + ".lock")
	l.must(err)
	defer lock.Close()
	l.must(syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))
	l.must(build(path))
	return path
}

// buildKeeper costs little once the program is up to date.
func (l *Lab) buildKeeper() string {
	l.T.Helper()
	return l.inCache("keeper", func(path string) error {
		command := exec.Command("go", "build", "-tags", "e2e", "-buildvcs=false", "-o", path, "github.com/drover/drover/e2e/lab/keeper")
		command.Env = append(os.Environ(), "CGO_ENABLED=0")
		return run(command)
	})
}

func (l *Lab) buildRoot(wanted root) string {
	l.T.Helper()
	return l.inCache(wanted.name, func(path string) error {
		if _, err := os.Stat(path); err == nil {
			return nil
		}
		l.needProgram("debootstrap")
		mirror, suite := debianMirror()
		testenv.Need(l.T, mirror != "", "apt knows no Debian mirror; run apt-get update on Debian")
		l.T.Logf("building %s, once", path)
		draft := path + ".new"
		if err := os.RemoveAll(draft); err != nil {
			return err
		}
		// What debootstrap mounts and starts ends with its namespaces, even if it is killed.
		command := exec.Command("unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc",
			"debootstrap", "--variant=minbase", "--include="+wanted.packages, suite, draft, mirror)
		command.Env = append(os.Environ(), aptProxy()...)
		if err := run(command); err != nil {
			return errors.Join(err, os.RemoveAll(draft))
		}
		return os.Rename(draft, path)
	})
}

// debianMirror returns where this computer's apt gets Debian from.
func debianMirror() (mirror, suite string) {
	output, _ := exec.Command("apt-get", "indextargets", "--format", "$(REPO_URI) $(CODENAME)", "Label: Debian").Output()
	for line := range strings.Lines(string(output)) {
		if fields := strings.Fields(line); len(fields) == 2 && !strings.Contains(fields[1], "-") {
			return fields[0], fields[1]
		}
	}
	return "", ""
}

func aptProxy() (variables []string) {
	for _, scheme := range []string{"http", "https"} {
		output, _ := exec.Command("apt-config", "dump", "--format", "%v", "Acquire::"+scheme+"::Proxy").Output()
		if strings.Contains(string(output), "://") {
			variables = append(variables, scheme+"_proxy="+string(output))
		}
	}
	return variables
}

func (l *Lab) needProgram(name string) {
	l.T.Helper()
	_, err := exec.LookPath(name)
	testenv.Need(l.T, err == nil, name+" is not installed")
}

func run(command *exec.Cmd) error {
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", command, err, output)
	}
	return nil
}
