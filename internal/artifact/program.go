package artifact

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/disk"
	"github.com/drover/drover/internal/model"
)

// takeFromFile puts the package into scratch.tree, from an archive or a lone program.
// from names the file for people.
func takeFromFile(ctx context.Context, pkg Package, from, file string, scratch scratch, limit int64) error {
	kind, err := sniff(file)
	if err != nil {
		return err
	}
	program := filepath.Join(scratch.tree, pkg.Program)
	switch {
	case pkg.File != "":
		return copyFile(file, filepath.Join(scratch.tree, pkg.File), 0o644)
	case kind != plainFile:
	case pkg.Folder != nil:
		return noFolder(pkg, from)
	case pkg.ShipsWith != "":
		return noProgram(pkg, from)
	default:
		return copyProgram(file, program)
	}
	root, err := os.OpenRoot(scratch.work)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := extract(ctx, kind, file, root, limit); disk.Full(err) {
		return err
	} else if err != nil {
		return api.Errorf(api.CodeInvalid, "cannot unpack %s: %v", from, err).WithRemedy("Use a sound tar.gz or zip archive of %s.", pkg.Name)
	}
	if pkg.Folder != nil {
		return takeFolder(pkg, root.FS(), from, scratch.tree)
	}
	name, ok := findProgram(root.FS(), pkg)
	if !ok {
		return noProgram(pkg, from)
	}
	// The root has shown that no link on the way leads outside.
	return copyProgram(filepath.Join(scratch.work, name), program)
}

// findProgram looks at the top of a folder and in bin, and then likewise inside a lone subfolder,
// which is how most archives are made.
func findProgram(folder fs.FS, pkg Package) (string, bool) {
	for _, top := range tops(folder) {
		for _, within := range []string{".", "bin", pkg.Within} {
			name := path.Join(top, within, pkg.Program)
			if info, err := fs.Stat(folder, name); err == nil && info.Mode().IsRegular() {
				return name, true
			}
		}
	}
	return "", false
}

// tops returns the top of a folder, and its subfolder if it has only one.
func tops(folder fs.FS) []string {
	entries, _ := fs.ReadDir(folder, ".") // A folder that cannot be listed may still be searched.
	var subfolders []string
	for _, entry := range entries {
		if name := entry.Name(); entry.IsDir() && name != "__MACOSX" && !strings.HasPrefix(name, ".") {
			subfolders = append(subfolders, name)
		}
	}
	if len(subfolders) == 1 {
		return []string{".", subfolders[0]}
	}
	return []string{"."}
}

func noProgram(pkg Package, from string) error {
	failure := api.Errorf(api.CodeInvalid, "there is no program %s in %s", pkg.Program, from)
	if pkg.ShipsWith != "" {
		return failure.WithRemedy("It ships with %[1]s. Use a source that has both programs: an archive or a folder with %[2]s beside %[1]s, release or registry.", pkg.ShipsWith, pkg.Program)
	}
	return failure.WithRemedy("It must be at the top, in bin, or likewise inside a single folder.")
}

func copyProgram(from, to string) error { return copyFile(from, to, 0o755) }

func copyFile(from, to string, mode fs.FileMode) error {
	file, err := os.Open(from)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = writeFile(to, file, mode)
	return err
}

func writeFile(name string, content io.Reader, mode fs.FileMode) (int64, error) {
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return 0, err
	}
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return 0, err
	}
	size, err := io.Copy(file, content)
	return size, errors.Join(err, file.Close())
}

// verify refuses software that is for another platform or, if that can be told here, of another version.
func verify(ctx context.Context, job job, from, tree string) error {
	program := filepath.Join(tree, job.pkg.Program)
	arch, isELF := elfArch(program)
	switch {
	case job.pkg.File != "", job.pkg.Program == "" && !strings.Contains(job.pkg.Folder.Mark, versionField):
		return nil
	case job.pkg.Program == "":
	case isELF && "linux/"+arch != job.platform():
		return api.Errorf(api.CodeInvalid, "%s from %s is built for linux/%s, but the machines are %s", job.pkg.Program, from, arch, job.platform()).
			WithRemedy("Use a build for %s.", job.platform())
	case !isELF && job.os == "linux" && !strings.HasPrefix(string(readHead(program, 2)), "#!"):
		return api.Errorf(api.CodeInvalid, "%s from %s is not a Linux program", job.pkg.Program, from).
			WithRemedy("Use a build for %s, by itself or in a tar.gz or zip archive.", job.platform())
	case job.pkg.Foreign || job.os != runtime.GOOS || job.arch != runtime.GOARCH:
		return nil
	}
	anyVersion := job.anyVersion || job.pkg.Program != "" && job.pkg.VersionPrefix == ""
	if anyVersion {
		job.pkg.VersionPrefix = "" // It need only run.
	}
	reported, err := versionIn(ctx, job.pkg, from, tree)
	if err == nil && !anyVersion && reported != job.version.String() {
		err = wrongVersion(job.pkg, from, reported, job.version)
	}
	return err
}

