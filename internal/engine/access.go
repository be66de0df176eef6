package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"path"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/engine/fanout"
	"github.com/drover/drover/internal/engine/keys"
	"github.com/drover/drover/internal/engine/world"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/pki"
)

// clientName is the common name of the certificates that people are given.
const clientName = "drover-client"

// Access implements api.Service.
func (e *Engine) Access(ctx context.Context, cluster, user string) (api.Access, error) {
	record, err := e.record(ctx, cluster)
	if err != nil {
		return api.Access{}, err
	}
	return e.access(ctx, record, user)
}

func (e *Engine) ring(cluster model.Cluster) *keys.Ring {
	return keys.NewRing(e.store, cluster.ID, cluster.Name, e.now)
}

func (e *Engine) access(ctx context.Context, record model.Record, user string) (api.Access, error) {
	cluster := record.Cluster
	kind, err := e.driver(cluster.Target.Spec.Kind)
	if err != nil {
		return api.Access{}, err
	}
	identity, err := identify(kind, viewOf(record), user)
	if err != nil {
		return api.Access{}, err
	}
	credentials, err := e.credentials(ctx, record, user, identity)
	if api.HasCode(err, api.CodeNotFound) {
		return api.Access{}, notServing(cluster.Name)
	}
	if err != nil {
		return api.Access{}, err
	}
	view, err := e.observe(ctx, kind, record, false)
	if err != nil {
		return api.Access{}, err
	}
	access, nodes := kind.Access(view, credentials)
	if len(nodes) == 0 {
		return api.Access{}, notServing(cluster.Name)
	}
	// Without the note a later plan may miss a warning, which is less harm than no access now.
	_ = e.store.Publish(ctx, cluster.ID, nodes)
	return access, nil
}

// A notReady error comes of a cluster's state, and is no failure of the service.
type notReady struct{ error }

func (n notReady) Unwrap() error { return n.error }

// OfCluster marks it for the server.
func (notReady) OfCluster() {}

// ofCluster marks the failure of a call to a cluster's machines, if it may pass.
func ofCluster(err error) error {
	if api.HasCode(err, api.CodeUnavailable) {
		return notReady{err}
	}
	return err
}

func notServing(cluster string) error {
	return notReady{api.Errorf(api.CodeUnavailable, "%s has no members for clients to reach", cluster).WithRemedy("To see why: drover why %s", cluster)}
}

// identify gives the administrator's identity for no user.
func identify(kind driver.Driver, view *model.View, user string) (driver.Identity, error) {
	if administered, ok := kind.(driver.Administered); ok && user == "" {
		return administered.Administrator(), nil
	}
	if user == "" {
		return driver.Identity{CommonName: clientName}, nil
	}
	users, ok := kind.(driver.Users)
	if !ok {
		return driver.Identity{}, api.Errorf(api.CodeInvalid, "Drover keeps no users for %s clusters", view.Target.Spec.Kind).WithRemedy("Leave out --user.")
	}
	return users.Identify(view, user)
}

func (e *Engine) credentials(ctx context.Context, record model.Record, user string, identity driver.Identity) (driver.Credentials, error) {
	ring, view := e.ring(record.Cluster), viewOf(record)
	cas, err := ring.Certificates(ctx, keys.Present(view).Trusted)
	credentials := driver.Credentials{CAs: cas, User: user}
	if err == nil {
		credentials.Secrets, err = e.blanks(ctx, record)
	}
	if err == nil && identity.CommonName != "" {
		var leaf pki.Leaf
		leaf, err = ring.Client(ctx, view, "", identity)
		credentials.Cert, credentials.Key = leaf.Cert, leaf.Key
	}
	if err != nil || identity.Password == (driver.Password{}) {
		return credentials, err
	}
	credentials.Password, err = ring.Password(ctx, identity.Password)
	if api.HasCode(err, api.CodeNotFound) {
		err = notReady{api.Errorf(api.CodeUnavailable, "the user %s of %s has no password yet", user, view.Name).WithRemedy("To see why: drover why %s", view.Name)}
	}
	return credentials, err
}

// Export implements api.Service.
func (e *Engine) Export(ctx context.Context, name string, handover bool) (api.Export, error) {
	records, err := e.owned(ctx, name)
	if api.HasCode(err, api.CodeNotFound) {
		// A cluster that was made alone goes under its own name.
		if alone, missing := e.store.Record(ctx, name); missing == nil && alone.Cluster.Manifest == "" {
			records, err = []model.Record{alone}, nil
		}
	}
	if err != nil {
		return api.Export{}, err
	}
	export := api.Export{Manifest: api.Manifest{
		APIVersion: api.Version, Name: name, Providers: map[string]api.Provider{}, Clusters: map[string]api.Spec{},
	}}
	for _, record := range records {
		target := record.Cluster.Target
		if target.Delete || !target.KeepUntil.IsZero() {
			continue // Applying the export must not bring it back.
		}
		for _, secret := range target.Spec.Secrets() {
			secret.Ref = "" // It means nothing to another home.
		}
		export.Manifest.Clusters[record.Cluster.Name] = target.Spec
		maps.Copy(export.Manifest.Providers, exported(target.Providers))
	}
	if handover {
		export.Handover, err = e.handover(ctx, records)
	}
	return export, err
}

