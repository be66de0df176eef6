package agent

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/disk"
)

// In a machine's folder.
const (
	fenceName    = "fence"
	artifactsDir = "artifacts"
	membersDir   = "members"
	ledgerName   = "ledger"
	// selfPath is the agent's own copy of its program, in host mode.
	selfPath = "self/drover"
)

// In a member's folder, beside the folders that model names.
const (
	desiredName      = "desired"
	statusName       = "status"
	bundlesDir       = "bundles"
	stagedLink       = "staged"
	asideDir         = "aside"
	logName          = "log"
	oldLogName       = "log.1"
	supervisorLock   = "supervisor.lock"
	initializingMark = "initializing"
	accountName      = "account"
	workDir          = "work"
	hadDataMark      = "had-data"
)

// A machine is the folder that an agent looks after.
type machine struct {
	// dir is absolute and has no links in it.
	dir string
	// id names the machine's folders on volumes.
	id string
	// hostMode is set for root on a host of its own.
	hostMode bool
	backend  backend
}

func (m machine) path(parts ...string) string {
	return filepath.Join(m.dir, filepath.Join(parts...))
}

func (m machine) member(name string) (member, error) {
	if !validName(name) {
		return member{}, api.Errorf(api.CodeInvalid, "%q cannot be the name of a member", name)
	}
	return member{m.path(membersDir, name)}, nil
}

func (m machine) members() ([]member, error) {
	entries, err := os.ReadDir(m.path(membersDir))
	var members []member
	for _, entry := range entries {
		if entry.IsDir() {
			members = append(members, member{m.path(membersDir, entry.Name())})
		}
	}
	return members, disk.UnlessMissing(err)
}

// A member is the folder in which one process runs.
type member struct{ dir string }

func (m member) name() string { return filepath.Base(m.dir) }

// machine returns as much of the member's machine as its path tells.
func (m member) machine() machine { return machine{dir: filepath.Dir(filepath.Dir(m.dir))} }

func (m member) path(parts ...string) string {
	return filepath.Join(m.dir, filepath.Join(parts...))
}

// validName reports whether name can be one element of a path.
func validName(name string) bool {
	return name != "" && name[0] != '.' && !strings.ContainsAny(name, "/\x00")
}
