package sandbox

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os/exec"
	"testing"

	"github.com/drover/drover/internal/testenv"
)

func TestOnlyWireGuardPassesBetweenIslands(t *testing.T) {
	_, err := exec.LookPath("bash")
	testenv.Need(t, err == nil, "the test needs bash")
	network, other, third := newNetwork(t), newNetwork(t), 2*rand.IntN(128)
	east, west := netip.MustParsePrefix(fmt.Sprintf("10.127.%d.0/24", third)), netip.MustParsePrefix(fmt.Sprintf("10.127.%d.0/24", third+1))
	from, near, far := up(t, network, Spec{Name: "a", Island: east}), up(t, network, Spec{Name: "b", Island: east}), up(t, network, Spec{Name: "c", Island: west})
	if !east.Contains(near.Address()) || !west.Contains(far.Address()) {
		t.Fatalf("the hosts have %s and %s", near.Address(), far.Address())
	}
	for to, want := range map[*Host]string{near: "2", far: "1"} {
		sh(t, from, fmt.Sprintf(`bash -c 'printf plain >/dev/udp/%s/9; printf "\4\0\0\0" >/dev/udp/%[1]s/9'`, to.Address()))
		eventually(t, want+" packets have arrived", func() bool { return sh(t, to, "grep ^Udp: /proc/net/snmp | tail -1 | cut -d' ' -f3") == want })
	}

	if must(t, network.CheckIsland(west)); other.CheckIsland(west) == nil {
		t.Error("two networks could have one island")
	}
	must(t, network.Destroy(t.Context(), "c"))
	must(t, other.CheckIsland(west))
}
