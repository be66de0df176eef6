package farm

import (
	"context"

	"github.com/drover/drover/internal/host"
)

var _ host.Recorder = (*agent)(nil)

func (a *agent) Record(context.Context) (record host.Record, err error) {
	err = a.read(func(m *machine) error {
		record = host.Record{Epoch: m.epoch, Sealed: m.record}
		return nil
	})
	return record, err
}

func (a *agent) KeepRecord(_ context.Context, sealed []byte) error {
	return a.change(func(m *machine) { m.record = sealed })
}

// DropRecords leaves all machines as if they had been made before records were kept on them.
func (f *Farm) DropRecords() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, m := range f.machines {
		m.record = nil
	}
}
