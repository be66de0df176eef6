package artifact

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
)

// copyPlugin is the last that copies a jar without reading its POM, whose parent a repository may lack.
const copyPlugin = "org.apache.maven.plugins:maven-dependency-plugin:2.8"

// A pomBuild configures copyPlugin.
type pomBuild struct {
	Artifact string `xml:"plugins>plugin>artifactId"`
	Version  string `xml:"plugins>plugin>version"`
	Items    []jar  `xml:"plugins>plugin>configuration>artifactItems>artifactItem"`
}

// downloadExact fetches the jars that the recipe names, and no others.
func (m maven) downloadExact(ctx context.Context, job job, scratch scratch, progress func(string)) error {
	project := newPOM()
	project.Build = &pomBuild{Artifact: "maven-dependency-plugin", Version: "2.8"}
	for _, name := range m.recipe.Jars {
		project.Build.Items = append(project.Build.Items, newJar(name, job.version.String()))
	}
	for _, name := range slices.Sorted(maps.Keys(m.recipe.Extras)) {
		project.Build.Items = append(project.Build.Items, newJar(name, m.recipe.Extras[name]))
	}
	_, err := m.run(ctx, scratch, project, progress, copyPlugin+":copy", "-DoutputDirectory="+filepath.Join(scratch.tree, m.recipe.Into))
	return err
}

// listed is the check of an exact recipe, for which no POM may be read.
func (m maven) listed(ctx context.Context, job job, scratch scratch) error {
	offered, err := m.versions(ctx, scratch)
	if err == nil && !slices.Contains(offered, job.version) {
		return unknownVersion(job.version, offered)
	}
	return err
}
