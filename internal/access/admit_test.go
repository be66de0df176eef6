package access_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/daemon/settings"
	"github.com/drover/drover/internal/sim/farm"
)

func warnings(plan api.Plan, err error) string {
	if err != nil {
		return "no plan: " + err.Error()
	}
	return strings.Join(plan.Clusters[0].Warnings, "\n")
}

func TestTheServersOwnProvidersCanBePlannedButNeedAllowing(t *testing.T) {
	s := newSite(t, settings.Access{})
	operator, viewer := s.as(api.RoleOperator, "shop"), s.as(api.RoleViewer, "shop")
	for _, kind := range []string{api.LocalProvider, api.SandboxProvider} {
		spec := farm.Spec(1)
		spec.Pools["main"] = api.Pool{Count: 1, Provider: "disguised"}
		request := applying(kind, spec)
		request.Manifest.Providers = map[string]api.Provider{"disguised": {Kind: kind}}
		if got := warnings(viewer.Plan(t.Context(), request)); !strings.Contains(got, "you could not apply this") {
			t.Errorf("a viewer's plan says: %s", got)
		}
		refused(t, s.run(operator, request), api.CodeForbidden, "pools.main.provider", "drover project change shop --allow-provider "+kind)
		s.allow("shop", api.Allowances{Providers: []string{kind}})
		must(t, s.run(operator, request))
	}
	refused(t, s.run(operator, applying("plain", farm.Spec(1))), api.CodeForbidden, "local provider")
}

func TestNothingThatAManifestNamesIsReadOrCalled(t *testing.T) {
	s, ctx := newSite(t, settings.Access{}), t.Context()
	var calls atomic.Int32
	bait := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { calls.Add(1) }))
	defer bait.Close()
	operator, key, folder := s.as(api.RoleOperator, "shop"), &api.Secret{Env: "KEY", Value: []byte("key")}, t.TempDir()
	// Where the server may call is not where it may fetch software from.
	s.allow("shop", api.Allowances{Providers: []string{api.LocalProvider}, Paths: []string{folder + "/allowed"}, Addresses: []string{"127.0.0.1:1"}})
	must(t, s.run(operator, applying("coord", farm.Spec(1))))
	for path, name := range map[string]func(*api.Spec){
		"source": func(spec *api.Spec) { spec.Source = &api.Source{Kind: api.SourcePath, Path: folder + "/allowed/../x"} },
		"source:": func(spec *api.Spec) {
			spec.Source = &api.Source{Kind: api.SourceURL, URL: bait.URL, SHA256: strings.Repeat("a", 64)}
		},
		"backups.folder": func(spec *api.Spec) { spec.Backups = &api.Backups{Folder: folder + "/allowed-not"} },
		"backups.s3.endpoint": func(spec *api.Spec) {
			spec.Backups = &api.Backups{S3: &api.S3{Endpoint: bait.URL, Bucket: "bucket", AccessKey: key, SecretKey: key}}
		},
	} {
		spec := farm.Spec(1)
		name(&spec)
		request := applying("coord", spec)
		refused(t, errorOf(operator.Plan(ctx, request)), api.CodeForbidden, path)
		refused(t, s.run(operator, request), api.CodeForbidden, path)
		refused(t, errorOf(operator.FetchArtifacts(ctx, *request.Manifest)), api.CodeForbidden, path)
		refused(t, errorOf(operator.BundleArtifacts(ctx, api.BundleRequest{Manifests: []api.Manifest{*request.Manifest}})), api.CodeForbidden, path)
		refused(t, errorOf(operator.PutCluster(ctx, api.Cluster{Name: "alone", Spec: spec}, api.ChangeOptions{})), api.CodeForbidden, path)
	}
	refused(t, s.run(operator, editing("coord", fmt.Sprintf(`{"source": {"path": %q}}`, folder))), api.CodeForbidden, "source")
	refused(t, errorOf(operator.ImportArtifacts(ctx, strings.NewReader("bundle"))), api.CodeForbidden)
	if calls.Load() > 0 {
		t.Errorf("the server made %d calls", calls.Load())
	}

	// Not even an admin has it read a secret or a list of host keys.
	t.Setenv("KEY", "the server's own")
	request := onHosts("rack", api.Provider{Key: &api.Secret{Env: "KEY"}}, "192.0.2.1")
	refused(t, s.run(s.root, request), api.CodeInvalid, "has no value")
	request = onHosts("rack", api.Provider{KnownHosts: folder + "/known_hosts"}, "192.0.2.1")
	refused(t, s.run(s.root, request), api.CodeForbidden, "reads no file")
}

