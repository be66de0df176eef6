package route

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/drover/drover/api"
)

const config = `# Settings that Drover does not know are passed over.
Include conf.d/*
Match exec "false" host db*
  User wrong
Host db? !db9
	HostName=%h.Example.com   # a comment
	ProxyJump gate
Host gate
  Port = 2200
  ProxyJump ops@[2001:db8::1]:2022
Host loop1
  ProxyJump loop2
Host loop2
  ProxyJump loop1
Host tunnel
  ProxyCommand nc %h %p
Host *.inner
  ProxyJump door.inner
Match host *.example.com !originalhost db2
  User dba
Host *
  User plain
`

func TestRoutes(t *testing.T) {
	home := t.TempDir()
	if err := os.MkdirAll(filepath.Join(home, ".ssh", "conf.d"), 0o700); err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{"config": config, "conf.d/a": "Host named\r\nHostKeyAlias Old\r\nPort 23\r\n"} {
		if err := os.WriteFile(filepath.Join(home, ".ssh", name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	gate := "ops@[2001:db8::1]:2022=[2001:db8::1]:2022 plain@gate:2200=[gate]:2200 "
	for _, test := range []struct {
		host api.Host
		want string
	}{
		{api.Host{Address: "192.0.2.1:22"}, "plain@192.0.2.1:22=192.0.2.1"},
		{api.Host{Address: "2001:db8::2", User: "me"}, "me@[2001:db8::2]:22=2001:db8::2"},
		{api.Host{Address: "DB1"}, gate + "dba@db1.example.com:22=db1.example.com"},
		{api.Host{Address: "db2:99", Bastion: "none"}, "plain@db2.example.com:99=[db2.example.com]:99"},
		{api.Host{Address: "db9", Bastion: "a,b@c"}, "plain@a:22=a b@c:22=c plain@db9:22=db9"},
		{api.Host{Address: "named"}, "plain@named:23=old"},
		{api.Host{Address: "x.inner"}, "plain@door.inner:22=door.inner plain@x.inner:22=x.inner"},
		{api.Host{Address: "tunnel", Bastion: "gate"}, gate + "plain@tunnel:22=tunnel"},
		{api.Host{Address: "tunnel"}, "your SSH settings reach tunnel through a ProxyCommand, which Drover does not run"},
		{api.Host{Address: "loop1"}, "the way to loop2 leads through more than 8 bastions"},
		{api.Host{Address: "a b"}, `"a b" is not the address of a host`},
	} {
		hops, err := NewSettings(home, func(string) string { return "" }).To(api.Provider{}, test.host)
		var got []string
		for _, hop := range hops {
			got = append(got, hop.User+"@"+hop.Address+"="+hop.KeyName)
		}
		if err != nil {
			got = []string{api.AsError(err).Message}
		}
		if strings.Join(got, " ") != test.want {
			t.Errorf("%+v gives %q, and should give %q", test.host, got, test.want)
		}
	}
}
