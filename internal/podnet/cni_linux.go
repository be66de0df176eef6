package podnet

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
)

// The bridge plugin masquerades nothing, since it would do so between nodes too.
const cniTemplate = `{
  "cniVersion": "1.0.0",
  "name": %q,
  "plugins": [
    {
      "type": "bridge", "bridge": %q, "mtu": %d, "isDefaultGateway": true, "hairpinMode": true,
      "ipam": {"type": "host-local", "dataDir": %s, "ranges": [[{"subnet": %q}]]}
    },
    {"type": "portmap", "capabilities": {"portMappings": true}}
  ]
}
`

func (k *keeper) keepCNI(pods netip.Prefix, mtu int) error {
	leases, err := json.Marshal(leaseDir(k.folder))
	if err != nil {
		return err
	}
	path, want := cniFile(k.folder), fmt.Appendf(nil, cniTemplate, Name, bridgeName, mtu, leases, pods)
	if have, err := os.ReadFile(path); err == nil && bytes.Equal(have, want) {
		return nil
	}
	if err := os.MkdirAll(CNIDir(k.folder), 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", want, 0o644); err != nil {
		return err
	}
	k.log.Printf("pods get addresses in %s, and an MTU of %d", pods, mtu)
	return os.Rename(path+".new", path)
}
