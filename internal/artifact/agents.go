package artifact

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// Drover's own builds for other platforms travel as a package whose Build is Drover's version.
const (
	agentPackage = "drover"
	agentEdition = "1.0.0"
)

// LoadAgent copies a build of this release of Drover for another platform, for a bundle.
func (c *Cache) LoadAgent(ctx context.Context, release, platform, program string) (Cargo, error) {
	ref := model.ArtifactRef{Package: agentPackage, Version: agentEdition, Source: &api.Source{Kind: api.SourcePath, Path: program}}
	cargo, err := c.Load(ctx, Package{Name: agentPackage, Program: agentPackage, VersionArgs: []string{"--help"}}, ref, platform, "")
	cargo.Build = release
	return cargo, err
}

// Agents returns, by platform, the builds of a release of Drover that bundles brought.
func (c *Cache) Agents(release string) map[string]string {
	agents, latest := map[string]string{}, map[string]int64{}
	keys, _ := os.ReadDir(c.store.path(indexDir)) // A cache that cannot be read holds nothing.
	for _, key := range keys {
		if !strings.HasPrefix(key.Name(), agentPackage+"-"+agentEdition) {
			continue
		}
		for _, found := range c.store.records(key.Name()) {
			if found.Build == release && found.Imported > latest[found.Platform] && c.store.intact(found) {
				agents[found.Platform], latest[found.Platform] = filepath.Join(found.Dir, agentPackage), found.Imported
			}
		}
	}
	return agents
}
