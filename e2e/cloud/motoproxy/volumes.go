package motoproxy

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

func (p *Proxy) createVolume(form url.Values) (func() *node, *Refusal) {
	answer, refusal := p.forward(form)
	if refusal != nil {
		return nil, refusal
	}
	id := answer.get("volumeId")
	gib, _ := strconv.Atoi(form.Get("Size"))
	p.publish(id, branch("item", answer.Children...).with(leaf("status", "available")))
	return func() *node {
		if p.now(id) == nil {
			return answer.with(leaf("status", "deleted"))
		}
		return answer
	}, p.broken(p.backing.CreateDisk(id, gib))
}

func (p *Proxy) attachVolume(form url.Values) (*node, *Refusal) {
	id, device, m := form.Get("VolumeId"), form.Get("Device"), p.machines[form.Get("InstanceId")]
	switch volume := p.now(id); {
	case volume.get("status") != "available":
		return nil, refuse("VolumeInUse", "%s is already attached to an instance", id)
	case m.state != "running" && m.state != "stopped":
		return nil, refuse("IncorrectState", "Instance '%s' is not 'running'.", m.id)
	case volume.get("availabilityZone") != m.shown.get("placement/availabilityZone"):
		return nil, refuse("InvalidVolume.ZoneMismatch", "The volume '%s' is not in the same availability zone as instance '%s'", id, m.id)
	case slices.Contains(m.shown.texts("blockDeviceMapping/item/deviceName"), device):
		return nil, refuse("InvalidParameterValue", "Invalid value '%s' for unixDevice. Attachment point %[1]s is already in use", device)
	}
	answer, refusal := p.forward(form)
	if refusal != nil {
		return nil, refusal
	}
	mapping := branch("item", leaf("deviceName", device), branch("ebs", leaf("volumeId", id)))
	m.shown = m.shown.with(branch("blockDeviceMapping", append(m.shown.all("blockDeviceMapping/item"), mapping)...))
	p.show(m)
	p.refresh(id)
	return answer, p.broken(p.backing.Attach(id, m.id, "/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_vol"+strings.TrimPrefix(id, "vol-")))
}

// modifyVolume shows the new size at once, and gives it to the machine only later.
func (p *Proxy) modifyVolume(form url.Values) (*node, *Refusal) {
	const mostInADay = 4
	id := form.Get("VolumeId")
	has, _ := strconv.Atoi(p.now(id).get("size"))
	gib, _ := strconv.Atoi(form.Get("Size"))
	earlier := p.having(modifications, "volume-id", id)
	switch {
	case gib < has:
		return nil, refuse("InvalidParameterValue", "New size cannot be smaller than existing size")
	case slices.ContainsFunc(earlier, func(each *node) bool { return each.get("modificationState") != "completed" }):
		return nil, refuse("IncorrectModificationState", "Volume %s cannot be modified in modification state OPTIMIZING", id)
	case len(earlier) >= mostInADay:
		return nil, refuse("VolumeModificationRateExceeded", "You've reached the maximum modification rate per volume limit. Wait until tomorrow.")
	}
	answer, refusal := p.forward(form)
	if refusal != nil {
		return nil, refusal
	}
	p.refresh(id)
	name := modifications.prefix + id + "-" + strconv.Itoa(len(earlier))
	change := branch("item", answer.all("volumeModification")[0].Children...).with(leaf("startTime", time.Now().UTC().Format(time.RFC3339Nano)))
	reach := func(state string) { p.publish(name, change.with(leaf("modificationState", state))) }
	reach("modifying")
	p.work.Go(func() {
		p.sleep(p.options.Modify)
		p.locked(func() {
			if p.now(id) != nil {
				_ = p.broken(p.backing.GrowDisk(id, gib))
			}
			reach("optimizing")
		})
		p.sleep(p.options.Optimize)
		p.locked(func() { reach("completed") })
	})
	return answer, nil
}

func (p *Proxy) deleteVolume(form url.Values) (*node, *Refusal) {
	id := form.Get("VolumeId")
	if holder := p.now(id).get("attachmentSet/item/instanceId"); holder != "" {
		return nil, refuse("VolumeInUse", "Volume %s is currently attached to %s", id, holder)
	}
	answer, refusal := p.forward(form)
	if refusal != nil {
		return nil, refusal
	}
	p.publish(id, nil)
	return answer, p.broken(p.backing.DeleteDisk(id))
}
