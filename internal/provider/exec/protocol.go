package exec

import (
	"cmp"
	"net"
	"net/netip"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/provider"
	"github.com/drover/drover/internal/provider/cloud"
)

// protocol changes only if a program that ignores unknown fields would go wrong.
const protocol = 1

// An action is what a request asks for. It is also the program's last argument.
type action string

const (
	actionEnsure        action = "ensure"
	actionList          action = "list"
	actionDelete        action = "delete"
	actionCheck         action = "check"
	actionReshape       action = "reshape"
	actionEnsureGrounds action = "ensure-grounds"
	actionDeleteGrounds action = "delete-grounds"
)

// A request goes to the program's standard input.
type request struct {
	Protocol     int               `json:"protocol"`
	Action       action            `json:"action"`
	Installation string            `json:"installation"`
	Endpoint     string            `json:"endpoint,omitempty"`
	Network      string            `json:"network,omitempty"`
	Settings     map[string]string `json:"settings"`
	Secrets      map[string]string `json:"secrets"`
	Machine      *order            `json:"machine,omitempty"`
	Grounds      *grounds          `json:"grounds,omitempty"`
}

// An order has what the action needs: only the IDs for delete, and none of them for check.
type order struct {
	ID        string `json:"id,omitempty"`
	ClusterID string `json:"clusterId,omitempty"`
	Grounds   string `json:"grounds,omitempty"`
	Node      string `json:"node,omitempty"`
	Zone      string `json:"zone,omitempty"`
	model.Shape
	UserData string `json:"userData,omitempty"`
	LoginKey string `json:"loginKey,omitempty"`
}

func orderFor(ref cloud.Ref, shape model.Shape) *order {
	return &order{ID: ref.ID, ClusterID: ref.ClusterID, Grounds: ref.Grounds, Shape: shape}
}

type grounds struct {
	ClusterID string       `json:"clusterId"`
	Name      string       `json:"name"`
	Cluster   string       `json:"cluster,omitempty"`
	Subnet    string       `json:"subnet,omitempty"`
	Zones     []string     `json:"zones,omitempty"`
	Rules     []model.Rule `json:"rules,omitempty"`
	LoginKey  string       `json:"loginKey,omitempty"`
}

// A reply comes from the program's standard output.
type reply struct {
	Error *struct {
		Message string `json:"message"`
		Retry   bool   `json:"retry"`
	} `json:"error"`
	Platform string   `json:"platform"`
	Machine  *machine `json:"machine"`
	// Machines is nil if it was left out, which must not pass for an empty list.
	Machines *[]machine `json:"machines"`
	Others   []other    `json:"others"`
}

type machine struct {
	ID             string `json:"id"`
	CloudID        string `json:"cloudId"`
	Zone           string `json:"zone"`
	Type           string `json:"type"`
	Off            bool   `json:"off"`
	PrivateAddress string `json:"privateAddress"`
	PublicAddress  string `json:"publicAddress"`
	Translated     bool   `json:"translated"`
	SSH            string `json:"ssh"`
	Disks          map[string]struct {
		GiB    int    `json:"gib"`
		Device string `json:"device"`
	} `json:"disks"`
}

// An other is a volume, which names its machine, or a part of some grounds.
type other struct {
	Kind      string `json:"kind"`
	CloudID   string `json:"cloudId"`
	Name      string `json:"name"`
	Machine   string `json:"machine"`
	ClusterID string `json:"clusterId"`
	Grounds   string `json:"grounds"`
}

// problem names the field that cannot be used, or nothing.
func (m machine) problem() string {
	for field, address := range map[string]string{"privateAddress": m.PrivateAddress, "publicAddress": m.PublicAddress} {
		if _, err := netip.ParseAddr(address); address != "" && err != nil {
			return "a " + field + " that is no IP address"
		}
	}
	if host, _, err := net.SplitHostPort(m.SSH); m.SSH != "" && (err != nil || host == "") {
		return "an ssh that is not ADDRESS:PORT"
	}
	for name, disk := range m.Disks {
		if disk.GiB < 1 || disk.Device == "" || disk.Device[0] != '/' {
			return "a disk " + name + " without its gib and the path of its device"
		}
	}
	return ""
}

func (m machine) instance() cloud.Instance {
	instance := cloud.Instance{
		ID: cmp.Or(m.CloudID, m.ID), Zone: m.Zone, Type: m.Type, Running: !m.Off, Private: cmp.Or(m.PrivateAddress, m.PublicAddress),
		Public: m.PublicAddress, Translated: m.Translated, SSH: m.SSH, Disks: map[string]cloud.Attachment{},
	}
	for name, disk := range m.Disks {
		instance.Disks[name] = cloud.Attachment{GiB: disk.GiB, Devices: []string{disk.Device}}
	}
	return instance
}

func (m machine) item() api.CloudItem {
	return api.CloudItem{Kind: api.ItemMachine, ID: cmp.Or(m.CloudID, m.ID), Name: m.ID, Zone: m.Zone, ClusterID: provider.ClusterOf(m.ID), MachineID: m.ID}
}

// item reports whether the other says all that is needed to judge and remove it.
func (o other) item() (api.CloudItem, bool) {
	item := api.CloudItem{Kind: o.Kind, ID: o.CloudID, Name: o.Name}
	switch o.Kind {
	case api.ItemVolume:
		item.ClusterID, item.MachineID = provider.ClusterOf(o.Machine), o.Machine
		return item, o.CloudID != "" && o.Machine != ""
	case api.ItemFirewall, api.ItemNetwork, api.ItemKey:
		item.ClusterID, item.Grounds = o.ClusterID, o.Grounds
		return item, o.CloudID != "" && o.ClusterID != "" && o.Grounds != ""
	default:
		return item, false
	}
}
