package haproxy

import (
	"strings"
	"testing"
)

func TestHostileValuesStayText(t *testing.T) {
	const hostile = "x\nprogram p\n command /bin/sh ${HOME} \"'#\\"
	service := Service{ReadyPath: hostile, Backends: []Backend{
		{Name: hostile, Address: "127.0.0.1", Port: 1}, {Name: "a", Address: hostile, Port: 1}, {Name: "b", Address: "fe80::1%" + hostile, Port: 1},
	}}
	text, _ := Proxy{Status: hostile, Metrics: hostile, Frontends: []Frontend{
		{Name: hostile, Address: "::1", Port: 2, Service: service, Sticky: true}, {Name: hostile, Address: hostile, Port: 3},
	}}.config()
	if strings.ContainsAny(text, `$"'\`) || strings.Contains(text, "\nprogram") || strings.Contains(text, " command") {
		t.Fatalf("a value escaped:\n%s", text)
	}
}

func TestEveryChangeIsAReload(t *testing.T) {
	web := func(address, backend string) []Frontend {
		return []Frontend{{Name: "web", Address: address, Port: 80, Service: Service{Backends: []Backend{{Name: backend, Address: backend, Port: 80}}}}}
	}
	base, seen := Proxy{Status: "127.0.0.1:10280"}, map[string]bool{}
	for _, frontends := range [][]Frontend{
		nil, web("10.0.0.1", "10.0.0.2"), web("10.0.0.1", "10.0.0.3"),
		web("10.0.0.1", "a.invalid"), web("10.0.0.1", "b.invalid"), web("e.invalid", "a.invalid"), web("e.invalid", "b.invalid"),
		{{Name: "web", Address: "10.0.0.1", Port: 80, Sticky: true}},
	} {
		digests := Proxy{Status: base.Status, Frontends: frontends}.Bundle().Digests()
		if digests.Restart != base.Bundle().Digests().Restart || seen[digests.Live] {
			t.Errorf("%+v is not a reload", frontends)
		}
		seen[digests.Live] = true
	}
}
