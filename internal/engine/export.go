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
	"github.com/drover/drover/internal/engine/keys"
	"github.com/drover/drover/internal/engine/world"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/together"
)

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
		export.Handover, err = e.handOverAll(ctx, records)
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

// handOverAll returns all that somebody needs to run a manifest's clusters without Drover.
func (e *Engine) handOverAll(ctx context.Context, records []model.Record) (map[string][]byte, error) {
	folders := make([]map[string][]byte, len(records))
	errs := together.Each(records, parallelClusters, func(i int, record model.Record) (err error) {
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
