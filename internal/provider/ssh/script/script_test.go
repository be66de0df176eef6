package script

import (
	"os/exec"
	"strings"
	"testing"
)

func run(t *testing.T, input string) string {
	shell := exec.Command("/bin/sh", "-c", command)
	shell.Dir, shell.Stdin = t.TempDir(), strings.NewReader(input)
	output, _ := shell.CombinedOutput()
	return string(output)
}

func TestEveryByteArrivesAsText(t *testing.T) {
	value := `'\'' \c \0101 %s $(echo x) `
	for char := 1; char < 256; char++ {
		value += string([]byte{byte(char), '7'})
	}
	if got := run(t, line(Call("printf", "%s", value).code)); got != value {
		t.Errorf("got %q, and want %q", got, value)
	}
}

func TestAJobThatWasCutShortDoesNotRun(t *testing.T) {
	job := line(Call("echo", "ran").code)
	if got := run(t, job+strings.TrimSuffix(job, "\n")); got != "ran\n" {
		t.Errorf("got %q", got)
	}
}

// Between single quotes, csh reads exclamation marks and line ends, and fish backslashes.
func TestEveryLoginShellReadsTheCommandAlike(t *testing.T) {
	if strings.ContainsAny(reader, "'!\\\n") {
		t.Errorf("%s is not plain", reader)
	}
}
