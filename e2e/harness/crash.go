//go:build e2e

package harness

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/drover/drover/api"
)

// longestJitter spreads kills over the time that a step takes.
const longestJitter = 120 * time.Millisecond

// KillAfter runs a command, and kills it at a random moment soon after so many lines of progress.
// It reports false if the command succeeded first.
func (h *Home) KillAfter(random *rand.Rand, lines int, args ...string) bool {
	h.T.Helper()
	// Most steps are quick, so short delays are the likelier.
	share := random.Float64()
	jitter := time.Duration(share * share * float64(longestJitter))
	command := h.Start(args...)
	if command.AwaitProgress(lines) {
		time.Sleep(jitter)
	}
	result := command.Kill()
	if result.Status != Killed {
		result.Exits(Done)
	}
	return result.Status == Killed
}

// KillThroughout runs a command, and kills it again and again, from before its first step to
// after its last, until its operation has succeeded. Each time it runs the same command again.
func (c *Cluster) KillThroughout(random *rand.Rand, args ...string) {
	c.T.Helper()
	const mostKills = 100
	earlier := c.Operations()
	for kills, lines := 0, 0; c.KillAfter(random, lines, args...); kills, lines = kills+1, 1+random.IntN(2) {
		operations := c.Operations()
		if len(operations) > len(earlier) && operations[0].State.Ended() {
			break
		}
		if len(operations) < len(earlier) || kills == mostKills {
			c.T.Fatalf("after %d kills, the operations are %+v", kills+1, operations)
		}
	}
	operations := c.Operations()
	Equal(c.Home, "new operations", len(operations)-len(earlier), 1)
	Equal(c.Home, "the operation's state", operations[0].State, api.OperationSucceeded)
}

// KillMidway runs a command, and kills it once, at a random moment of its steps.
func (c *Cluster) KillMidway(random *rand.Rand, args ...string) {
	c.T.Helper()
	// Without consent, a command shows its plan and changes nothing.
	var asked Outcome
	unapproved := slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return arg == "--yes" })
	c.Try(append(unapproved, "-o", "json")...).Exits(Consent).Decode(&asked)
	lines := 2 * len(asked.Plan.Clusters[0].Steps)
	c.KillAfter(random, 1+random.IntN(lines-1), args...)
}