func TestABucketWithoutKeysGetsTheServersOwnOnlyIfAllowed(t *testing.T) {
	s, ctx := newSite(t, settings.Access{}), t.Context()
	var signature atomic.Value
	bucket := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		signature.Store(r.Header.Get("Authorization"))
	}))
	defer bucket.Close()
	for _, name := range []string{"AWS_ACCESS_KEY_ID", "AWS_ACCESS_KEY", "AWS_SESSION_TOKEN"} {
		t.Setenv(name, "")
	}
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", t.TempDir()+"/absent")
	t.Setenv("AWS_CONFIG_FILE", t.TempDir()+"/absent")
	operator, spec := s.as(api.RoleOperator, "shop"), farm.Spec(1)
	spec.Backups = &api.Backups{S3: &api.S3{Endpoint: bucket.URL, Bucket: "bucket", Region: "here"}}
	allowed := api.Allowances{Providers: []string{api.LocalProvider}, Addresses: []string{bucket.Listener.Addr().String()}}
	s.allow("shop", allowed)
	refused(t, s.run(operator, applying("coord", spec)), api.CodeForbidden, "drover project change shop --allow-cloud")

	allowed.Cloud = true
	s.allow("shop", allowed)
	must(t, s.run(operator, applying("coord", spec)))
	refused(t, errorOf(operator.CreateBackup(ctx, "coord")), api.CodeFailed, "AWS_ACCESS_KEY_ID")
	t.Setenv("AWS_ACCESS_KEY_ID", "OWN")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "the server's own")
	must(t, errorOf(operator.CreateBackup(ctx, "coord")))
	if got, _ := signature.Load().(string); !strings.Contains(got, "Credential=OWN/") {
		t.Errorf("the bucket got %q", got)
	}

	// Once it is withdrawn, they serve that place and no other.
	allowed.Cloud = false
	s.allow("shop", allowed)
	must(t, s.run(operator, applying("coord", spec)))
	refused(t, s.run(operator, editing("coord", `{"backups": {"s3": {"bucket": "another"}}}`)), api.CodeForbidden, "--allow-cloud")
}

func TestASecretCannotBeBorrowedByItsRef(t *testing.T) {
	s, ctx := newSite(t, settings.Access{}), t.Context()
	key := &api.Secret{Env: "KEY", Value: []byte("the bucket's key")}
	spec := farm.Spec(1)
	spec.Backups = &api.Backups{S3: &api.S3{Endpoint: "http://127.0.0.1:1", Bucket: "bucket", AccessKey: key, SecretKey: key}}
	must(t, s.run(s.root, applying("coord", spec)))
	stored, _, err := s.root.Cluster(ctx, "coord")
	must(t, err)
	byRef := stored.Spec.Backups.S3.SecretKey
	must(t, errorOf(s.root.FetchArtifacts(ctx, *applying("fresh", stored.Spec).Manifest))) // It needs no secret.
	refused(t, s.run(s.as(api.RoleAdmin, "other"), applying("coord", stored.Spec)), api.CodeInvalid, "has no value")
	refused(t, s.run(s.as(api.RoleAdmin, "other"), onHosts("rack", api.Provider{Key: byRef}, "192.0.2.1")), api.CodeInvalid, "has no value")
	stored.Spec.TLS = &api.TLS{Trust: []*api.Secret{byRef}}
	refused(t, s.run(s.root, applying("coord", stored.Spec)), api.CodeInvalid, "tls.trust.0: has no value")
}

