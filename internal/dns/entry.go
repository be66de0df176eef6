package dns

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// noteMark begins the text of the record that says whose a name is.
const noteMark = "drover "

// Records are what a name's owner decides.
type Records struct {
	// Addresses and Out are sorted.
	Addresses []string
	TTL       time.Duration
	// Out names the nodes that were withdrawn on purpose, and stay so until they are put back.
	Out []string
}

// An Entry is what a zone holds for one name. All but the addresses and their TTL is kept in a
// note, a TXT record that changes in the same transaction, so that a crash loses none of it.
type Entry struct {
	Records
	// Owner is the ID of the cluster that has claimed the name, if one has.
	Owner string
	// Stale is when the last answer expires that has an address that is gone, or a longer TTL.
	Stale time.Time
	// Pending is the TTL of such answers while they may still be given, so that Stale has yet to be set.
	Pending time.Duration

	// six is set once the owner has published an IPv6 address. Until then AAAA records are another's.
	six bool
	// note is the text as it was read, and neighbours are the other TXT records beside it.
	note       string
	neighbours []string
	// strangers describes the records at the name that are not among Addresses.
	strangers []string
}

// Left returns how long resolvers may still give an address that has been withdrawn.
func (e Entry) Left(now time.Time) time.Duration { return max(e.Pending, e.Stale.Sub(now), 0) }

// Holds reports whether the name is claimed, and gives these addresses for this long.
func (e Entry) Holds(want Records) bool {
	return e.Owner != "" && slices.Equal(e.Addresses, want.Addresses) && (e.TTL == want.TTL || len(want.Addresses) == 0)
}

// toward returns the entry once the records are written.
func (e Entry) toward(owner string, want Records) Entry {
	drops := slices.ContainsFunc(e.Addresses, func(address string) bool { return !slices.Contains(want.Addresses, address) })
	if drops || e.TTL > want.TTL {
		e.Pending = max(e.Pending, e.TTL, time.Second)
	}
	e.Owner, e.Records = owner, want
	e.six = e.six || slices.ContainsFunc(want.Addresses, isSix)
	return e
}

func isSix(address string) bool { return strings.Contains(address, ":") }

func (e Entry) writeNote() string {
	text := noteMark + "cluster=" + e.Owner
	if len(e.Out) > 0 {
		text += " out=" + strings.Join(e.Out, ",")
	}
	if !e.Stale.IsZero() {
		text += fmt.Sprint(" stale=", e.Stale.Unix())
	}
	if e.Pending > 0 {
		text += fmt.Sprint(" pending=", int64(e.Pending/time.Second))
	}
	if e.six {
		text += " ipv6"
	}
	return text
}

func (e *Entry) readNote(text string) {
	e.note = text
	for field := range strings.FieldsSeq(text) {
		key, value, _ := strings.Cut(field, "=")
		number, _ := strconv.ParseInt(value, 10, 64)
		switch key {
		case "cluster":
			e.Owner = value
		case "out":
			e.Out = slices.Sorted(strings.SplitSeq(value, ","))
		case "stale":
			e.Stale = time.Unix(number, 0)
		case "pending":
			e.Pending = time.Duration(number) * time.Second
		case "ipv6":
			e.six = true
		}
	}
}
