package artifact

import (
	"crypto/sha256"
	"crypto/sha512"
	"hash"
	"path"
	"regexp"
	"strings"
)

func isSum(text string) bool { return len(text) == 2*sha256.Size && isHex(text) }

func isLongSum(text string) bool { return len(text) == 2*sha512.Size && isHex(text) }

func isHex(text string) bool { return strings.Trim(text, "0123456789abcdef") == "" }

func hashFor(sum string) hash.Hash {
	if isLongSum(sum) {
		return sha512.New()
	}
	return sha256.New()
}

func pinOfSum(sum string) string {
	if isLongSum(sum) {
		return longArchivePin + sum
	}
	return archivePin + sum
}

// sumOfPin returns nothing unless the pin is an archive's.
func sumOfPin(pin string) string {
	if _, sum, _ := strings.Cut(pin, ":"); (isSum(sum) || isLongSum(sum)) && pin == pinOfSum(sum) {
		return sum
	}
	return ""
}

// parseSums reads checksums by file name. sha256sum prints a line of SUM NAME for each, and
// gpg --print-md prints NAME: and then groups of capital digits over several lines.
func parseSums(list string) map[string]string {
	sums := map[string]string{}
	note := func(name, sum string) {
		if sum = strings.ToLower(sum); isSum(sum) || isLongSum(sum) {
			sums[path.Base(strings.TrimPrefix(name, "*"))] = sum
		}
	}
	for line := range strings.Lines(list) {
		if fields := strings.Fields(line); len(fields) == 2 {
			note(fields[1], fields[0])
		}
	}
	for _, found := range regexp.MustCompile(`(\S+):((?:\s+[0-9A-F]{8}\b)+)`).FindAllStringSubmatch(list, -1) {
		note(found[1], strings.Join(strings.Fields(found[2]), ""))
	}
	return sums
}
