package mesh

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/drover/drover/internal/model"
)

// A layout is a mesh as one of its machines sees it.
type layout struct {
	model.MeshSettings
	digest string
	key    wgtypes.Key
	self   netip.Addr
	peers  []peer
	// login is the port of its own sshd, if that is not 22.
	login int
}

type peer struct {
	name    string
	key     wgtypes.Key
	address netip.Addr
	// ways are where its tunnel may listen, likeliest first.
	ways  []netip.AddrPort
	login int
}

// layout has its digest set even if it fails, once the mesh could be read.
func (f Folder) layout() (layout, error) {
	mesh, err := f.Read()
	if err != nil {
		return layout{}, err
	}
	l := layout{MeshSettings: mesh.MeshSettings, digest: model.Digest(mesh)}
	if l.key, err = f.key(); err != nil {
		return l, errors.New("this machine's key cannot be read")
	}
	own := l.key.PublicKey().String()
	at := slices.IndexFunc(mesh.Peers, func(p model.Peer) bool { return p.Key == own })
	if at < 0 {
		return l, errors.New("this machine's key is not among the mesh's")
	}
	for i, given := range mesh.Peers {
		parsed, err := parsePeer(given, mesh.Peers[at], mesh.Port)
		if err != nil {
			return l, fmt.Errorf("the peer %s: %w", given.Node, err)
		}
		if i == at {
			l.self, l.login = parsed.address, parsed.login
		} else {
			l.peers = append(l.peers, parsed)
		}
	}
	return l, nil
}

func parsePeer(given, self model.Peer, port int) (parsed peer, err error) {
	parsed.name, parsed.login = given.Node, given.LoginPort
	if parsed.key, err = wgtypes.ParseKey(given.Key); err != nil {
		return parsed, err
	}
	if parsed.address, err = netip.ParseAddr(given.Address); err != nil {
		return parsed, err
	}
	for _, way := range given.Ways(self) {
		if address, err := netip.ParseAddr(way); err == nil {
			parsed.ways = append(parsed.ways, netip.AddrPortFrom(address, uint16(port)))
		}
	}
	return parsed, nil
}
