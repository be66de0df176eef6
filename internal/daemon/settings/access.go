package settings

import "github.com/drover/drover/api"

// Access says who may call a server, and how much. The zero value holds the defaults.
type Access struct {
	// Certificate and Key are PEM files.
	Certificate, Key string
	OIDC             OIDC
	// Rate is the requests a second that each caller may make. Five times as many may come at once.
	Rate int
	// BodyMiB limits a JSON body, and UploadMiB any other.
	BodyMiB, UploadMiB int64
	// AuditAge is how long the audit log keeps an entry.
	AuditAge api.Duration
}

// The defaults of Access.
const (
	DefaultRate      = 200
	DefaultBodyMiB   = 32
	DefaultUploadMiB = 16 << 10
	DefaultAuditAge  = "400d"
)

// OIDC names a provider whose ID tokens are taken.
type OIDC struct {
	Issuer, Audience string
	// Roles are each ROLE[@PROJECT]:CLAIM=VALUE.
	Roles []string
	// The rest are for the console, whose client ID is the audience. Redirect is by default below
	// the address that the browser used.
	ClientSecret, Redirect string
	Scopes                 []string
}
