package kubernetes

import "testing"

func TestAHealthPageIsReducedToWhatFails(t *testing.T) {
	page := "[+]ping ok\n[-]etcd failed: reason withheld\n[+]log ok\n[-]informer-sync failed: reason withheld\nreadyz check failed"
	equal(t, "checks", failedChecks(page), "it fails the checks etcd, informer-sync")
	equal(t, "another answer", failedChecks("Unauthorized"), "Unauthorized")
}

func TestLastWordsAreTheError(t *testing.T) {
	for log, want := range map[string]string{
		"Usage:\n  kube-apiserver [flags]\nError: unknown flag: --x\n":                                 "Error: unknown flag: --x",
		"I0101 00:00:00.0 7 a.go:1] hello\nE0101 00:00:01.0 7 run.go:72] \"command failed\" err=\"x\"": `"command failed" err="x"`,
		"F0101 00:00:01.0 7 b.go:2] Error creating leases\ngoroutine 1 [running]:\nmain.main()":        "Error creating leases",
		"something else": "something else",
	} {
		equal(t, "last words", tellingLines(log), want)
	}
}
