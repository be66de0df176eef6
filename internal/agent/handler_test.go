package agent

import "testing"

func TestReloadWaitsUntilTheSignalIsHandled(t *testing.T) {
	r := newRig(t)
	// It ignores the signal until the files have been switched, just after which one is sent.
	bundle := r.bundle("v1", `trap '' USR2; echo ready; until grep -q v2 live/tls/key; do sleep 0.02; done; sleep 0.1
		trap 'echo reloaded' USR2; while :; do sleep 0.02; done`)
	bundle.Run.ReloadSignal = "USR2"
	first := r.run(bundle)
	r.awaitFile(logName, "ready")
	bundle.Digests.Whole, bundle.Live["tls/key"] = "v2", []byte("v2")
	must(t, r.Stage(r.ctx, "app", bundle))
	must(t, r.Reload(r.ctx, "app", "v2"))
	r.awaitFile(logName, "reloaded")
	r.untouched(first)
}
