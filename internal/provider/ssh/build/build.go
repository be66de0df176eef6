// Package build finds the build of Drover that can be the agent on a platform.
package build

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/drover/drover/api"
)

// A Build is one program. Its file stays open, so that replacing it on disk cannot mix two builds.
type Build struct {
	// Name is the same for two programs only if their content is.
	Name string
	Size int64
	// Checksum returns what cksum prints for it. Only an upload needs that.
	Checksum func() (string, error)
	file     *os.File
}

// Content reads the program from its start.
func (b *Build) Content() io.Reader { return io.NewSectionReader(b.file, 0, b.Size) }

// A Shelf holds the builds within reach. It is safe for concurrent use.
type Shelf struct {
	executable string
	named      map[string]string

	mu    sync.Mutex
	found map[string]*Build
}

// NewShelf looks first at the builds named by platform, then at the executable, and then beside it.
// An empty executable is the running program.
func NewShelf(executable string, named map[string]string) *Shelf {
	return &Shelf{executable: executable, named: named, found: map[string]*Build{}}
}

// Close closes the builds' files.
func (s *Shelf) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, build := range s.found {
		build.file.Close()
	}
	clear(s.found)
}

// For returns the build for a platform, given as OS/ARCH.
func (s *Shelf) For(platform string) (*Build, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if build := s.found[platform]; build != nil {
		return build, nil
	}
	build, err := s.find(platform)
	if err == nil {
		s.found[platform] = build
	}
	return build, err
}

func (s *Shelf) find(platform string) (*Build, error) {
	system, architecture, _ := strings.Cut(platform, "/")
	if system != "linux" {
		return nil, api.Errorf(api.CodeFailed, "Drover has no agent for %s", platform).WithRemedy("Use a host that runs Linux.")
	}
	compile := fmt.Sprintf("CGO_ENABLED=0 GOOS=linux GOARCH=%s go build ./cmd/drover", architecture)
	if path, named := s.named[platform]; named {
		build, err := open(path, architecture)
		if err != nil {
			return nil, api.Errorf(api.CodeInvalid, "%s cannot be the agent for %s: %v", path, platform, err).
				WithRemedy("Name this version's build for that platform, from its release package or from: %s", compile)
		}
		return build, nil
	}
	self, _ := os.Executable()
	executable := cmp.Or(s.executable, self)
	var candidates []string
	if executable == self {
		candidates = append(candidates, "/proc/self/exe") // It lasts when the file is replaced.
	}
	if resolved, err := filepath.EvalSymlinks(executable); err == nil {
		executable = resolved
	}
	name, dir := "drover-linux-"+architecture, filepath.Dir(executable)
	beside := filepath.Join(dir, name)
	for _, path := range append(candidates, executable, beside, filepath.Join(dir, "..", "libexec", "drover", name)) {
		if build, err := open(path, architecture); err == nil {
			return build, nil
		}
	}
	return nil, api.Errorf(api.CodeFailed, "there is no build of Drover for %s to be the agent", platform).
		WithRemedy("Put one at %s, or name it with --agent %s=PATH. Take it from the release package, or from: %s", beside, platform, compile)
}

func open(path, architecture string) (*Build, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	build, err := identify(file, architecture)
	if err != nil {
		file.Close()
	}
	return build, err
}

// identify names a program by Go's build ID, which ends in a hash of its content and takes no time
// to read. One that has none is hashed.
func identify(file *os.File, architecture string) (*Build, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	program, err := elf.NewFile(file)
	if err != nil {
		return nil, fmt.Errorf("it is not a Linux program (%w)", err)
	}
	if actual := architectureOf(program); actual != architecture {
		return nil, fmt.Errorf("it is built for %s", actual)
	}
	build := &Build{Size: info.Size(), file: file}
	build.Checksum = sync.OnceValues(func() (string, error) { return cksum(build.Content()) })
	identity := build.Content()
	if section := program.Section(".note.go.buildid"); section != nil {
		if note, _ := section.Data(); bytes.Count(note, []byte("/")) >= 3 {
			identity = bytes.NewReader(fmt.Append(note, build.Size))
		}
	}
	sum := sha256.New()
	if _, err := io.Copy(sum, identity); err != nil {
		return nil, err
	}
	build.Name = fmt.Sprintf("drover-%.8x", sum.Sum(nil))
	return build, nil
}

func architectureOf(program *elf.File) string {
	if program.Machine == elf.EM_PPC64 && program.ByteOrder == binary.LittleEndian {
		return "ppc64le"
	}
	names := map[elf.Machine]string{
		elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64", elf.EM_386: "386", elf.EM_ARM: "arm",
		elf.EM_RISCV: "riscv64", elf.EM_S390: "s390x", elf.EM_PPC64: "ppc64", elf.EM_LOONGARCH: "loong64",
	}
	return cmp.Or(names[program.Machine], program.Machine.String())
}

// Platform turns what uname -s and uname -m print into OS/ARCH.
func Platform(system, machine string) string {
	names := map[string]string{"x86_64": "amd64", "aarch64": "arm64", "i686": "386", "armv7l": "arm", "loongarch64": "loong64"}
	return strings.ToLower(system) + "/" + cmp.Or(names[machine], machine)
}
