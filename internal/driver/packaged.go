package driver

import (
	"context"
	"io"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/artifact"
	"github.com/drover/drover/internal/model"
)

// Packaged is implemented by the driver whose software a spec's package describes.
type Packaged interface {
	// PackagesOf is Packages for one spec. The first has the versions that Spec.Version may name.
	PackagesOf(spec api.Spec) []artifact.Package
	// Blanks is pure. It lists the secrets that Access needs in Credentials.Secrets.
	Blanks(view *model.View) []model.Blank
	// Actions is pure. It lists those of the spec's package, by name.
	Actions(spec api.Spec) ([]api.Action, error)
	// Act runs one on a cluster that has just been observed, through a session of this driver.
	Act(ctx context.Context, session Session, view *model.View, call api.ActionCall) (api.ActionResult, error)
}

// PackagesOf says how the software of a spec is obtained.
func PackagesOf(kind Driver, spec api.Spec) []artifact.Package {
	if packaged, ok := kind.(Packaged); ok {
		return append(packaged.PackagesOf(spec), kind.Packages()...)
	}
	return kind.Packages()
}

// Hooks is implemented by the engine's Network, for software that is run by scripts.
type Hooks interface {
	// RunHook is that of the member's host.
	RunHook(ctx context.Context, member model.MemberID, hook model.Hook, stdout io.Writer) (model.Outcome, error)
}
