package dns

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/libdns/libdns"
	"github.com/libdns/rfc2136"
	wire "github.com/miekg/dns"

	"github.com/drover/drover/api"
)

// clockFudge is how many seconds the two ends' clocks may differ by.
const clockFudge = 300

// updates is a primary server that takes signed updates.
type updates struct{ provider rfc2136.Provider }

func openUpdates(ctx context.Context, settings api.RFC2136, reveal Reveal) (Service, error) {
	key, err := reveal(ctx, settings.Key)
	if err != nil {
		return nil, err
	}
	key = strings.TrimSpace(key)
	if _, err := base64.StdEncoding.DecodeString(key); err != nil {
		return nil, api.Errorf(api.CodeFailed, "the key for the DNS server %s is not in base64", settings.Address()).
			WithRemedy("Give only what stands in quotes after the word secret in the key's file.")
	}
	return &updates{rfc2136.Provider{
		Server: settings.Address(), KeyName: api.PlainName(settings.KeyName), KeyAlg: settings.KeyAlgorithm(), Key: key,
	}}, nil
}

func (u *updates) SetRecords(ctx context.Context, zone string, records []libdns.Record) ([]libdns.Record, error) {
	set, err := u.provider.SetRecords(ctx, zone, records)
	return set, u.explain(zone, err)
}

func (u *updates) DeleteRecords(ctx context.Context, zone string, records []libdns.Record) ([]libdns.Record, error) {
	deleted, err := u.provider.DeleteRecords(ctx, zone, records)
	return deleted, u.explain(zone, err)
}

func (*updates) InSync(context.Context) (bool, error) { return true, nil }

func (u *updates) Lookup(ctx context.Context, zone, name string, exact bool, types ...string) ([]libdns.RR, error) {
	var found []libdns.RR
	whole := libdns.AbsoluteName(name, zone)
	for _, kind := range types {
		question := new(wire.Msg).SetQuestion(whole, wire.StringToType[kind])
		question.RecursionDesired = false
		answer, err := u.exchange(ctx, question)
		if err == nil && !answer.Authoritative {
			err = errNotHeld
		}
		if err != nil {
			return nil, u.explain(zone, err)
		}
		for _, record := range answer.Answer {
			if header := record.Header(); strings.EqualFold(header.Name, whole) && wire.TypeToString[header.Rrtype] == kind {
				found = append(found, libdns.RR{Name: name, Type: kind, TTL: time.Duration(header.Ttl) * time.Second, Data: dataOf(record)})
			}
		}
	}
	if len(found) == 0 || !exact {
		return found, nil
	}
	// An update with nothing but a condition changes nothing, and no wildcard meets the condition.
	probe := new(wire.Msg).SetUpdate(zone)
	probe.NameUsed([]wire.RR{&wire.ANY{Hdr: wire.RR_Header{Name: whole}}})
	answer, err := u.exchange(ctx, probe)
	if err != nil || answer.Rcode == wire.RcodeNameError {
		return nil, u.explain(zone, err)
	}
	return found, nil
}

func dataOf(record wire.RR) string {
	if text, ok := record.(*wire.TXT); ok {
		return strings.Join(text.Txt, "")
	}
	return strings.TrimPrefix(record.String(), record.Header().String())
}

var errNotHeld = errors.New("it is not the authority for the name")

// exchange signs questions too, since a server may choose its view of a zone by the key.
func (u *updates) exchange(ctx context.Context, message *wire.Msg) (*wire.Msg, error) {
	keyName := wire.Fqdn(u.provider.KeyName)
	message.SetTsig(keyName, wire.Fqdn(u.provider.KeyAlg), clockFudge, time.Now().Unix())
	client := wire.Client{Net: "tcp", TsigSecret: map[string]string{keyName: u.provider.Key}}
	answer, _, err := client.ExchangeContext(ctx, message, u.provider.Server)
	if err == nil && answer.Rcode != wire.RcodeSuccess && answer.Rcode != wire.RcodeNameError {
		err = fmt.Errorf("it answers %s", wire.RcodeToString[answer.Rcode])
	}
	return answer, err
}

func (u *updates) explain(zone string, err error) error {
	if err == nil {
		return nil
	}
	server, zone := u.provider.Server, api.PlainName(zone)
	is := func(cause error) bool { return errors.Is(err, cause) }
	// libdns gives an answer's code only as text.
	says := func(code string) bool { return strings.Contains(err.Error(), code) }
	switch {
	case slices.ContainsFunc([]error{wire.ErrAuth, wire.ErrSig, wire.ErrSecret, wire.ErrTime, wire.ErrKeyAlg}, is) || says("NOTAUTH"):
		return api.Errorf(api.CodeFailed, "the DNS server %s does not accept the key %s for the zone %s", server, u.provider.KeyName, zone).
			WithRemedy("Check zone, keyName, algorithm and key against the server's settings, and that the two clocks agree.")
	case is(errNotHeld) || slices.ContainsFunc([]string{"REFUSED", "NOTZONE", "NOTIMP"}, says):
		return api.Errorf(api.CodeFailed, "the DNS server %s refuses a request for the zone %s: %v", server, zone, err).
			WithRemedy("It must be the zone's primary, and let the key %s change A and TXT records at the name and below it.", u.provider.KeyName)
	}
	return api.Errorf(api.CodeUnavailable, "the DNS server %s does not answer: %v", server, err)
}
