package together

import (
	"fmt"
	"io"
	"strings"
	"testing"
)

func explode() { panic("boom") }

func TestPanicReachesTheWaiterAfterTheRestHaveEnded(t *testing.T) {
	for name, run := range map[string]func(other func()){
		"group": func(other func()) {
			var group Group
			group.Go(explode)
			group.Go(other)
			group.Wait()
		},
		"errors": func(other func()) {
			var group ErrGroup
			group.SetLimit(1)
			group.Go(func() error { explode(); return nil })
			group.Go(func() error { other(); return io.EOF })
			_ = group.Wait()
		},
	} {
		t.Run(name, func(t *testing.T) {
			ran := false
			defer func() {
				if cause := fmt.Sprint(recover()); !ran || !strings.Contains(cause, "boom") || !strings.Contains(cause, "explode") {
					t.Errorf("the other ran: %v; the panic: %s", ran, cause)
				}
			}()
			run(func() { ran = true })
		})
	}
}
