package sandbox

import "path/filepath"

// FindSystemd returns the path of systemd within a root, or nothing if it has none.
func FindSystemd(root string) string {
	for _, program := range []string{"/usr/lib/systemd/systemd", "/lib/systemd/systemd"} {
		if exists(filepath.Join(root, program)) {
			return program
		}
	}
	return ""
}
