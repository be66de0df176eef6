package manifest

import (
	"reflect"

	"github.com/drover/drover/api"
)

// A draft is the documents of one name, merged.
type draft struct {
	manifest api.Manifest
	// outline has the first document's entries, with the clusters and providers of all.
	outline *node
	faulted pathSet
}

// An assembler merges documents into manifests.
type assembler struct {
	decoder
	drafts []*draft
	byName map[string]*draft
	// owners holds where each cluster is defined. Its name is unique among all manifests.
	owners map[string]place
}

func assemble(documents []*node, options Options, faults *report) ([]*draft, error) {
	a := assembler{
		decoder: decoder{options: options, catalog: catalog{}, faults: faults},
		byName:  map[string]*draft{}, owners: map[string]place{},
	}
	for _, document := range documents {
		if faults.full() || !isManifest(document, faults) {
			continue
		}
		if err := a.add(document); err != nil {
			return nil, err
		}
	}
	return a.drafts, nil
}

// isManifest gives a document of some other format one fault, not one for each of its fields.
func isManifest(document *node, faults *report) bool {
	if document.shape != shapeMap {
		if document.shape != shapeFaulty {
			faults.addf(document.at, "", "expected a manifest, found %s; one starts with apiVersion: %s", document.shape, api.Version)
		}
		return false
	}
	if _, hasClusters := document.find("clusters"); !hasClusters && document.textOf("rollout") != "" {
		faults.addf(document.at, "", "is a rollout, and not a manifest; to check it: drover rollout start -f FILE --dry-run")
		return false
	}
	version := document.textOf("apiVersion")
	if version == "" || version == api.Version {
		return true
	}
	faults.addf(document.locate("apiVersion"), "apiVersion", "%s", wrongAPIVersion(version))
	return false
}

func (a *assembler) add(document *node) error {
	into := a.draftFor(document)
	clusters, providers := section(document, "clusters"), section(document, "providers")
	if total := len(into.manifest.Clusters) + len(clusters.entries); total > api.MaxClusters {
		return overLimit{document.locate("clusters").fault("clusters", tooManyClusters(total))}
	}
	var part api.Manifest
	a.faulted, a.providers = &pathSet{}, providers
	a.decode(entry{at: document.at, value: document}, "", reflect.ValueOf(&part).Elem())
	for path := range a.faulted.paths {
		// What one document lacks must not hide the faults in another's clusters.
		if path != "clusters" {
			into.faulted.add(path)
		}
	}

	for _, e := range clusters.entries {
		if first, defined := a.owners[e.key]; defined {
			a.faults.addf(e.at, join("clusters", e.key), "the cluster is also defined at %s; keep one, or rename one", first)
			continue
		}
		a.owners[e.key] = e.at
		into.manifest.Clusters[e.key] = part.Clusters[e.key]
		section(into.outline, "clusters").add(e)
	}
	for _, e := range providers.entries {
		a.addProvider(into, e, part.Providers[e.key])
	}
	return nil
}

// addProvider lets each document repeat the providers that it uses.
func (a *assembler) addProvider(into *draft, e entry, provider api.Provider) {
	outline := section(into.outline, "providers")
	if first, defined := outline.find(e.key); defined {
		if !reflect.DeepEqual(into.manifest.Providers[e.key], provider) {
			a.faults.addf(e.at, join("providers", e.key), "the provider is defined differently at %s; keep one, or rename one", first.at)
		}
		return
	}
	if into.manifest.Providers == nil {
		into.manifest.Providers = map[string]api.Provider{}
	}
	into.manifest.Providers[e.key] = provider
	outline.add(e)
}

func (a *assembler) draftFor(document *node) *draft {
	name := document.textOf("name")
	if known, ok := a.byName[name]; ok {
		return known
	}
	created := &draft{
		manifest: api.Manifest{APIVersion: api.Version, Name: name, Clusters: map[string]api.Spec{}},
		outline:  &node{shape: shapeMap, at: document.at},
	}
	for _, key := range []string{"apiVersion", "name", "providers", "clusters"} {
		created.outline.add(entry{key: key, at: document.locate(key), value: &node{shape: shapeMap}})
	}
	a.byName[name], a.drafts = created, append(a.drafts, created)
	return created
}

// section returns a map in a document, which is empty if the document has no such map.
func section(document *node, key string) *node {
	if e, ok := document.find(key); ok && e.value.shape == shapeMap {
		return e.value
	}
	return &node{shape: shapeMap}
}