func TestAnOperatorLooksAfterAnAdminsClusterWithoutWideningIt(t *testing.T) {
	s, ctx := newSite(t, settings.Access{}), t.Context()
	operator, spec := s.as(api.RoleOperator, "default"), farm.Spec(3)
	spec.Backups, spec.Config = &api.Backups{Folder: t.TempDir()}, map[string]string{"log": "/var/log/old"}
	must(t, s.run(s.root, applying("coord", spec)))
	spec.Config["log"] = "/var/log/new"
	must(t, s.run(s.root, applying("coord", spec)))
	order := func(command api.Command) error {
		command.Cluster = "coord"
		return s.run(operator, ordering(command))
	}
	refused(t, order(api.Command{Verb: api.VerbRollback, Revision: 1}), api.CodeForbidden, "config.log")
	spec.Config["count"] = "5"
	must(t, s.run(operator, applying("coord", spec)))
	must(t, order(api.Command{Verb: api.VerbRollback}))
	must(t, order(api.Command{Verb: api.VerbScale, Pool: "main", Count: 5}))
	must(t, order(api.Command{Verb: api.VerbRestart}))
	must(t, order(api.Command{Verb: api.VerbReplace, Node: "main-1"}))
	for path, patch := range map[string]string{
		"config.log":     `{"config": {"log": "/etc/elsewhere"}}`,
		"config.count":   `{"config": {"count": "${file:x}"}}`,
		"env.LD_PRELOAD": `{"pools": {"main": {"env": {"LD_PRELOAD": "x"}}}}`,
		"volumes.data":   `{"pools": {"more": {"count": 1, "volumes": {"data": {"path": "/srv"}}}}}`,
		"backups.folder": `{"backups": {"folder": "/srv"}}`,
	} {
		refused(t, s.run(operator, editing("coord", patch)), api.CodeForbidden, path)
	}
	typed := make(chan api.ShellFrame, 1)
	typed <- api.ShellFrame{Command: []string{"true"}}
	close(typed)
	refused(t, errorOf(operator.Shell(ctx, "coord", "main-2", typed, io.Discard, io.Discard)), api.CodeForbidden, "a shell on main-2")

	backup, err := operator.CreateBackup(ctx, "coord")
	must(t, err)
	must(t, order(api.Command{Verb: api.VerbRestore, Backup: backup.ID}))
	refused(t, s.run(operator, ordering(api.Command{Verb: api.VerbRestore, Cluster: "twin", Backup: backup.ID})), api.CodeForbidden)
	must(t, order(api.Command{Verb: api.VerbDestroy}))
}

// onHosts asks for a cluster of one node, on a provider of these hosts.
func onHosts(name string, config api.Provider, addresses ...string) api.Request {
	spec := farm.Spec(1)
	spec.Pools["main"] = api.Pool{Count: 1, Provider: "rack"}
	request := applying(name, spec)
	for _, address := range addresses {
		config = config.WithHosts(append(config.AllHosts(), api.Host{Address: address})...)
	}
	config.Kind = api.SSHProvider
	request.Manifest.Providers = map[string]api.Provider{"rack": config}
	return request
}

func (s *site) wantIsolated(host string, want bool) {
	s.t.Helper()
	if login, reached := s.hosts.logins.Load(host); !reached || login.(api.Provider).Isolated != want {
		s.t.Errorf("%s was reached as %+v", host, login)
	}
}

func TestAProjectReachesOnlyItsAllowedHostsWithItsOwnKey(t *testing.T) {
	s := newSite(t, settings.Access{})
	operator, keyed := s.as(api.RoleOperator, "shop"), api.Provider{Key: &api.Secret{Env: "KEY", Value: []byte("key")}}
	s.allow("shop", api.Allowances{Addresses: []string{"192.0.2.0/24"}})
	behind := keyed
	behind.Bastion = "192.0.2.9,ops@198.51.100.1"
	refused(t, s.run(operator, onHosts("a", keyed, "192.0.2.1", "198.51.100.2")), api.CodeForbidden, "--allow-address 198.51.100.2")
	refused(t, s.run(operator, onHosts("a", behind, "192.0.2.1")), api.CodeForbidden, "198.51.100.1:22")
	refused(t, s.run(operator, onHosts("a", api.Provider{}, "192.0.2.1")), api.CodeForbidden, "Give the provider a key", "--allow-ssh")
	must(t, s.run(operator, onHosts("a", keyed, "192.0.2.1")))
	s.wantIsolated("192.0.2.1", true)
	must(t, s.run(operator, editing("a", `{"pools": {"main": {"env": {"ITS": "own"}}}}`)))

	// An admin who applies the same file lends it nothing.
	must(t, s.run(s.root.WithProject("shop"), onHosts("a", keyed, "192.0.2.1")))
	s.wantIsolated("192.0.2.1", true)
	s.allow("shop", api.Allowances{Addresses: []string{"192.0.2.0/24"}, SSH: true})
	must(t, s.run(operator, onHosts("b", api.Provider{}, "192.0.2.2")))
	s.wantIsolated("192.0.2.2", false)
}

