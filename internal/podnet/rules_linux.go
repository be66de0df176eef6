package podnet

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/google/nftables/userdata"
	"golang.org/x/sys/unix"
)

// Offsets in the headers of IPv4 and of UDP with VXLAN.
const (
	sourceOffset      = 12
	destinationOffset = 16
	portOffset        = 2
	vniOffset         = 12
)

// peersInSet keeps a set within one netlink attribute.
const peersInSet = 1000

// A ruleset is the one table that the network has. Each rule carries a mark of the whole.
type ruleset struct {
	conn           *nftables.Conn
	table          *nftables.Table
	leaving, entry *nftables.Chain
	mark           []byte
}

func newRuleset() (*ruleset, error) {
	conn, err := nftables.New()
	table := &nftables.Table{Name: Name, Family: nftables.TableFamilyIPv4}
	return &ruleset{
		conn: conn, table: table,
		// After kube-proxy and portmap, which masquerade for reasons of their own.
		leaving: &nftables.Chain{
			Name: "leaving", Table: table, Type: nftables.ChainTypeNAT, Hooknum: nftables.ChainHookPostrouting,
			Priority: nftables.ChainPriorityRef(*nftables.ChainPriorityNATSource + 10),
		},
		entry: &nftables.Chain{
			Name: "tunnel", Table: table, Type: nftables.ChainTypeFilter, Hooknum: nftables.ChainHookInput,
			Priority: nftables.ChainPriorityFilter,
		},
	}, err
}

// keepRules masquerades what leaves the pod network, and lets only peers into the tunnel. It
// replaces the table in one transaction, so no packet sees half of it.
func (k *keeper) keepRules(config Config) error {
	r, err := newRuleset()
	if err != nil {
		return err
	}
	sum := sha256.Sum256(fmt.Append(nil, config.Pods, config.Self, config.Peers))
	r.mark = userdata.AppendString(nil, userdata.TypeComment, fmt.Sprintf("%x", sum[:8]))
	groups := slices.Collect(slices.Chunk(config.Peers, peersInSet))
	if r.holds(r.leaving, 1) && r.holds(r.entry, len(groups)+1) {
		return nil
	}
	r.clear()
	r.conn.AddTable(r.table)
	r.conn.AddChain(r.leaving)
	r.conn.AddChain(r.entry)
	r.add(r.leaving,
		within(sourceOffset, config.Self.Range, expr.CmpOpEq),
		within(destinationOffset, config.Pods, expr.CmpOpNeq),
		within(destinationOffset, netip.MustParsePrefix("224.0.0.0/4"), expr.CmpOpNeq),
		[]expr.Any{&expr.Masq{FullyRandom: true}})
	for _, peers := range groups {
		if err := r.admit(peers); err != nil {
			return err
		}
	}
	r.add(r.entry, tunnelled(), []expr.Any{&expr.Verdict{Kind: expr.VerdictDrop}})
	if err := r.conn.Flush(); err != nil {
		return err
	}
	k.log.Printf("set the nftables table %s for %d peers", Name, len(config.Peers))
	return nil
}

func deleteRules() error {
	r, err := newRuleset()
	if err != nil {
		return err
	}
	r.clear()
	return r.conn.Flush()
}

// clear adds the table first, so that deleting it cannot fail for want of one.
func (r *ruleset) clear() {
	r.conn.AddTable(r.table)
	r.conn.DelTable(r.table)
}

func (r *ruleset) holds(chain *nftables.Chain, count int) bool {
	rules, err := r.conn.GetRules(r.table, chain)
	return err == nil && len(rules) == count &&
		!slices.ContainsFunc(rules, func(rule *nftables.Rule) bool { return !bytes.Equal(rule.UserData, r.mark) })
}

func (r *ruleset) add(chain *nftables.Chain, parts ...[]expr.Any) {
	r.conn.AddRule(&nftables.Rule{Table: r.table, Chain: chain, Exprs: slices.Concat(parts...), UserData: r.mark})
}

func (r *ruleset) admit(peers []Peer) error {
	set := &nftables.Set{Table: r.table, Anonymous: true, Constant: true, KeyType: nftables.TypeIPAddr}
	var elements []nftables.SetElement
	seen := map[string]bool{}
	for _, peer := range peers {
		if !seen[peer.Address] {
			seen[peer.Address] = true
			elements = append(elements, nftables.SetElement{Key: peer.ip()})
		}
	}
	if err := r.conn.AddSet(set, elements); err != nil {
		return err
	}
	r.add(r.entry, tunnelled(), []expr.Any{
		load(expr.PayloadBaseNetworkHeader, sourceOffset, net.IPv4len),
		&expr.Lookup{SourceRegister: 1, SetName: set.Name, SetID: set.ID},
		&expr.Verdict{Kind: expr.VerdictAccept},
	})
	return nil
}

func load(base expr.PayloadBase, offset, length uint32) expr.Any {
	return &expr.Payload{DestRegister: 1, Base: base, Offset: offset, Len: length}
}

func within(offset uint32, network netip.Prefix, op expr.CmpOp) []expr.Any {
	return []expr.Any{
		load(expr.PayloadBaseNetworkHeader, offset, net.IPv4len),
		&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: net.IPv4len, Mask: net.CIDRMask(network.Bits(), 32), Xor: make([]byte, net.IPv4len)},
		&expr.Cmp{Register: 1, Op: op, Data: network.Masked().Addr().AsSlice()},
	}
}

// tunnelled matches this network's packets, and no other VXLAN on the same port.
func tunnelled() []expr.Any {
	return []expr.Any{
		&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1},
		&expr.Cmp{Register: 1, Op: expr.CmpOpEq, Data: []byte{unix.IPPROTO_UDP}},
		load(expr.PayloadBaseTransportHeader, portOffset, 2),
		&expr.Cmp{Register: 1, Op: expr.CmpOpEq, Data: binary.BigEndian.AppendUint16(nil, Port)},
		load(expr.PayloadBaseTransportHeader, vniOffset, 3),
		&expr.Cmp{Register: 1, Op: expr.CmpOpEq, Data: binary.BigEndian.AppendUint32(nil, vni)[1:]},
	}
}
