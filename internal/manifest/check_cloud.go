package manifest

import (
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/api"
)

var (
	regionForm = regexp.MustCompile(`^[a-z]+(-[a-z0-9]+)+$`)
	// wordForm fits what any cloud calls a type or a network.
	wordForm = regexp.MustCompile(`^[A-Za-z0-9][-A-Za-z0-9_.:/]*$`)
)

// cloudProvider checks forms alone. What the cloud has, and whether a command exists, is for a plan to find.
func (c *checker) cloudProvider(path string, provider api.Provider) {
	c.optional(path+".endpoint", provider.Endpoint, endpointProblem)
	c.optional(path+".subnet", provider.Subnet, subnetProblem)
	c.optional(path+".network", provider.Network, wordProblem)
	c.optional(path+".user", provider.User, userProblem)
	c.optional(path+".bastion", provider.Bastion, bastionProblem)
	if provider.Subnet != "" && provider.Network != "" {
		c.failf(path+".subnet", "is for a network that Drover makes, and network names one of yours; keep one")
	}
	switch provider.Kind {
	case api.HetznerProvider:
		if provider.Token == nil && !c.faulted.touches(path+".token") {
			c.failf(path+".token", "is required; write {env: HCLOUD_TOKEN} or {file: PATH}")
		}
	case api.EC2Provider:
		c.ec2Provider(path, provider)
	case api.ExecProvider:
		c.execProvider(path, provider)
	}
}

func (c *checker) ec2Provider(path string, provider api.Provider) {
	if provider.Region != "" && !regionForm.MatchString(provider.Region) {
		c.failf(path+".region", "%q is not a region's name, such as us-east-1", clip(provider.Region))
	}
	switch {
	case c.faulted.touches(path+".accessKey") || c.faulted.touches(path+".secretKey"):
	case provider.AccessKey != nil && provider.SecretKey == nil:
		c.failf(path+".secretKey", "is required with accessKey; write {env: NAME} or {file: PATH}")
	case provider.AccessKey == nil && (provider.SecretKey != nil || provider.SessionToken != nil):
		c.failf(path+".accessKey", "is required with secretKey and sessionToken; give it, or remove them to use your AWS settings")
	case provider.AccessKey != nil && provider.Profile != "":
		c.failf(path+".profile", "and accessKey both say who calls AWS; keep one")
	}
}

func (c *checker) execProvider(path string, provider api.Provider) {
	if provider.Command == "" {
		c.failf(path+".command", "is required; name the program that makes machines, such as ./machines.py")
	}
	if provider.Settings != nil {
		c.named(path+".settings", *provider.Settings)
	}
	if provider.Can != nil {
		for i, ability := range *provider.Can {
			c.oneOf(path+".can."+strconv.Itoa(i), "ability", ability, api.ExecAbilities())
		}
		c.distinct(path+".can", *provider.Can)
	}
}

// endpointProblem quotes nothing, since a URL may hold a password.
func endpointProblem(endpoint string) string {
	switch address, err := url.Parse(endpoint); {
	case err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Hostname() == "":
		return "is not an http:// or https:// address"
	case address.User != nil || address.RawQuery != "" || address.Fragment != "":
		return "holds credentials or a query, which plans and history would show; write the address alone"
	default:
		return ""
	}
}

func rangeProblem(text string) string {
	prefix, err := netip.ParsePrefix(text)
	if address, alone := netip.ParseAddr(text); alone == nil && address.Zone() == "" {
		return fmt.Sprintf("%q has no prefix length; write %s/%d for that address alone", text, address, address.BitLen())
	}
	switch {
	case err != nil:
		return fmt.Sprintf("%q is not a range of addresses, such as 192.0.2.0/24", clip(text))
	case prefix != prefix.Masked():
		return fmt.Sprintf("%q does not begin its range; did you mean %q?", text, prefix.Masked())
	default:
		return ""
	}
}

