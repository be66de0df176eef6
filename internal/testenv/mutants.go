package testenv

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
)

// Seed gives a fuzz test its inputs, each with the same mutants at every run. So plain go test
// makes a short run that cannot be flaky.
func Seed[Input string | []byte](f *testing.F, inputs ...Input) {
	const mutants = 300
	random := rand.New(rand.NewPCG(1, 1))
	for _, input := range inputs {
		f.Add(input)
		for range mutants {
			mutant := []byte(input)
			for range 1 + random.IntN(3) {
				mutant = mutate(random, mutant)
			}
			f.Add(Input(mutant))
		}
	}
}

func mutate(random *rand.Rand, data []byte) []byte {
	if len(data) == 0 {
		return data
	}
	words := []string{"", "null", "-1", "0", "1e99", "99999999999999999999", "[]", "{}", "[[a]]", "{a: b}", "*a", "&a ", "\"", "\x00", "\xff", "é", "\n", ": ", "../"}
	from := random.IntN(len(data))
	to := min(from+random.IntN(12), len(data))
	switch random.IntN(4) {
	case 0:
		return slices.Concat(data[:from], []byte{byte(random.IntN(256))}, data[from+1:])
	case 1:
		lines := bytes.SplitAfter(data, []byte("\n"))
		lines[random.IntN(len(lines))] = slices.Clone(lines[random.IntN(len(lines))])
		return bytes.Join(lines, nil)
	case 2:
		// A whole value, so that the rest still parses.
		if start := bytes.Index(data[from:], []byte(": ")); start >= 0 {
			from += start + 2
			to = from + max(bytes.IndexAny(data[from:], ",}\n"), 0)
		}
	}
	return slices.Concat(data[:from], []byte(words[random.IntN(len(words))]), data[to:])
}
