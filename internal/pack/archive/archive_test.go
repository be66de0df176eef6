package archive

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/testenv"
)

func sample() Files {
	return Files{"package.yaml": {Data: []byte("name: a\n")}, "hooks/init": {Data: []byte("#!/bin/sh\n"), Executable: true}}
}

// tarOf writes each header with that many zero bytes.
func tarOf(headers ...tar.Header) []byte {
	var plain bytes.Buffer
	entries := tar.NewWriter(&plain)
	for _, header := range headers {
		if err := entries.WriteHeader(&header); err != nil {
			panic(err)
		}
		_, _ = entries.Write(make([]byte, header.Size))
	}
	_ = entries.Close()
	return plain.Bytes()
}

func zip(plain []byte) []byte {
	var packed bytes.Buffer
	zipped, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	_, _ = zipped.Write(plain)
	_ = zipped.Close()
	return packed.Bytes()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func refused(t *testing.T, err error, words string) {
	t.Helper()
	if !api.HasCode(err, api.CodeInvalid) || !strings.Contains(err.Error(), words) {
		t.Errorf("want a refusal with %q, got %v", words, err)
	}
}

func folderOf(t *testing.T, files Files) string {
	dir := filepath.Join(t.TempDir(), "package")
	check(t, os.CopyFS(dir, files.FS()))
	return dir
}

func TestPackingIsReproducible(t *testing.T) {
	dir := folderOf(t, sample())
	check(t, os.Chmod(filepath.Join(dir, "package.yaml"), 0o600))
	check(t, os.Chtimes(filepath.Join(dir, "hooks/init"), time.Time{}, time.Unix(1e9, 0)))
	check(t, os.Mkdir(filepath.Join(dir, ".git"), 0o755))
	for _, litter := range []string{".git/config", "hooks/.init.swp", "package.yaml~", "a-1.0.0.tgz"} {
		check(t, os.WriteFile(filepath.Join(dir, litter), []byte("x"), 0o644))
	}
	read, err := Read(dir)
	check(t, err)
	if !bytes.Equal(read.Pack(), sample().Pack()) {
		t.Errorf("the folder packs differently: it has %v", read.Names())
	}
	unpacked, err := Unpack(bytes.NewReader(read.Pack()))
	check(t, err)
	if unpacked.Digest() != sample().Digest() || !unpacked["hooks/init"].Executable {
		t.Errorf("unpacked to %v", unpacked)
	}
}

func TestWhatTarMakesIsRead(t *testing.T) {
	files, err := Unpack(bytes.NewReader(zip(tarOf(
		tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{"comment": "git"}},
		tar.Header{Name: "./", Typeflag: tar.TypeDir}, tar.Header{Name: "./mine/", Typeflag: tar.TypeDir},
		tar.Header{Name: "./mine/package.yaml", Size: 1}, tar.Header{Name: "./._mine", Size: 1}, tar.Header{Name: "./mine/hooks/init"},
	))))
	if err != nil || !slices.Equal(files.Names(), []string{"hooks/init", "package.yaml"}) {
		t.Errorf("got %v, %v", files.Names(), err)
	}
}

