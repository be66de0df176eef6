package manifest

import "strings"

// A pathSet holds the dotted paths that are at fault, so that one slip is reported once.
type pathSet struct {
	paths, ancestors map[string]bool
}

func (s *pathSet) add(path string) {
	if s.paths == nil {
		s.paths, s.ancestors = map[string]bool{}, map[string]bool{}
	}
	s.paths[path] = true
	for path = parent(path); path != "" && !s.ancestors[path]; path = parent(path) {
		s.ancestors[path] = true
	}
}

// covers reports whether the path, or something that holds it, is at fault.
func (s *pathSet) covers(path string) bool {
	for ; path != ""; path = parent(path) {
		if s.paths[path] {
			return true
		}
	}
	return false
}

// touches also counts a fault in something that the path holds.
func (s *pathSet) touches(path string) bool { return s.ancestors[path] || s.covers(path) }

func parent(path string) string { return path[:max(strings.LastIndexByte(path, '.'), 0)] }
