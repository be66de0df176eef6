package console

import (
	"net/http"
	"strings"
	"unicode"

	"github.com/drover/drover/api"
)

type loginView struct {
	Next string
	// Issuer is set if there is OIDC.
	Issuer  string
	Refusal *api.Error
}

func (v *visit) login(next string, refusal *api.Error) page {
	p := page{view: "login", Title: "Sign in", Data: loginView{within(next), v.Gate.Settings.OIDC.Issuer, refusal}}
	if refusal != nil {
		p.status = v.failurePage(refusal).status
		if refusal.Code == api.CodeUnauthenticated {
			p.status = http.StatusUnauthorized
		}
	}
	return p
}

func (v *visit) loginPage() (page, error) {
	next, key := v.field("next"), v.field("key")
	if v.identify() == nil {
		return page{redirect: within(next)}, nil
	}
	if v.Pass == nil || key == "" {
		return v.login(next, nil), nil
	}
	s, valid := v.Pass.redeem(key, v.r)
	if !valid {
		return v.login(next, api.Errorf(api.CodeUnauthenticated, "this link has been used, or is from another run")), nil
	}
	v.setCookie(sessionCookie, string(s), 0)
	return page{redirect: within(next)}, nil
}

func (v *visit) signInByToken() (page, error) {
	next, token := v.field("next"), strings.TrimSpace(v.r.PostFormValue("token"))
	err := error(api.Errorf(api.CodeUnauthenticated, "that is not a token"))
	// A local gate would take any.
	if v.Pass == nil && token != "" && !strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r >= unicode.MaxASCII }) {
		err = v.signIn(session{Credential: token})
	}
	if err == nil {
		return page{redirect: within(next)}, nil
	}
	refusal := api.AsError(err)
	if refusal.Code == api.CodeUnauthenticated {
		refusal.Remedy = "Check that you pasted all of it, or ask an admin for another."
	}
	return v.login(next, refusal), nil
}