func wrongVersion(pkg Package, from, reported string, wanted model.Version) error {
	return api.Errorf(api.CodeInvalid, "%s from %s is version %s, not %s", cmp.Or(pkg.Program, pkg.Name), from, reported, wanted).
		WithRemedy("Correct the version, or name a source that has %s %s.", pkg.Name, wanted)
}

// versionIn asks the package's program, or if it has none reads the name of its mark.
func versionIn(ctx context.Context, pkg Package, from, tree string) (string, error) {
	if pkg.Program != "" {
		return askVersion(ctx, pkg, from, filepath.Join(tree, pkg.Program))
	}
	return strings.Join(pkg.Folder.versions(os.DirFS(tree), "."), " and "), nil
}

func askVersion(ctx context.Context, pkg Package, from, program string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	// The user's environment is left out, since programs read settings from it.
	cmd := command{program: program, args: pkg.VersionArgs, dir: "/", environ: []string{"PATH=/usr/local/bin:/usr/bin:/bin"}}
	stdout, stderr, err := cmd.run(ctx)
	for errors.Is(err, syscall.ETXTBSY) {
		// A child that another goroutine forked during the copy holds the file open until it execs.
		time.Sleep(time.Millisecond)
		stdout, stderr, err = cmd.run(ctx)
	}
	if errors.Is(err, fs.ErrPermission) {
		return "", api.Errorf(api.CodeFailed, "cannot run programs in the artifact cache: %v", err).
			WithRemedy("Set DROVER_CACHE to a folder on a file system that is not mounted noexec.")
	}
	words := string(stdout) + "\n" + string(stderr)
	for line := range strings.Lines(words) {
		if version, ok := strings.CutPrefix(line, pkg.VersionPrefix); ok && err == nil {
			version, _, _ = strings.Cut(strings.TrimSpace(version), " ")
			version, _, _ = strings.Cut(version, "+")
			// OpenJDK calls internal any build that does not say that it is a release.
			return strings.TrimPrefix(strings.TrimSuffix(version, "-internal"), "v"), nil
		}
	}
	if err == nil {
		err = errors.New("it printed none")
	}
	failure := api.Errorf(api.CodeInvalid, "%s from %s does not tell its version when run with %s: %v", pkg.Program, from, strings.Join(pkg.VersionArgs, " "), err)
	failure.Log = lastLines(words)
	return "", failure.WithRemedy("Check that it is %s, and that it runs when it is copied to another folder by itself.", pkg.Name)
}

// elfArch returns the architecture of an ELF file as Go names it.
func elfArch(program string) (arch string, isELF bool) {
	const classAt, orderAt, machineAt = 4, 5, 18
	head := readHead(program, machineAt+2)
	if len(head) < machineAt+2 || string(head[:classAt]) != "\x7fELF" {
		return "", false
	}
	wide, little := head[classAt] == 2, head[orderAt] == 1
	machine := binary.BigEndian.Uint16(head[machineAt:])
	if little {
		machine = binary.LittleEndian.Uint16(head[machineAt:])
	}
	names := map[uint16]string{3: "386", 40: "arm"}
	if wide {
		names = map[uint16]string{21: "ppc64", 22: "s390x", 62: "amd64", 183: "arm64", 243: "riscv64", 258: "loong64"}
	}
	arch, known := names[machine]
	switch {
	case !known:
		return "unknown", true
	case arch == "ppc64" && little:
		return "ppc64le", true
	}
	return arch, true
}

// readHead returns as much of a file's first bytes as can be read.
func readHead(name string, size int) []byte {
	file, err := os.Open(name)
	if err != nil {
		return nil
	}
	defer file.Close()
	head := make([]byte, size)
	n, _ := io.ReadFull(file, head)
	return head[:n]
}
