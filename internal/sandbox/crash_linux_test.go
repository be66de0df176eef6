package sandbox

import (
	"bufio"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"testing"
	"time"
)

// churn makes and destroys a host until it is killed, and prints a line before each step.
func churn(network Network) {
	for ctx := context.Background(); ; {
		fmt.Println("create")
		host, err := network.Create(ctx, "one", Spec{Name: "one"})
		if fmt.Println("boot"); err == nil {
			err = host.Boot(ctx)
		}
		if fmt.Println("destroy"); err == nil {
			err = network.Destroy(ctx, "one")
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	}
}

func TestEveryStepSurvivesBeingKilled(t *testing.T) {
	network := newNetwork(t)
	for round := range 12 {
		command := exec.Command(ownProgram, "churn", network.Dir)
		command.Stderr = os.Stderr
		output, err := command.StdoutPipe()
		must(t, err)
		must(t, command.Start())
		lines := bufio.NewScanner(output)
		for range round%3 + 1 {
			lines.Scan()
		}
		time.Sleep(rand.N(30 * time.Millisecond)) // It chooses the instant, and waits for nothing.
		_ = command.Process.Kill()
		if _ = command.Wait(); command.ProcessState.Exited() {
			t.Fatal("it failed before it was killed")
		}
		if round%2 == 0 {
			host := up(t, network, Spec{Name: "one"})
			sh(t, host, "test -s /etc/machine-id")
			requireReachable(t, host)
		}
		destroyAll(t, network)
	}
}
