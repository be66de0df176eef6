package privilege

import (
	"strings"
	"testing"

	"github.com/drover/drover/api"
)

func TestWhatPatternsMatch(t *testing.T) {
	may := Set{allowed: api.Allowances{Addresses: []string{"10.0.0.0/8", "2001:db8::/32", "192.0.2.7:22", "*.example.com", "hooks.example.org:443", "*.7"}}}
	for url, want := range map[string]bool{
		"http://10.1.2.3": true, "http://[::ffff:10.1.2.3]:81": true, "http://[2001:db8::1]/": true, "http://192.0.2.7:22": true,
		"https://A.b.Example.com./x": true, "https://hooks.example.org": true,
		"http://11.0.0.1": false, "http://192.0.2.7": false, "http://hooks.example.org": false, "http://example.com": false,
		"http://badexample.com": false, "http://a.example.com.example.net": false, "http://a.example.com@example.net": false,
		"http://10.0.0.1.example.net": false, "http://167772161": false, "http://[2001:db8::1%25eth0]": false, "10.0.0.1": false, "": false,
	} {
		if err := may.URL(url); (err == nil) != want {
			t.Errorf("%q: %v", url, err)
		}
	}
	if err := may.URL("https://user:password@example.net/path?key=1"); !strings.HasPrefix(err.Error(), "only an admin may have the server call example.net:443\n") {
		t.Errorf("a refusal says: %v", err)
	}
	if may.Source("http://10.1.2.3") == nil {
		t.Error("an address that may be called may also give software")
	}
}

func TestWhatFoldersHold(t *testing.T) {
	may := Set{allowed: api.Allowances{Paths: []string{"/srv/software/"}}}
	for path, want := range map[string]bool{
		"/srv/software": true, "/srv/software/etcd": true,
		"/srv/software2": false, "/srv/software/../secret": false, "/srv/software/link/../x": false, "srv/software": false, "": false,
	} {
		if err := may.Path(path); (err == nil) != want {
			t.Errorf("%q: %v", path, err)
		}
	}
}

func TestImageArchivesAreSourcesToo(t *testing.T) {
	spec := api.Spec{Kubernetes: &api.Kubernetes{Images: &api.Images{Archives: map[string]*api.Source{
		"a": {Kind: api.SourcePath, Path: "/srv/a.tar"}, "b": {Kind: api.SourceURL, URL: "https://example.com/b.tar"},
	}}}}
	if refused := (Set{}).Reach(spec, nil); len(refused) != 2 || refused[0].Path != "kubernetes.images.archives.a" {
		t.Errorf("refused %+v", refused)
	}
	if refused := (Set{}).Reach(spec, []api.Spec{spec}); refused != nil {
		t.Errorf("what is held was refused: %+v", refused)
	}
	// What is only loaded into a container runtime is not thereby run on the server.
	if (Set{}).Reach(api.Spec{Source: spec.Kubernetes.Images.Archives["a"]}, []api.Spec{spec}) == nil {
		t.Error("an image's path passed as a source")
	}
}

func TestAllowancesAreChecked(t *testing.T) {
	good := api.Allowances{Providers: OwnProviders(), Paths: []string{"/"}, Addresses: []string{"*", "::1", "[::1]:22", "0.0.0.0/0", "*.a.b:8443"}}
	if problems := Check(good); problems != nil {
		t.Errorf("%+v", problems)
	}
	bad := api.Allowances{Providers: []string{"locl"}, Paths: []string{"here"}, Sources: []string{"https://a.b", "", "*a.b", "10.0.0.0/33", "a:0"}}
	if problems := Check(bad); len(problems) != 7 {
		t.Errorf("%+v", problems)
	}
}

func TestARefusalGivesTheCommandThatAllowsJustThat(t *testing.T) {
	may := Set{project: "shop", allowed: api.Allowances{Addresses: []string{"192.0.2.1"}}}
	for flag, refusal := range map[string]error{
		"--allow-address 192.0.2.2:22,jump.example.com:2222": may.Address("192.0.2.1:22", "192.0.2.2:22", "jump.example.com:2222", "192.0.2.2:22"),
		"--allow-address '[2001:db8::1]:443'":                may.URL("https://[2001:db8::1]/hook"),
		"--allow-source example.com:443":                     may.Source("https://me:password@example.com/etcd.tgz"),
		"--allow-path /srv/etcd":                             may.Path("/srv/etcd"),
		// An admin pastes these, so they carry nothing for a shell, and no second pattern.
		"--allow-address PATTERN": may.URL("http://a,*/"),
		"--allow-source PATTERN":  may.Source("http://a;b/"),
		"--allow-path FOLDER":     may.Path("/srv/$(id)"),
	} {
		if got, want := api.AsError(refusal).Remedy, "An admin can allow it: drover project change shop "+flag; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAPackageOnAnothersMachinesGetsNoNewProducer(t *testing.T) {
	linked := func(producer string) api.Spec {
		return api.Spec{Package: &api.PackageRef{Digest: "d"}, Links: map[string]api.Link{"db": {Cluster: producer}}}
	}
	reason, held := Set{}.Provider(api.LocalProvider), []api.Spec{linked("a")}
	if refused := Widening(reason, linked("a"), held); refused != nil {
		t.Errorf("what is held was refused: %+v", refused)
	}
	if refused := Widening(reason, linked("b"), held); len(refused) != 1 || refused[0].Path != "links.db" {
		t.Errorf("refused %+v", refused)
	}
}
