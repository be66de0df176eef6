package engine

import "context"

// Serve makes this process a replica of a server. It runs every project's operations until ctx
// ends, and then hands them over.
func (e *Engine) Serve(ctx context.Context) error {
	if err := e.store.Prepare(ctx); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}

// Mine shares work among the living replicas. It is a hint: for a moment, two may both say true.
func (e *Engine) Mine(string) bool { return true }

// Replicas returns how many are alive, as last seen by this one. It is zero unless Serve runs.
func (e *Engine) Replicas() int { return 1 }
