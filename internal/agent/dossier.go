package agent

import (
	"context"

	"github.com/drover/drover/internal/host"
)

var _ host.Recorder = agent{}

// dossier holds the cluster's record, which is sealed under a key that no machine has.
func (m machine) dossier() record[[]byte] {
	return record[[]byte]{path: m.path("cluster"), room: 16 << 10, durable: true}
}

// Record implements host.Recorder.
func (a agent) Record(context.Context) (host.Record, error) {
	fence, err := a.admitRead()
	if err != nil {
		return host.Record{}, explain(err)
	}
	sealed, err := a.dossier().read()
	return host.Record{Epoch: fence.Epoch, Sealed: sealed}, explain(err)
}

// KeepRecord implements host.Recorder.
func (a agent) KeepRecord(ctx context.Context, sealed []byte) error {
	return a.change(ctx, func() error { return a.dossier().write(sealed) })
}
