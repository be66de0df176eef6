package plan

import (
	"slices"

	"github.com/drover/drover/internal/model"
)

// passTrust returns the next pass from one trust to another: all accept the new CA, then all
// present it, and then the old one is dropped.
func passTrust(have, want model.Trust) model.Trust {
	if len(have.Trusted) == 0 {
		return want
	}
	union := slices.Clone(have.Trusted)
	for _, authority := range want.Trusted {
		if !slices.Contains(union, authority) {
			union = append(union, authority)
		}
	}
	switch {
	case len(union) > len(have.Trusted):
		return model.Trust{Signer: have.Signer, Trusted: union}
	case have.Signer != want.Signer:
		return model.Trust{Signer: want.Signer, Trusted: have.Trusted}
	}
	return want
}

// trustNarrows reports whether the next pass only drops CAs. The state says what all members
// accept, so that pass is stored when it begins and not when it is met.
func trustNarrows(have, want model.Trust) bool {
	if len(have.Trusted) == 0 {
		return len(want.Trusted) > 0
	}
	return !have.Equal(want) && have.Signer == want.Signer && passTrust(have, want).Equal(want) &&
		len(want.Trusted) <= len(have.Trusted)
}

// followCA makes the target trust the CA that its spec names. A change of CA comes to rest with
// both trusted and the old one signing, until the rotation is finished.
func followCA(target *model.Target) {
	signer, next := target.Trust.Signer, target.Trust.Newest()
	fresh := len(target.Trust.Trusted) == 0
	switch tls := target.Spec.TLS; {
	case tls != nil && tls.CA != nil:
		next = model.Authority{CertRef: tls.CA.Cert.Ref, KeyRef: tls.CA.Key.Ref}
	case next.Generation > 0:
	case signer.Generation > 0:
		next = signer
	default:
		next = generateCA(target)
	}
	if fresh || next == signer {
		target.Trust = model.Trust{Signer: next, Trusted: []model.Authority{next}}
		return
	}
	target.Trust.Trusted = []model.Authority{signer, next}
}

func generateCA(target *model.Target) model.Authority {
	target.Authorities++
	return model.Authority{Generation: target.Authorities}
}

func rotating(trust model.Trust) bool { return trust.Newest() != trust.Signer }
