package sandbox

import (
	"net/netip"
	"testing"
)

func TestSubnetsAvoidWhatIsInUse(t *testing.T) {
	for want, used := range map[string][]string{
		"10.223.254.0/23": {"192.168.0.0/16"},
		"10.192.0.0/23":   {"10.223.255.7/32"},
		"172.31.254.0/23": {"10.0.0.0/8"},
		"":                {"10.0.0.0/8", "172.16.0.0/12", "198.18.0.0/15"},
	} {
		var prefixes []netip.Prefix
		for _, text := range used {
			prefixes = append(prefixes, netip.MustParsePrefix(text))
		}
		var got string
		for first := range freeSubnets(prefixes, 4095) {
			got = first.String()
			break
		}
		if got != want {
			t.Errorf("with %v in use the first is %q, want %q", used, got, want)
		}
	}
}
