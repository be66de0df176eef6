package motoproxy

import (
	"encoding/base64"
	"errors"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/drover/drover/e2e/cloud/backing"
)

// A machine is what the proxy knows of an instance beyond what moto does.
type machine struct {
	id, state, reason string
	// shown is moto's description.
	shown *node
	// public is kept while it is stopped, and shown only if it runs and has asked for one.
	public          netip.Addr
	exposed, backed bool
	// idle is closed when the last change asked for is over.
	idle chan struct{}
}

func (m *machine) alive() bool { return m.state != "shutting-down" && m.state != "terminated" }

func (p *Proxy) show(m *machine) {
	public, reason := "", branch("stateReason")
	if m.state == "running" && m.exposed {
		public = m.public.String()
	}
	if m.reason != "" {
		reason = branch("stateReason", leaf("code", m.reason), leaf("message", m.reason+": the launch failed"))
	}
	// AWS repeats on an instance the groups of its first interface.
	firewalls := branch("groupSet", m.shown.all("networkInterfaceSet/item/groupSet/item")...)
	p.publish(m.id, m.shown.with(branch("instanceState", leaf("name", m.state)), leaf("ipAddress", public), reason, firewalls,
		leaf("architecture", p.now(m.shown.get("imageId")).get("architecture")), branch("networkInterfaceSet")))
}

// change shows a passing state, does the slow work after that of earlier changes, and then finishes under the lock.
func (p *Proxy) change(m *machine, passing string, slow func() error, finish func()) {
	before, after := m.idle, make(chan struct{})
	m.state, m.idle = passing, after
	p.show(m)
	p.work.Go(func() {
		defer close(after)
		if before != nil {
			<-before
		}
		_ = p.broken(slow())
		p.locked(func() {
			if m.idle == after {
				finish()
				p.show(m)
			}
		})
	})
}

func (p *Proxy) run(form url.Values) (func() *node, *Refusal) {
	const mostUserData = 16 << 10
	userData, err := base64.StdEncoding.DecodeString(form.Get("UserData"))
	switch {
	case err != nil || len(userData) > mostUserData:
		return nil, refuse("InvalidParameterValue", "User data is limited to 16384 bytes, in base64")
	case p.now(form.Get("ImageId")) == nil:
		return nil, refuse(images.missing, "The image id '[%s]' does not exist", form.Get("ImageId"))
	case p.quota > 0 && p.countMachines() >= p.quota:
		return nil, refuse("VcpuLimitExceeded", "You have requested more vCPU capacity than your current vCPU limit allows.")
	}
	answer, refusal := p.forward(form)
	if refusal != nil {
		return nil, refusal
	}
	shown := answer.all("instancesSet/item")[0]
	m := &machine{id: shown.get("instanceId"), shown: shown, exposed: form.Get("NetworkInterface.1.AssociatePublicIpAddress") == "true"}
	p.machines[m.id] = m
	p.refresh(shown.get("networkInterfaceSet/item/networkInterfaceId"))
	for _, disk := range shown.all("blockDeviceMapping/item/ebs") {
		// Only moto's instances say whether a volume goes with them.
		volume := p.fetch(disk.get("volumeId"))
		held := volume.all("attachmentSet/item")[0].with(disk.all("deleteOnTermination")...)
		p.publish(disk.get("volumeId"), volume.with(branch("attachmentSet", held)))
	}
	if m.reason, p.doomed = p.doomed, ""; m.reason != "" {
		m.state = "pending"
		p.show(m)
		accepted := answer.with(branch("instancesSet", p.now(m.id)))
		_, refusal := p.power(url.Values{"Action": {"TerminateInstances"}, "InstanceId.1": {m.id}})
		return func() *node {
			defer func() { accepted = answer.with(branch("instancesSet", p.now(m.id))) }()
			return accepted
		}, refusal
	}
	p.boot(m, backing.Spec{Name: "ip-" + strings.ReplaceAll(shown.get("privateIpAddress"), ".", "-"), UserData: string(userData), Translated: true})
	return func() *node { return answer.with(branch("instancesSet", p.now(m.id))) }, nil
}

func (p *Proxy) boot(m *machine, spec backing.Spec) {
	private := netip.PrefixFrom(netip.MustParseAddr(m.shown.get("privateIpAddress")), p.rangeOf(m.shown.get("vpcId")).Bits())
	p.change(m, "pending", func() error {
		public, err := p.backing.Create(m.id, spec)
		if err != nil {
			return err
		}
		err = p.backing.Join(m.id, private)
		p.locked(func() {
			m.public, m.backed = public, true
			p.filter(m)
		})
		defer p.sleep(p.options.Boot)
		return errors.Join(err, p.backing.PowerOn(m.id))
	}, func() { m.state = "running" })
}

func (p *Proxy) power(form url.Values) (*node, *Refusal) {
	action, m := form.Get("Action"), p.machines[form.Get("InstanceId.1")]
	from := map[string][]string{"StartInstances": {"stopped", "pending", "running"}, "StopInstances": {"running", "stopping", "stopped"}}[action]
	if from != nil && !slices.Contains(from, m.state) {
		return nil, refuse("IncorrectInstanceState", "The instance '%s' is %s.", m.id, m.state)
	}
	if !m.alive() {
		return branch(action + "Response"), nil
	}
	answer, refusal := p.forward(form)
	switch {
	case refusal != nil:
	case action == "TerminateInstances":
		p.terminate(m)
	case action == "StopInstances" && m.state == "running":
		p.change(m, "stopping", func() error { return p.backing.PowerOff(m.id) }, func() { m.state = "stopped" })
	case action == "StartInstances" && m.state == "stopped" && p.doomed != "":
		m.reason, p.doomed = p.doomed, ""
		p.change(m, "pending", func() error { return nil }, func() { m.state = "stopped" })
	case action == "StartInstances" && m.state == "stopped":
		m.reason = ""
		p.change(m, "pending", func() error {
			public, err := p.backing.Renumber(m.id)
			p.locked(func() { m.public = public })
			return errors.Join(err, p.backing.PowerOn(m.id))
		}, func() { m.state = "running" })
	}
	return answer, refusal
}

// terminate frees the volumes and the interface only at the end.
func (p *Proxy) terminate(m *machine) {
	p.change(m, "shutting-down", func() error {
		var backed bool
		if p.locked(func() { backed, m.backed = m.backed, false }); !backed {
			return nil
		}
		return p.backing.Delete(m.id)
	}, func() {
		for _, id := range m.shown.texts("blockDeviceMapping/item/ebs/volumeId") {
			if p.now(id).get("attachmentSet/item/deleteOnTermination") == "true" {
				p.publish(id, nil)
			} else {
				p.publish(id, p.now(id).with(leaf("status", "available"), branch("attachmentSet")))
			}
		}
		p.publish(m.shown.get("networkInterfaceSet/item/networkInterfaceId"), nil)
		m.state = "terminated"
	})
}

func (p *Proxy) modifyInstance(form url.Values) (*node, *Refusal) {
	m := p.machines[form.Get("InstanceId")]
	if form.Has("InstanceType.Value") && m.state != "stopped" || !m.alive() {
		return nil, refuse("IncorrectInstanceState", "The instance '%s' is not in the 'stopped' state.", m.id)
	}
	answer, refusal := p.forward(form)
	if refusal == nil {
		m.shown = p.fetch(m.id)
		p.show(m)
	}
	return answer, refusal
}

func (p *Proxy) countMachines() (count int) {
	for _, m := range p.machines {
		if m.state != "terminated" {
			count++
		}
	}
	return count
}