func hostile() map[string][]byte {
	many := func(count int, kind byte) (headers []tar.Header) {
		for i := range count {
			headers = append(headers, tar.Header{Name: fmt.Sprint("f", i), Typeflag: kind})
		}
		return headers
	}
	return map[string][]byte{
		`"../x" does not stay inside`:      tarOf(tar.Header{Name: "../x"}),
		`"/etc/x" does not stay inside`:    tarOf(tar.Header{Name: "/etc/x"}),
		`"a/../../x" does not stay inside`: tarOf(tar.Header{Name: "a/../../x"}),
		"has a character":                  tarOf(tar.Header{Name: `a\..\x`}),
		"longer than":                      tarOf(tar.Header{Name: strings.Repeat("a/", 200) + "x"}),
		`"soft" is a link`:                 tarOf(tar.Header{Name: "soft", Typeflag: tar.TypeSymlink, Linkname: "../x"}),
		`"hard" is a link`:                 tarOf(tar.Header{Name: "hard", Typeflag: tar.TypeLink, Linkname: "x"}),
		`"disk" is a link or a device`:     tarOf(tar.Header{Name: "disk", Typeflag: tar.TypeBlock}),
		`"pipe" is a link or a device`:     tarOf(tar.Header{Name: "pipe", Typeflag: tar.TypeFifo}),
		`"a" twice`:                        tarOf(tar.Header{Name: "a"}, tar.Header{Name: "./a"}),
		"both a file and a folder":         tarOf(tar.Header{Name: "a"}, tar.Header{Name: "a/b"}),
		"more than 2000 files":             tarOf(many(MaxFiles+1, tar.TypeReg)...),
		"more than 4000 entries":           tarOf(many(maxEntries+1, tar.TypeDir)...),
		"larger than the 16 MiB":           tarOf(tar.Header{Name: "a", Size: MaxBytes / 2}, tar.Header{Name: "b", Size: MaxBytes/2 + 1}),
		"larger than":                      tarOf(tar.Header{Name: ".hidden", Size: MaxPacked}),
		"larger":                           append(tarOf(tar.Header{Name: "a"}), make([]byte, MaxPacked)...),
		"no files":                         tarOf(),
		"damaged":                          bytes.Repeat([]byte("x"), 1024),
	}
}

func TestHostileArchivesAreRefused(t *testing.T) {
	for words, plain := range hostile() {
		_, err := Unpack(bytes.NewReader(zip(plain)))
		refused(t, err, words)
	}
	packed := sample().Pack()
	_, err := Unpack(bytes.NewReader(packed[:len(packed)-4]))
	refused(t, err, "damaged")
	_, err = Unpack(strings.NewReader("name: a\n"))
	refused(t, err, "not a .tgz")
}

func TestFoldersLendNothingFromOutside(t *testing.T) {
	for _, target := range []string{"../outside", "hooks/../../outside", "ABSOLUTE", "..", "nowhere"} {
		dir := folderOf(t, sample())
		outside := filepath.Join(dir, "..", "outside")
		check(t, os.WriteFile(outside, []byte("secret"), 0o644))
		check(t, os.Symlink(strings.Replace(target, "ABSOLUTE", outside, 1), filepath.Join(dir, "link")))
		_, err := Read(dir)
		refused(t, err, "out of the package")
	}
	dir := folderOf(t, sample())
	check(t, os.Symlink("init", filepath.Join(dir, "hooks/join")))
	if files, err := Read(dir); err != nil || string(files["hooks/join"].Data) != "#!/bin/sh\n" {
		t.Errorf("a link inside the folder gave %v, %v", files, err)
	}
	check(t, syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600))
	_, err := Read(dir)
	refused(t, err, "not a plain file")
}

func TestADownloadNeedsItsChecksum(t *testing.T) {
	packed := sample().Pack()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		_, _ = w.Write(packed)
	}))
	defer server.Close()
	if files, err := Download(t.Context(), server.URL, Checksum(packed)); err != nil || files.Digest() != sample().Digest() {
		t.Errorf("got %v, %v", files, err)
	}
	_, err := Download(t.Context(), server.URL, Checksum(nil))
	refused(t, err, "has the SHA-256 sum "+Checksum(packed))
}

// FuzzUnpack changes the tar inside, since gzip's checksum would stop nearly all other changes.
func FuzzUnpack(f *testing.F) {
	testenv.Seed(f, tarOf(tar.Header{Name: "package.yaml", Size: 3}, tar.Header{Name: "hooks/init", Mode: 0o755}))
	for _, plain := range hostile() {
		if len(plain) < 4096 {
			testenv.Seed(f, plain)
		}
	}
	f.Fuzz(func(t *testing.T, plain []byte) {
		files, err := Unpack(bytes.NewReader(zip(plain)))
		if err != nil {
			refused(t, err, "")
			return
		}
		total := 0
		for name, file := range files {
			if total += len(file.Data); !fs.ValidPath(name) || !filepath.IsLocal(name) || total > MaxBytes || len(files) > MaxFiles {
				t.Fatalf("%q was let in", name)
			}
		}
		if again, err := Unpack(bytes.NewReader(files.Pack())); err != nil || again.Digest() != files.Digest() {
			t.Fatalf("%v came back as %v, %v", files.Names(), again.Names(), err)
		}
	})
}
