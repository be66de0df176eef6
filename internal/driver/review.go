package driver

import (
	"fmt"

	"github.com/drover/drover/api"
)

// A Review collects the problems of one spec. Paths are relative to the spec.
type Review struct{ Problems []api.Problem }

// Refuse adds a problem that keeps the spec from being applied.
func (r *Review) Refuse(path, format string, args ...any) {
	r.Add(api.Problem{Path: path, Message: fmt.Sprintf(format, args...)})
}

// Warn adds one that does not.
func (r *Review) Warn(path, format string, args ...any) {
	r.Add(api.Problem{Path: path, Message: fmt.Sprintf(format, args...), Warning: true})
}

// Add takes what another check found.
func (r *Review) Add(problems ...api.Problem) { r.Problems = append(r.Problems, problems...) }

// Invalid is the error for problems that show only beside a cluster's state.
func Invalid(problems ...api.Problem) error {
	return &api.Error{Code: api.CodeInvalid, Message: "the spec is not valid", Problems: problems}
}
