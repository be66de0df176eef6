package cli

import (
	"github.com/spf13/pflag"

	"github.com/drover/drover/internal/daemon/settings"
)

// addAccessFlags adds those of drover server that say who may call it, and how much.
func addAccessFlags(flags *pflag.FlagSet, given *settings.Access) {
	flags.StringVar(&given.Certificate, "tls-cert", "", "serve TLS with the certificate chain in this `FILE`, which is read again when it changes")
	flags.StringVar(&given.Key, "tls-key", "", "the `FILE` of the certificate's private key")
	flags.StringVar(&given.OIDC.Issuer, "oidc-issuer", "", "take ID tokens from the OIDC issuer at this `URL`")
	flags.StringVar(&given.OIDC.Audience, "oidc-audience", "", "the client `ID` that ID tokens must be meant for")
	flags.StringArrayVar(&given.OIDC.Roles, "oidc-role", nil, "give a role by a claim, by a `RULE` such as operator@shop:groups=shop-team")
	flags.StringArrayVar(&given.OIDC.Scopes, "oidc-scope", nil, "ask for this `SCOPE` too when the console signs someone in, such as offline_access")
	flags.StringVar(&given.OIDC.Redirect, "oidc-redirect", "", "the `URL` of the console's /login/callback, if a proxy hides the one that browsers use")
	flags.IntVar(&given.Rate, "rate-limit", settings.DefaultRate, "take this `COUNT` of requests a second from each caller, five times as many at once, and COUNT open streams")
	flags.Int64Var(&given.BodyMiB, "max-body", settings.DefaultBodyMiB, "refuse a JSON body of more than this many `MIB`")
	flags.Int64Var(&given.UploadMiB, "max-upload", settings.DefaultUploadMiB, "refuse an upload of more than this many `MIB`")
	flags.StringVar((*string)(&given.AuditAge), "audit-age", settings.DefaultAuditAge, "keep the audit log's entries for this `DURATION`")
}
