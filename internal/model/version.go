package model

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// A Version is MAJOR.MINOR.PATCH. Patch is -1 if it was left out.
type Version struct{ Major, Minor, Patch int }

// ParseVersion reads 3.6, 3.6.17 or v3.6.17.
func ParseVersion(text string) (Version, error) {
	malformed := fmt.Errorf("%q is not a version; write MAJOR.MINOR.PATCH or MAJOR.MINOR, such as 3.6.17", text)
	parts := strings.Split(strings.TrimPrefix(text, "v"), ".")
	if len(parts) < 2 || len(parts) > 3 {
		return Version{}, malformed
	}
	numbers := [3]int{2: -1}
	for i, part := range parts {
		number, err := strconv.Atoi(part)
		if err != nil || number < 0 || strconv.Itoa(number) != part {
			return Version{}, malformed
		}
		numbers[i] = number
	}
	return Version{numbers[0], numbers[1], numbers[2]}, nil
}

// Series returns the version without its patch number.
func (v Version) Series() Version { return Version{v.Major, v.Minor, -1} }

// Compare orders versions. A series comes before its patches.
func (v Version) Compare(other Version) int {
	return cmp.Or(cmp.Compare(v.Major, other.Major), cmp.Compare(v.Minor, other.Minor), cmp.Compare(v.Patch, other.Patch))
}

func (v Version) String() string {
	if v.Patch < 0 {
		return fmt.Sprintf("%d.%d", v.Major, v.Minor)
	}
	return fmt.Sprintf("%d.%d.%d", v.Major, v.Minor, v.Patch)
}
