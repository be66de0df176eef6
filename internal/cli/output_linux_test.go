package cli

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestOutputThatCannotBeWritten(t *testing.T) {
	gone, pipe, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	gone.Close()
	defer pipe.Close()
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer full.Close()
	for _, c := range []struct {
		line string
		to   *os.File
		want int
	}{
		{"restart coord --yes", pipe, exitDone},
		{"operation retry orphan", pipe, exitDone},
		{"maintenance start coord defragment", pipe, exitDone},
		{"restart coord --yes", full, exitDone},
		{"status", full, exitFailed},
		{"logs coord main-1", full, exitFailed},
	} {
		command := exec.CommandContext(t.Context(), "drover", strings.Fields(c.line)...)
		command.Env, command.Stdout, command.Stderr = append(os.Environ(), "WORK="+t.TempDir()), c.to, c.to
		if err := command.Run(); command.ProcessState.ExitCode() != c.want {
			t.Errorf("%s into %s: %v, want status %d", c.line, c.to.Name(), err, c.want)
		}
	}
}