func (e *Engine) noSuchManifest(ctx context.Context, name string) error {
	names, err := e.store.ManifestNames(ctx, "", mostSuggested)
	if err != nil {
		return err
	}
	return api.Errorf(api.CodeNotFound, "no cluster belongs to a manifest %q; %s", name, model.Suggest(name, names))
}

// handover returns all that somebody needs to run a manifest's clusters without Drover.
func (e *Engine) handover(ctx context.Context, records []model.Record) (map[string][]byte, error) {
	folders := make([]map[string][]byte, len(records))
	errs := fanout.Each(records, parallelClusters, func(i int, record model.Record) (err error) {
		folders[i], err = e.handOver(ctx, record)
		return err
	})
	files := map[string][]byte{}
	for i, record := range records {
		if errs[i] != nil {
			return nil, fmt.Errorf("handing over %s: %w", record.Cluster.Name, errs[i])
		}
		for name, content := range folders[i] {
			files[path.Join(record.Cluster.Name, name)] = content
		}
	}
	return files, nil
}

// An inventory describes one cluster. Its paths are from the cluster's folder in the handover.
type inventory struct {
	Cluster string `json:"cluster"`
	Kind    string `json:"kind"`
	Version string `json:"version"`
	// Signer is the certificate of the CA that signs the members' own.
	Signer string            `json:"signer,omitempty"`
	Client map[string]string `json:"client"`
	Nodes  []inventoryNode   `json:"nodes"`
}

type inventoryNode struct {
	model.Node
	model.Location
	Members []string `json:"members"`
}

func (e *Engine) handOver(ctx context.Context, record model.Record) (map[string][]byte, error) {
	cluster, view, ring := record.Cluster, viewOf(record), e.ring(record.Cluster)
	list := inventory{
		Cluster: cluster.Name, Kind: cluster.Target.Spec.Kind, Version: cluster.Target.Spec.Version,
		Client: map[string]string{}, Nodes: inventoryNodes(cluster),
	}
	files := map[string][]byte{}
	authorities, err := ring.Existing(ctx, view)
	if err != nil {
		return nil, err
	}
	for i, authority := range authorities {
		ca, err := ring.CA(ctx, authority)
		if err != nil {
			return nil, err
		}
		stem := fmt.Sprintf("ca/%d", i+1)
		files[stem+".crt"] = ca.CertPEM()
		if files[stem+".key"], err = ca.KeyPEM(); err != nil {
			return nil, err
		}
		if authority == keys.Present(view).Signer {
			list.Signer = stem + ".crt"
		}
	}
	if err := handOverSecrets(ctx, ring, cluster, files); err != nil {
		return nil, err
	}
	if err := e.handOverPackage(ctx, cluster.Target.Spec, files); err != nil {
		return nil, err
	}
	// A cluster that never came up has no access, and is still handed over.
	access, err := e.access(ctx, record, "")
	if err != nil && !api.HasCode(err, api.CodeUnavailable) {
		return nil, err
	}
	maps.Copy(list.Client, access.Variables)
	for variable, name := range access.FileVariables {
		list.Client[variable] = path.Join("client", name)
	}
	for name, content := range access.Files {
		files[path.Join("client", name)] = content
	}
	text, err := json.MarshalIndent(list, "", "  ")
	files["inventory.json"] = append(text, '\n')
	return files, err
}

// handOverSecrets adds all but the cluster's main CAs that Drover generated for it.
func handOverSecrets(ctx context.Context, ring *keys.Ring, cluster model.Cluster, files map[string][]byte) error {
	passwords, passwordsErr := ring.Passwords(ctx)
	cas, casErr := ring.PurposeCAs(ctx)
	dataKeys, keysErr := ring.DataKeys(ctx, cluster)
	for pattern, secrets := range map[string]map[string][]byte{"passwords/%s.txt": passwords, "ca/%s.pem": cas, "keys/%s.key": dataKeys} {
		for name, secret := range secrets {
			files[fmt.Sprintf(pattern, url.PathEscape(name))] = secret
		}
	}
	return cmp.Or(passwordsErr, casErr, keysErr)
}

func inventoryNodes(cluster model.Cluster) []inventoryNode {
	members := map[string][]string{}
	for _, id := range slices.Sorted(maps.Keys(cluster.State.Members)) {
		members[id.Node()] = append(members[id.Node()], id.Name())
	}
	nodes := []inventoryNode{}
	for _, name := range world.Nodes(cluster.Target, cluster.State) {
		if machine := cluster.State.Machines[name]; machine.Created {
			nodes = append(nodes, inventoryNode{machine.Node, machine.Location, append([]string{}, members[name]...)})
		}
	}
	return nodes
}