func TestAnAdminsLoginServesOnlyTheAdminsHosts(t *testing.T) {
	s := newSite(t, settings.Access{})
	operator, listed := s.as(api.RoleOperator, "default"), []string{"192.0.2.1", "192.0.2.2", "192.0.2.3"}
	must(t, s.run(s.root, onHosts("a", api.Provider{}, listed...)))
	must(t, s.run(operator, onHosts("a", api.Provider{}, listed...)))
	must(t, s.run(operator, ordering(api.Command{Verb: api.VerbScale, Cluster: "a", Pool: "main", Count: 3})))
	s.wantIsolated("192.0.2.3", false)
	s.allow("default", api.Allowances{Addresses: []string{"192.0.2.0/24"}})
	refused(t, s.run(operator, onHosts("a", api.Provider{}, append(listed, "192.0.2.4")...)), api.CodeForbidden, "--allow-ssh")
	refused(t, s.run(operator, onHosts("a", api.Provider{User: "root"}, listed...)), api.CodeForbidden, "--allow-ssh")
	refused(t, s.run(operator, onHosts("b", api.Provider{}, listed...)), api.CodeForbidden, "--allow-ssh")

	// A provider that a cluster only stores is not one that it holds.
	unused := onHosts("c", api.Provider{}, "198.51.100.1")
	unused.Manifest.Clusters["c"] = farm.Spec(1)
	must(t, s.run(s.root, unused))
	must(t, s.run(operator, unused))
	refused(t, s.run(operator, editing("c", `{"pools": {"main": {"provider": "rack", "zones": null}}}`)), api.CodeForbidden, "198.51.100.1")

	// A destroy goes without the logins that it may not use.
	destroy := ordering(api.Command{Verb: api.VerbDestroy, Cluster: "a"})
	destroy.Providers = onHosts("a", api.Provider{Bastion: "198.51.100.9"}, listed...).Manifest.Providers
	must(t, s.run(operator, destroy))
	if login, _ := s.hosts.logins.Load("192.0.2.1"); login.(api.Provider).Bastion != "" {
		t.Errorf("it went through %+v", login)
	}
}

func TestAStoredKeyServesAnotherClusterOnlyIfItWasTheProjectsOwn(t *testing.T) {
	for _, maker := range []api.Role{api.RoleAdmin, api.RoleOperator} {
		s, ctx := newSite(t, settings.Access{}), t.Context()
		s.allow("default", api.Allowances{Addresses: []string{"192.0.2.0/24"}})
		operator, keyed := s.as(api.RoleOperator, "default"), api.Provider{Key: &api.Secret{Env: "KEY", Value: []byte("key")}}
		must(t, s.run(s.as(maker, "default"), onHosts("a", keyed, "192.0.2.1", "192.0.2.2")))
		backup, err := operator.CreateBackup(ctx, "a")
		must(t, err)
		file, _, err := operator.Manifest(ctx, "a")
		must(t, err)
		dry := api.ChangeOptions{DryRun: true}
		must(t, errorOf(operator.PutManifest(ctx, file, dry)))
		file.Clusters["more"] = file.Clusters["a"]
		for _, err := range []error{
			errorOf(operator.PutManifest(ctx, file, dry)),
			errorOf(operator.Plan(ctx, ordering(api.Command{Verb: api.VerbRestore, Cluster: "twin", Backup: backup.ID}))),
		} {
			if maker == api.RoleAdmin {
				refused(t, err, api.CodeForbidden, "--allow-ssh")
			} else {
				must(t, err)
			}
		}
	}
}

