package build

import (
	"debug/elf"
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// program writes a file that has the header of a Linux program, followed by the content.
func program(t *testing.T, path string, machine elf.Machine, content string) string {
	header := elf.Header64{Type: uint16(elf.ET_EXEC), Machine: uint16(machine), Version: 1, Ehsize: 64}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
	encoded, err := binary.Append(nil, binary.LittleEndian, header)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o755)
	}
	if err == nil {
		err = os.WriteFile(path, append(encoded, content...), 0o755)
	}
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func TestBuildsAreFoundAsAReleaseLaysThemOut(t *testing.T) {
	root := t.TempDir()
	beside := program(t, filepath.Join(root, "bin", "drover-linux-amd64"), elf.EM_X86_64, "a")
	installed := program(t, filepath.Join(root, "libexec", "drover", "drover-linux-arm64"), elf.EM_AARCH64, "b")
	named := program(t, filepath.Join(root, "other"), elf.EM_RISCV, "c")
	executable, link := filepath.Join(root, "bin", "drover"), filepath.Join(t.TempDir(), "drover")
	if os.WriteFile(executable, []byte("a build for macOS"), 0o755) != nil || os.Symlink(executable, link) != nil {
		t.Fatal("cannot write the executable")
	}
	shelf := NewShelf(link, map[string]string{"linux/riscv64": named, "linux/386": named})
	defer shelf.Close()
	names := map[string]bool{}
	for platform, want := range map[string]string{"linux/amd64": beside, "linux/arm64": installed, "linux/riscv64": named} {
		found, err := shelf.For(platform)
		if err != nil || found.file.Name() != want || names[found.Name] {
			t.Fatalf("%s gives %+v, %v", platform, found, err)
		}
		names[found.Name] = true
	}
	for platform, want := range map[string]string{"linux/386": "built for riscv64", "linux/s390x": "drover-linux-s390x", "freebsd/amd64": "runs Linux"} {
		if _, err := shelf.For(platform); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v", platform, err)
		}
	}
}

func TestCksumAgreesWithCoreutils(t *testing.T) {
	for content, want := range map[string]string{"": "4294967295 0", strings.Repeat("y\n", 50000): "2937202772 100000"} {
		if got, err := cksum(strings.NewReader(content)); got != want || err != nil {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}
