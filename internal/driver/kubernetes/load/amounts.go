package load

import (
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// The resources that every node has.
const (
	cpu      = "cpu"
	memory   = "memory"
	podSlots = "pods"
)

// A quantity is in whole thousandths, so that sums are exact.
type quantity float64

const one quantity = 1000

// UnmarshalJSON reads Kubernetes's forms, such as 250m, 1Gi, 1e3 and 2.
func (q *quantity) UnmarshalJSON(data []byte) error {
	text := strings.Trim(string(data), `"`)
	digits := strings.TrimRight(text, "numkKMGTPEi")
	unit, known := map[string]float64{
		"n": 1e-9, "u": 1e-6, "m": 1e-3, "": 1, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15, "E": 1e18,
		"Ki": 1 << 10, "Mi": 1 << 20, "Gi": 1 << 30, "Ti": 1 << 40, "Pi": 1 << 50, "Ei": 1 << 60,
	}[text[len(digits):]]
	number, err := strconv.ParseFloat(digits, 64)
	if err != nil || !known {
		return fmt.Errorf("%q is not a quantity", text)
	}
	*q = quantity(math.Round(number * unit * float64(one)))
	return nil
}

// MarshalJSON writes a form that UnmarshalJSON reads.
func (q quantity) MarshalJSON() ([]byte, error) {
	return json.Marshal(strconv.FormatFloat(float64(q), 'f', 0, 64) + "m")
}

// amounts are by resource.
type amounts map[string]quantity

func (a amounts) add(other amounts, times quantity) {
	for name, amount := range other {
		a[name] += amount * times
	}
}

func (a amounts) raiseTo(other amounts) {
	for name, amount := range other {
		a[name] = max(a[name], amount)
	}
}