func TestAHostOfAnotherProjectIsNotWiped(t *testing.T) {
	s, ctx := newSite(t, settings.Access{}), t.Context()
	must(t, s.run(s.root, onHosts("a", api.Provider{}, "192.0.2.1")))
	record, err := s.Engine.Store().Record(ctx, "a")
	must(t, err)
	release := api.Release{Provider: onHosts("a", api.Provider{User: record.Cluster.ID}, "192.0.2.1").Manifest.Providers["rack"]}
	refused(t, errorOf(s.as(api.RoleOperator, "other").ReleaseHost(ctx, release)), api.CodeForbidden, "--allow-address")
	other := s.as(api.RoleAdmin, "other")
	refused(t, errorOf(other.ReleaseHost(ctx, release)), api.CodeForbidden, "claimed by another project")
	must(t, s.run(s.root, ordering(api.Command{Verb: api.VerbAbandon, Cluster: "a"})))
	refused(t, errorOf(other.ReleaseHost(ctx, release)), api.CodeForbidden, "claimed by another project")
	must(t, errorOf(s.root.ReleaseHost(ctx, release)))
}

func TestRacingSubmissionsCannotExceedAQuota(t *testing.T) {
	for _, quota := range []api.Quota{{Clusters: new(3)}, {Nodes: new(10)}} {
		s := newSite(t, settings.Access{})
		s.change("default", api.ProjectChange{Quota: &quota})
		var accepted atomic.Int32
		var racing sync.WaitGroup
		for i := range 12 {
			racing.Go(func() {
				if _, err := s.root.Submit(t.Context(), api.Submission{Request: applying(fmt.Sprint("c", i), farm.Spec(3))}); err != nil {
					refused(t, err, api.CodeQuota, "drover project change default --max-")
				} else {
					accepted.Add(1)
				}
			})
		}
		racing.Wait()
		project, err := s.root.ShowProject(t.Context(), "default")
		if err != nil || accepted.Load() != 3 || *project.Usage != (api.Holdings{Clusters: 3, Nodes: 9}) {
			t.Errorf("%d were accepted, and it has %+v; %v", accepted.Load(), project.Usage, err)
		}
	}
}

func TestAQuotaShowsInThePlanAndBlocksOnlyGrowth(t *testing.T) {
	s := newSite(t, settings.Access{})
	must(t, s.run(s.root, applying("coord", farm.Spec(5))))
	s.change("default", api.ProjectChange{Quota: &api.Quota{Clusters: new(0), Nodes: new(1)}})
	scale := func(count int) api.Request {
		return ordering(api.Command{Verb: api.VerbScale, Cluster: "coord", Pool: "main", Count: count})
	}
	if got := warnings(s.root.Plan(t.Context(), scale(7))); !strings.Contains(got, "a quota of 1 for nodes; it has 5, and this would add 2") {
		t.Errorf("the plan says: %s", got)
	}
	refused(t, s.run(s.root, scale(7)), api.CodeQuota)
	s.hosts.Destroy("coord", "main-1")
	must(t, s.run(s.root, ordering(api.Command{Verb: api.VerbReplace, Cluster: "coord", Node: "main-1"})))
	must(t, s.run(s.root, editing("coord", `{"config": {"a": "b"}}`)))
	must(t, s.run(s.root, scale(3)))
	refused(t, s.run(s.root, ordering(api.Command{Verb: api.VerbRollback, Cluster: "coord"})), api.CodeQuota)
	must(t, s.run(s.root, ordering(api.Command{Verb: api.VerbDestroy, Cluster: "coord", Keep: "1h"})))
	must(t, s.run(s.root, ordering(api.Command{Verb: api.VerbRecover, Cluster: "coord"})))
	must(t, s.run(s.root, ordering(api.Command{Verb: api.VerbDestroy, Cluster: "coord"})))
}
