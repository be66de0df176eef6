package host

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"os"
)

// TreeDigest fingerprints the names, content, links and execute bits of the files in a folder.
func TreeDigest(dir string) (string, error) {
	tree := os.DirFS(dir)
	sum := sha256.New()
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		line, err := describeFile(tree, name, entry)
		if err != nil {
			return err
		}
		_, err = fmt.Fprintf(sum, "%q %s\n", name, line)
		return err
	})
	return hex.EncodeToString(sum.Sum(nil)), err
}

func describeFile(tree fs.FS, name string, entry fs.DirEntry) (string, error) {
	if entry.Type() == fs.ModeSymlink {
		target, err := fs.ReadLink(tree, name)
		return fmt.Sprintf("link %q", target), err
	}
	info, err := entry.Info()
	if err != nil {
		return "", err
	}
	if !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s is neither a file, a folder nor a link", name)
	}
	file, err := tree.Open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	content := sha256.New()
	_, err = io.Copy(content, file)
	return fmt.Sprintf("file %t %x", info.Mode()&0o100 != 0, content.Sum(nil)), err
}
