package driver

import (
	"context"
	"crypto/tls"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// Users is implemented by the drivers of kinds whose users have credentials of their own.
type Users interface {
	// Identify says what a user's credentials are made from. An unknown user is api.CodeNotFound.
	Identify(view *model.View, user string) (Identity, error)
}

// An Identity says what goes into a user's Credentials. The zero value is the administrator's.
type Identity struct {
	// CommonName is for a client certificate. If it is empty, the user brings their own.
	CommonName string
	// Groups are its organizations, and Lifetime is how long it is good for, by default a year.
	Groups   []string
	Lifetime time.Duration
	// Password names the password, as for Passwords.
	Password Password
}

// A Password is a secret of the spec, by Ref, or else one that Drover makes and keeps under Name.
type Password struct{ Ref, Name string }

// Renderer is implemented by the drivers of kinds whose revisions keep each member's settings.
type Renderer interface {
	// Settings is pure. It returns them by node for the view's target, without secrets.
	Settings(view *model.View) map[string]string
}

// Reporter is implemented by sessions that have more to say in a status.
type Reporter interface {
	// Report follows Observe. What it cannot find out it leaves unset.
	Report(ctx context.Context, view *model.View, status *api.Status)
}

// Rester is implemented by sessions whose steps leave work going on in the software.
type Rester interface {
	// Rest follows an operation that was canceled, failed or paused. It calls such work off and
	// removes what was set up for it.
	Rest(ctx context.Context, view *model.View) error
}

// Administered is implemented by the drivers of kinds whose administrator is not a user named root.
type Administered interface {
	// Administrator says what the certificate that env gives is made from.
	Administrator() Identity
}

// Issuer is implemented by the engine's Network, for kinds with several CAs or with groups.
type Issuer interface {
	// TLSAs is Network.TLS for an identity, under the CAs for a purpose or else the cluster's own.
	// The view is the whole cluster's.
	TLSAs(ctx context.Context, view *model.View, purpose string, identity Identity) (*tls.Config, error)
}

// SecretChecker is implemented by the drivers of kinds whose secrets have a form of their own.
type SecretChecker interface {
	// CheckSecrets is pure. It looks at those that come with a Value, and quotes none.
	CheckSecrets(spec api.Spec) []api.Problem
}
