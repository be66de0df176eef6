package host

import "context"

// A Recorder is a Host or an Agent that keeps its cluster's record for a restored database to read.
type Recorder interface {
	// Record returns what was last kept. It needs no epoch.
	Record(ctx context.Context) (Record, error)
	// KeepRecord durably replaces the record, under the fence.
	KeepRecord(ctx context.Context, sealed []byte) error
}

// A Record is what a machine knows of its cluster as a whole.
type Record struct {
	// Epoch is that of the machine's fence.
	Epoch int64 `json:"epoch,omitempty"`
	// Sealed means nothing to the machine. It is empty if none was ever kept.
	Sealed []byte `json:"sealed,omitempty"`
}

const (
	verbRecord     verb = "record"
	verbKeepRecord verb = "keep-record"
)

var _ Recorder = (*Client)(nil)

// Record implements Recorder. An agent from before records has none.
func (c *Client) Record(ctx context.Context) (Record, error) {
	answer, err := c.call(ctx, request{Verb: verbRecord}, nil)
	if err != nil && err.Error() == unknownVerb(verbRecord).Error() {
		return Record{}, nil
	}
	return answer.Record, err
}

// KeepRecord implements Recorder.
func (c *Client) KeepRecord(ctx context.Context, sealed []byte) error {
	return c.do(ctx, request{Verb: verbKeepRecord, Sealed: sealed})
}

func dispatchRecord(ctx context.Context, agent Agent, ask request) (Record, error) {
	recorder, ok := agent.(Recorder)
	switch {
	case !ok:
		return Record{}, unknownVerb(ask.Verb)
	case ask.Verb == verbRecord:
		return recorder.Record(ctx)
	}
	return Record{}, recorder.KeepRecord(ctx, ask.Sealed)
}
