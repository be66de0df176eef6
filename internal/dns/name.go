package dns

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/libdns/libdns"

	"github.com/drover/drover/api"
)

// A Name is one name in a service's zone, as one cluster sees it. It is not safe for concurrent use.
type Name struct {
	service           Service
	zone, name, owner string
	now               func() time.Time
	// written is set while the last change of the addresses went through this value.
	written bool
}

// NewName does no I/O. The name is whole, and owner is a cluster's ID.
func NewName(service Service, zone, name, owner string, now func() time.Time) *Name {
	return &Name{service: service, zone: api.PlainName(zone) + ".", name: api.PlainName(name), owner: owner, now: now}
}

// NoteName returns where a name's note is.
func NoteName(name string) string {
	if parent, wild := strings.CutPrefix(name, "*."); wild {
		return "_drover-any." + parent
	}
	return "_drover." + name
}

func (n *Name) relative(name string) string { return libdns.RelativeName(name+".", n.zone) }

// Read returns what the zone holds now.
func (n *Name) Read(ctx context.Context) (Entry, error) {
	entry, err := n.readNote(ctx, false)
	if err == nil && entry.Owner == "" && len(entry.neighbours) > 0 {
		entry, err = n.readNote(ctx, true)
	}
	if err != nil {
		return Entry{}, err
	}
	// No wildcard covers a name that has a note below it.
	records, err := n.service.Lookup(ctx, n.zone, n.relative(n.name), entry.Owner == "", typeA, typeAAAA, typeCNAME)
	for _, record := range records {
		address, notOne := netip.ParseAddr(record.Data)
		switch {
		case record.Type == typeAAAA && entry.Owner != "" && !entry.six:
		case notOne == nil:
			entry.Addresses, entry.TTL = append(entry.Addresses, address.String()), max(entry.TTL, record.TTL)
		default:
			entry.strangers = append(entry.strangers, record.Type+" "+record.Data)
		}
	}
	slices.Sort(entry.Addresses)
	return entry, err
}

func (n *Name) readNote(ctx context.Context, exact bool) (entry Entry, err error) {
	records, err := n.service.Lookup(ctx, n.zone, n.relative(NoteName(n.name)), exact, typeTXT)
	for _, record := range records {
		if strings.HasPrefix(record.Data, noteMark) && entry.Owner == "" {
			entry.readNote(record.Data)
		} else {
			entry.neighbours = append(entry.neighbours, record.Data)
		}
	}
	return entry, err
}

// Contested says why the name may not be changed, if so. One that nobody has claimed is free while it
// leads to nothing but the cluster's own addresses.
func (n *Name) Contested(entry Entry, own []string) *api.Error {
	if entry.Owner != "" && entry.Owner != n.owner {
		return api.Errorf(api.CodeFailed, "%s belongs to another cluster, whose ID is %s", n.name, entry.Owner).
			WithRemedy("Choose another name. If that cluster is gone, delete the name's records and the TXT record %s.", NoteName(n.name))
	}
	foreign := slices.Clone(entry.strangers)
	for _, address := range entry.Addresses {
		if entry.Owner == "" && !slices.Contains(own, address) {
			foreign = append(foreign, address)
		}
	}
	if len(foreign) == 0 {
		return nil
	}
	return api.Errorf(api.CodeFailed, "%s has records that Drover did not make (%s)", n.name, strings.Join(foreign, ", ")).
		WithRemedy("Choose another name, or delete them. To keep them yourself, set dns.manual to true.")
}

// Write takes an entry that was just read, and is not contested, to the records. It adds addresses
// before it removes any. Until synced is true it must be repeated, and the entry stays Pending.
func (n *Name) Write(ctx context.Context, entry Entry, want Records) (_ Entry, synced bool, err error) {
	both := want
	both.Addresses = slices.Compact(slices.Sorted(slices.Values(slices.Concat(entry.Addresses, want.Addresses))))
	if len(both.Addresses) > max(len(entry.Addresses), len(want.Addresses)) {
		if entry, err = n.put(ctx, entry, entry.toward(n.owner, both)); err != nil {
			return entry, false, err
		}
	}
	// A change that another process left pending is made again, since only its maker can ask after it.
	if !entry.Holds(want) || !slices.Equal(entry.Out, want.Out) || entry.Pending > 0 && !n.written {
		if entry, err = n.put(ctx, entry, entry.toward(n.owner, want)); err != nil {
			return entry, false, err
		}
	}
	if synced, err = n.service.InSync(ctx); !synced || entry.Pending == 0 {
		return entry, synced, err
	}
	settled := entry
	// The note has whole seconds, and so has a resolver's count.
	if expiry := n.now().Add(entry.Pending + 2*time.Second).Truncate(time.Second); expiry.After(entry.Stale) {
		settled.Stale = expiry
	}
	settled.Pending = 0
	entry, err = n.put(ctx, entry, settled)
	return entry, err == nil, err
}

// put returns the entry that is known to stand.
func (n *Name) put(ctx context.Context, was, next Entry) (Entry, error) {
	next.note, n.written = next.writeNote(), false
	records := n.addressRecords(next.Addresses, next.TTL)
	for _, text := range append([]string{next.note}, next.neighbours...) {
		records = append(records, libdns.RR{Name: n.relative(NoteName(n.name)), Type: typeTXT, TTL: next.TTL, Data: text})
	}
	if _, err := n.service.SetRecords(ctx, n.zone, records); err != nil {
		return was, err
	}
	// Setting records leaves alone a type of which there is none any more.
	left := slices.DeleteFunc(slices.Clone(was.Addresses), func(old string) bool {
		return slices.ContainsFunc(next.Addresses, func(address string) bool { return isSix(address) == isSix(old) })
	})
	if len(left) > 0 {
		if _, err := n.service.DeleteRecords(ctx, n.zone, n.addressRecords(left, was.TTL)); err != nil {
			return was, err
		}
	}
	n.written = true
	return next, nil
}

func (n *Name) addressRecords(addresses []string, ttl time.Duration) []libdns.Record {
	var records []libdns.Record
	for _, address := range addresses {
		record := libdns.RR{Name: n.relative(n.name), Type: typeA, TTL: ttl, Data: address}
		if isSix(address) {
			record.Type = typeAAAA
		}
		records = append(records, record)
	}
	return records
}

// Remove deletes the addresses and the note, if the name is the cluster's.
func (n *Name) Remove(ctx context.Context) error {
	entry, err := n.Read(ctx)
	if err != nil || entry.Owner != n.owner {
		return err
	}
	note := libdns.RR{Name: n.relative(NoteName(n.name)), Type: typeTXT, Data: entry.note}
	_, err = n.service.DeleteRecords(ctx, n.zone, append(n.addressRecords(entry.Addresses, entry.TTL), note))
	return err
}
