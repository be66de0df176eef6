package together

import (
	"runtime/debug"
	"sync"

	"github.com/drover/drover/api"
)

// Each calls work for every item, at most limit at a time, and returns the errors by index.
// A panic becomes that item's error.
func Each[T any](items []T, limit int, work func(index int, item T) error) []error {
	errs := make([]error, len(items))
	slots := make(chan struct{}, limit)
	var group sync.WaitGroup
	for i, item := range items {
		slots <- struct{}{}
		group.Go(func() {
			defer func() { <-slots }()
			errs[i] = Contain(func() error { return work(i, item) })
		})
	}
	group.Wait()
	return errs
}

// Contain calls work, and turns its panic into an api.CodeInternal error.
func Contain(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			fault := api.Errorf(api.CodeInternal, "a fault in Drover: %v", cause).WithRemedy("Please report it.")
			fault.Log = string(debug.Stack())
			err = fault
		}
	}()
	return work()
}
