package model

import (
	"errors"
	"maps"

	"github.com/drover/drover/api"
)

// Abilities say what a cloud can do to a machine in place.
type Abilities struct {
	Resize    bool `json:"resize,omitempty"`
	GrowDisks bool `json:"growDisks,omitempty"`
	Power     bool `json:"power,omitempty"`
	// Unfit lists the changes of type that are asked for and take a new machine all the same, each as from and to.
	Unfit [][2]string `json:"unfit,omitempty"`
}

// A Site is what is stored about a cluster's grounds at one provider.
type Site struct {
	// Grounds are those last asked for. They are stored before the provider is called.
	Grounds
	// Made is set once the provider has first answered, and Settled while it has answered the last request.
	Made    bool `json:"made,omitempty"`
	Settled bool `json:"settled,omitempty"`
	// InForce holds the last rules that it took, until it is settled again.
	InForce []Rule `json:"inForce,omitempty"`
}

// Through returns the site as these providers say to reach it.
func (s Site) Through(providers map[string]api.Provider) Site {
	if now, named := providers[s.Name]; named && now.Kind == s.Provider.Kind {
		now.Network, now.Subnet = s.Provider.Network, s.Provider.Subnet // These say how it was made.
		s.Provider = now
	}
	return s
}

// A Refusal is a cloud's answer that a machine cannot have a new type.
type Refusal struct {
	// Serial is that of the target that asked. A later one tries again.
	Serial int64      `json:"serial"`
	Error  *api.Error `json:"error"`
}

// ErrInUse is a provider's answer that a file system grows only while no member uses it.
var ErrInUse = errors.New("the file system cannot grow while it is in use")

// An Audience says who must reach a port.
type Audience int

// The audiences.
const (
	// Peers are the cluster's own nodes.
	Peers Audience = iota
	Scrapers
	// TrustedClients are let in without proving who they are, so by default only the private network may.
	TrustedClients
	// AnyClients must prove who they are, or are meant to be the public.
	AnyClients
)

// An Opening is a port that a firewall must let some audience reach.
type Opening struct {
	Purpose  string
	Port     int
	UDP      bool
	Audience Audience
}

// An Exposer is Rules that say which ports of a pool's nodes are not only for peers. Peers reach
// all that is in Run.Listen.
type Exposer interface {
	Openings(view *View, pool string) []Opening
}

// Confirmed returns the last shape that the provider said the machine has.
func (m Machine) Confirmed() Shape {
	if m.Had != nil {
		return *m.Had
	}
	return m.Shape
}

// Asleep reports whether Drover has powered the machine off, and asked nothing of it since.
func (m Machine) Asleep() bool { return m.Shape.Off && m.Had == nil }

// Mounted returns volumes as members see them: one with a disk of its own is at DiskPath, whatever
// its size, so that growing it restarts nothing.
func Mounted(volumes map[string]api.Volume) map[string]api.Volume {
	mounted, shared := volumes, true
	for name, volume := range volumes {
		if volume.Size == "" {
			continue
		}
		if shared {
			mounted, shared = maps.Clone(volumes), false
		}
		mounted[name] = api.Volume{Path: DiskPath(name)}
	}
	return mounted
}

// OwnSecrets returns a provider whose secrets can be changed without changing the original's.
func OwnSecrets(config api.Provider) api.Provider {
	if len(config.Secrets()) == 0 {
		return config
	}
	hosts := config.Hosts
	config.Hosts = nil
	config = Clone(config)
	config.Hosts = hosts
	return config
}