func subnetProblem(text string) string {
	const widest, narrowest = 8, 24
	if problem := rangeProblem(text); problem != "" {
		return problem
	}
	prefix := netip.MustParsePrefix(text)
	private := slices.ContainsFunc([]string{"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"}, func(block string) bool {
		within := netip.MustParsePrefix(block)
		return within.Contains(prefix.Addr()) && within.Bits() <= prefix.Bits()
	})
	if !private || prefix.Bits() > narrowest {
		return fmt.Sprintf("%q is not a private IPv4 range of /%d to /%d, such as 10.42.0.0/16", text, widest, narrowest)
	}
	return ""
}

func wordProblem(word string) string {
	const longest = 255
	if len(word) > longest || !wordForm.MatchString(word) {
		return fmt.Sprintf("%q is not a name that a cloud would give; use letters, digits and -_.:/", clip(word))
	}
	return ""
}

func imageProblem(image string) string {
	const longest = 1024
	if len(image) > longest || strings.TrimSpace(image) != image || printable(image) != image {
		return "must be an image's name or ID, on one line with no space around it"
	}
	return ""
}

func sizeProblem(size string) string {
	if _, err := api.Size(clip(size)).GiB(); err != nil {
		return err.Error()
	}
	return ""
}

// cloudPool checks a pool's machine and disks, which only a cloud can give.
func (c *checker) cloudPool(path string, pool api.Pool) {
	provider, known := c.providerOf(path, pool)
	onlyInCloud := func(path string, given bool) {
		if given && known && !provider.OnDemand() {
			c.failf(path, "is for machines in a cloud, and this pool's provider is %s; name one of the kind hetzner, ec2 or exec, or remove it", provider.Kind)
		}
	}
	if onlyInCloud(path+".machine", pool.Machine != nil); pool.Machine != nil {
		c.machine(path+".machine", *pool.Machine, pool.Zones)
	}
	for name, volume := range inOrder(pool.Volumes) {
		path := join(path+".volumes", name)
		onlyInCloud(path+".size", volume.Size != "")
		onlyInCloud(path+".type", volume.Type != "" && volume.Size == "")
		c.optional(path+".size", string(volume.Size), sizeProblem)
		c.optional(path+".type", volume.Type, wordProblem)
		switch {
		case volume.Size != "" && volume.Path != "" && !c.faulted.touches(path+".size"):
			c.failf(path+".path", "does not go with size, since Drover mounts the disk that it makes; keep one")
		case volume.Size == "" && volume.Type != "" && !c.faulted.touches(path+".size"):
			c.failf(path+".type", "is that of a disk, and the volume has none; give it a size, such as 50Gi")
		}
	}
}

func (c *checker) machine(path string, machine api.Machine, zones []string) {
	c.optional(path+".type", machine.Type, wordProblem)
	c.optional(path+".image", machine.Image, imageProblem)
	c.optional(path+".disk", string(machine.Disk), sizeProblem)
	for zone, image := range inOrder(machine.Images) {
		path := join(path+".images", zone)
		switch {
		case len(zones) == 0:
			c.failf(path, "is for one zone, and the pool names none; list them under zones, or use image")
		case !slices.Contains(zones, zone):
			c.failf(path, "%q is not one of the pool's zones; %s", clip(zone), suggest(zone, zones))
		case image == "":
			c.failf(path, "has no value; give an image or remove it")
		default:
			c.optional(path, image, imageProblem)
		}
	}
}

func (c *checker) firewall(path string, spec api.Spec) {
	if spec.Firewall == nil {
		return
	}
	inCloud := len(spec.Pools) == 0 && c.faulted.covers(path+".pools")
	for name, pool := range spec.Pools {
		provider, known := c.providerOf(join(path+".pools", name), pool)
		inCloud = inCloud || !known || provider.OnDemand()
	}
	if path += ".firewall"; !inCloud {
		c.failf(path, "is made by a cloud, and no pool is in one; remove it, and guard the hosts with a firewall of your own")
	}
	for name, ranges := range inOrder(map[string][]string{"ssh": spec.Firewall.SSH, "clients": spec.Firewall.Clients, "scrapers": spec.Firewall.Scrapers}) {
		for i, text := range ranges {
			if problem := rangeProblem(text); problem != "" {
				c.failf(join(path, name)+"."+strconv.Itoa(i), "%s", problem)
			}
		}
		c.distinct(join(path, name), ranges)
	}
}
