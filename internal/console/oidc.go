package console

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/store"
)

const (
	// attemptCookie holds a secret and the page to come back to, while the browser is at the issuer.
	attemptCookie  = "drover-login"
	attemptLife    = 15 * time.Minute
	issuerPatience = 10 * time.Second
	// renewalMargin is how long before its end an ID token is renewed, so that it outlasts the request.
	renewalMargin = 20 * time.Second
)

// An issuer is an OIDC provider as it describes itself now.
type issuer struct {
	oauth2.Config
	verifier *oidc.IDTokenVerifier
}

func (v *visit) issuer(ctx context.Context) (*issuer, error) {
	given := v.Gate.Settings.OIDC
	if given.Issuer == "" {
		return nil, api.Errorf(api.CodeNotFound, "this server has no OIDC issuer").WithRemedy("Sign in with a token.")
	}
	provider, err := oidc.NewProvider(ctx, given.Issuer)
	if err != nil {
		return nil, v.issuerDown(err)
	}
	var offers struct {
		Scopes []string `json:"scopes_supported"`
	}
	_ = provider.Claims(&offers) // Without them, only what all issuers have is asked for.
	scopes := append([]string{oidc.ScopeOpenID, "email"}, given.Scopes...)
	for _, scope := range []string{"profile", "groups"} {
		if slices.Contains(offers.Scopes, scope) {
			scopes = append(scopes, scope)
		}
	}
	scheme := "http://"
	if v.secure() {
		scheme = "https://"
	}
	return &issuer{verifier: provider.Verifier(&oidc.Config{ClientID: given.Audience}), Config: oauth2.Config{
		ClientID: given.Audience, ClientSecret: given.ClientSecret, Endpoint: provider.Endpoint(),
		RedirectURL: cmp.Or(given.Redirect, scheme+v.r.Host+"/login/callback"), Scopes: slices.Compact(slices.Sorted(slices.Values(scopes))),
	}}, nil
}

func (v *visit) issuerDown(cause error) error {
	v.Logger.WarnContext(v.ctx, "the OIDC issuer does not answer", "error", cause)
	return api.Errorf(api.CodeUnavailable, "%s does not answer", v.Gate.Settings.OIDC.Issuer).WithRemedy("Try again, or sign in with a token.")
}

// atIssuer runs a step of signing in. Anyone can ask for one, so they are paced.
func (v *visit) atIssuer(next string, step func(context.Context, *issuer) (string, error)) (page, error) {
	address := v.r.RemoteAddr[:max(strings.LastIndexByte(v.r.RemoteAddr, ':'), 0)]
	if v.Gate.PaceStranger(strings.Trim(address, "[]")) > 0 {
		return page{}, api.Errorf(api.CodeRateLimited, "there have been too many attempts from your address").WithRemedy("Try again in a minute.")
	}
	ctx, cancel := context.WithTimeout(v.ctx, issuerPatience)
	defer cancel()
	var to string
	found, err := v.issuer(ctx)
	if err == nil {
		to, err = step(ctx, found)
	}
	if err != nil {
		return v.login(next, api.AsError(err)), nil
	}
	return page{redirect: to}, nil
}

// beginOIDC derives the state, the nonce and PKCE's verifier from one cookie, so any replica can finish.
func (v *visit) beginOIDC() (page, error) {
	next := within(v.field("next"))
	return v.atIssuer(next, func(_ context.Context, i *issuer) (string, error) {
		s := newSecret()
		v.setCookie(attemptCookie, string(s)+"."+base64.RawURLEncoding.EncodeToString([]byte(next)), attemptLife)
		return i.AuthCodeURL(s.digest("state"), oidc.Nonce(s.digest("nonce")), oauth2.S256ChallengeOption(s.digest("verifier"))), nil
	})
}

func (v *visit) finishOIDC() (page, error) {
	text, encoded, begun := strings.Cut(v.cookie(attemptCookie), ".")
	decoded, _ := base64.RawURLEncoding.DecodeString(encoded)
	s, next := secret(text), within(string(decoded))
	if !begun || v.field("state") != s.digest("state") {
		return v.login(next, api.Errorf(api.CodeUnauthenticated, "that sign-in was not begun in this browser, or took too long").WithRemedy("Try again.")), nil
	}
	v.setCookie(attemptCookie, "", -time.Second)
	if code := v.field("error"); code != "" {
		return v.login(next, api.Errorf(api.CodeUnauthenticated, "the issuer refused: %s", cmp.Or(v.field("error_description"), code))), nil
	}
	return v.atIssuer(next, func(ctx context.Context, i *issuer) (string, error) {
		token, err := i.Exchange(ctx, v.field("code"), oauth2.VerifierOption(s.digest("verifier")))
		begun, id, err := v.granted(ctx, i, token, err)
		if err == nil && id.Nonce != s.digest("nonce") {
			err = api.Errorf(api.CodeUnauthenticated, "the ID token was made for another sign-in")
		}
		if err != nil {
			return "", err
		}
		return next, v.signIn(begun)
	})
}

// granted reads the issuer's answer to a code or a refresh token.
func (v *visit) granted(ctx context.Context, i *issuer, token *oauth2.Token, err error) (session, *oidc.IDToken, error) {
	if refusal, refused := errors.AsType[*oauth2.RetrieveError](err); refused && refusal.Response.StatusCode < http.StatusInternalServerError {
		return session{}, nil, api.Errorf(api.CodeUnauthenticated, "the issuer refused: %s", cmp.Or(refusal.ErrorCode, refusal.Response.Status)).
			WithRemedy("Try again. If it lasts, check the server's --oidc-audience and DROVER_OIDC_CLIENT_SECRET.")
	}
	if err != nil {
		return session{}, nil, v.issuerDown(err)
	}
	credential, _ := token.Extra("id_token").(string)
	id, err := i.verifier.Verify(ctx, credential)
	if err != nil {
		return session{}, nil, api.Errorf(api.CodeUnauthenticated, "the issuer gave no valid ID token")
	}
	return session{Credential: credential, Refresh: token.RefreshToken, Expires: id.Expiry}, id, nil
}

// renewed returns a session with a new ID token if one can be had. An issuer may take each refresh
// token only once, so a session's requests share one attempt.
func (v *visit) renewed(s secret) (session, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(v.ctx), issuerPatience)
	defer cancel()
	_, err, _ := v.refreshes.Do(s.name(), func() (any, error) { return nil, v.renew(ctx, s) })
	// After a refusal, another replica may have been quicker.
	found, unread := v.storedSession(v.ctx, s)
	if unread == nil && api.HasCode(err, api.CodeUnavailable) && found.Expires.Before(time.Now()) {
		return found, err
	}
	return found, unread
}

func (v *visit) renew(ctx context.Context, s secret) error {
	old, err := v.storedSession(ctx, s)
	if err != nil || time.Until(old.Expires) >= renewalMargin {
		return err
	}
	i, err := v.issuer(ctx)
	if err != nil {
		return err
	}
	token, err := i.TokenSource(ctx, &oauth2.Token{RefreshToken: old.Refresh}).Token()
	fresh, _, err := v.granted(ctx, i, token, err)
	if err != nil {
		return err
	}
	return v.update(ctx, func(tx *store.Tx) error { return tx.UpdateSession(ctx, s.name(), seal(s, "session", fresh)) })
}
