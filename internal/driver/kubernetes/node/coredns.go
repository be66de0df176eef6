package node

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/driver/kubernetes/node/launch"
	"github.com/drover/drover/internal/driver/kubernetes/software"
	"github.com/drover/drover/internal/model"
)

const (
	coreDNSUser = "system:coredns"
	stubPrefix  = "stub."
)

// coreDNS has all its files live, since a reload also connects to the API afresh.
func (m machine) coreDNS() model.Bundle {
	const file = "Corefile"
	settings := launch.CoreDNS{
		Command: []string{software.CoreDNS.Program(), "-conf", inLive(file)},
		Health:  onLoopback(coreDNSHealthPort), Ready: onLoopback(coreDNSReadyPort),
	}
	return model.Bundle{
		Software: software.Refs("", m.View.Target.Spec.Source, software.CoreDNS),
		// It needs root for port 53. That is not in Listen, since the address is not there before the network.
		Run: model.Run{
			Command: launcher("coredns"), Cleanup: [][]string{launcher("coredns-cleanup")},
			Env: m.env(nil), Listen: []string{settings.Health}, ReloadSignal: "HUP", Root: true, Parent: true,
		},
		Files: []model.File{jsonFile(launchFile, settings)},
		Live:  []model.File{{Path: file, Text: m.corefile()}, kubeconfig(), m.trust(), m.client(coreDNSUser)},
	}
}

// corefile writes only what it has parsed, so no setting can be more than its value.
func (m machine) corefile() string {
	settings := m.settings(CoreDNS)
	seconds, err := cacheSeconds(settings["cache"])
	if err != nil {
		seconds = 30
	}
	common := []string{"bind " + DNSAddress(m.ServiceNetwork).String(), "errors"}
	if settings["log"] == "true" {
		common = append(common, "log")
	}
	if m.View.Target.Spec.Metrics != nil {
		common = append(common, "prometheus "+driver.HostPort(m.Address, CoreDNSMetricsPort))
	}
	domain := strconv.Quote(m.Domain)
	root := append(slices.Clone(common),
		"health "+onLoopback(coreDNSLivePort)+" {", "    lameduck 1s", "}",
		"ready "+onLoopback(coreDNSReadyPort),
		"kubernetes "+domain+" in-addr.arpa ip6.arpa {",
		"    kubeconfig "+inLive(kubeconfigFile), "    pods insecure", "    fallthrough in-addr.arpa ip6.arpa",
		// Until it has read the Services, or this time is up, the instance before it goes on serving.
		"    startup_timeout 60s", "}",
		// A cached answer would outlast the Service or the pod that it is about.
		fmt.Sprintf("cache %d {", seconds), "    disable success "+domain, "    disable denial "+domain, "}",
		"loadbalance", "reload")
	if upstream, err := resolvers(settings["forward"]); err == nil {
		root = append(root, forward(upstream)...)
	} else if m.Traits.ResolvConf != "" {
		root = append(root, forward(strconv.Quote(m.Traits.ResolvConf))...)
	}
	text := block(".", root)
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		zone, isStub := strings.CutPrefix(key, stubPrefix)
		if upstream, err := resolvers(settings[key]); isStub && isSubdomain(zone) && err == nil {
			text += block(zone, slices.Concat(common, []string{fmt.Sprintf("cache %d", seconds)}, forward(upstream)))
		}
	}
	return text
}

func forward(upstream string) []string {
	return []string{"forward . " + upstream + " {", "    max_concurrent 1000", "}", "loop"}
}

func block(zone string, lines []string) string {
	return zone + ":53 {\n    " + strings.Join(lines, "\n    ") + "\n}\n"
}

func cacheSeconds(text string) (int, error) {
	seconds, err := strconv.Atoi(text)
	if err != nil || seconds < 1 || seconds > 86400 {
		return 0, fmt.Errorf("%q is not a number of seconds from 1 to 86400", text)
	}
	return seconds, nil
}

// resolvers reads a list of them, and returns it as CoreDNS takes it.
func resolvers(text string) (string, error) {
	const most = 15
	var all []string
	for _, word := range strings.Fields(strings.ReplaceAll(text, ",", " ")) {
		resolver, err := netip.ParseAddrPort(word)
		if address, bare := netip.ParseAddr(word); bare == nil {
			resolver, err = netip.AddrPortFrom(address, 53), nil
		}
		if err != nil || resolver.Addr().Zone() != "" {
			return "", fmt.Errorf("%q is not a resolver; write IP addresses, each with a port or without, such as 192.0.2.53, 192.0.2.54:5353", word)
		}
		all = append(all, resolver.String())
	}
	if len(all) == 0 || len(all) > most {
		return "", fmt.Errorf("list from 1 to %d resolvers, such as 192.0.2.53, 192.0.2.54", most)
	}
	return strings.Join(all, " "), nil
}

// checkCoreDNS says what is wrong with a setting, if anything.
func checkCoreDNS(name, value, domain string) (err error) {
	switch zone, isStub := strings.CutPrefix(name, stubPrefix); {
	case isStub && !isSubdomain(zone):
		err = fmt.Errorf("%q is not a DNS zone; write it in lower case without the last dot, such as corp.example", zone)
	case isStub && strings.HasSuffix("."+domain, "."+zone):
		err = fmt.Errorf("%s would take over the cluster's own domain, %s; name a narrower zone", zone, domain)
	case isStub, name == "forward":
		_, err = resolvers(value)
	case name == "cache":
		_, err = cacheSeconds(value)
	case name == "log":
		_, err = boolean.parse(value)
	default:
		err = fmt.Errorf("CoreDNS has no setting %q here; %s", name, model.Suggest(name, []string{"cache", "forward", "log", stubPrefix + "ZONE"}))
	}
	return err
}
