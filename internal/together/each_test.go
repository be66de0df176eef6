package together

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/drover/drover/api"
)

func TestEachKeepsAPanicToItsItem(t *testing.T) {
	work := []func() error{func() error { explode(); return nil }, func() error { return io.EOF }, func() error { return nil }}
	errs := Each(work, 1, func(_ int, do func() error) error { return do() })
	if !api.HasCode(errs[0], api.CodeInternal) || !strings.Contains(api.AsError(errs[0]).Log, "explode") {
		t.Errorf("the panic gave %v", errs[0])
	}
	if !errors.Is(errs[1], io.EOF) || errs[2] != nil {
		t.Errorf("the others gave %v", errs[1:])
	}
}
