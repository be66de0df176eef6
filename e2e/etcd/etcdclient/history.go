//go:build e2e

package etcdclient

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/drover/drover/e2e/harness"
)

// An attempt is one request. A retry is a new attempt with a new value.
type attempt struct {
	client int
	write  bool
	// value is what was written or read. It is empty for a key that does not exist.
	key, value   string
	began, ended time.Duration
	err          error
}

// lostWrites returns the acknowledged values that the ledger lacks.
func lostWrites(history []attempt, ledger map[string]bool) []string {
	var lost []string
	for _, a := range history {
		if a.write && a.err == nil && !ledger[a.value] {
			lost = append(lost, a.value)
		}
	}
	return lost
}

// linearizable checks each key as a register. A write that failed may have happened all the same.
// If the ledger has it, it did, at any time after it began. If not, nobody may have read it.
func linearizable(history []attempt, ledger map[string]bool) error {
	byKey := map[string][]porcupine.Operation{}
	for _, a := range history {
		operation := porcupine.Operation{ClientId: a.client, Input: a, Call: int64(a.began), Return: int64(a.ended)}
		switch {
		case a.err == nil:
		case a.write && ledger[a.value]:
			operation.Return = math.MaxInt64
		default:
			continue
		}
		byKey[a.key] = append(byKey[a.key], operation)
	}
	register := porcupine.Model{
		Init: func() any { return "" },
		Step: func(state, input, _ any) (bool, any) {
			a := input.(attempt)
			return a.write || a.value == state, a.value
		},
	}
	for key, operations := range byKey {
		if result := porcupine.CheckOperationsTimeout(register, operations, harness.Patience); result != porcupine.Ok {
			return fmt.Errorf("the linearizability of the %d operations on %s is %s", len(operations), key, result)
		}
	}
	return nil
}

// A gap is the time between two of the writer's acknowledgements.
type gap struct {
	from, length time.Duration
	errors       []string
}

// widestGap looks between two acknowledgements.
func widestGap(history []attempt, from, to time.Duration) (widest gap) {
	present := gap{from: from}
	for _, a := range history {
		switch {
		case a.client != writer || a.ended <= from || a.ended > to:
		case a.err != nil:
			present.errors = slices.Compact(append(present.errors, a.err.Error()))
		default:
			if present.length = a.ended - present.from; present.length > widest.length {
				widest = present
			}
			present = gap{from: a.ended}
		}
	}
	return widest
}
