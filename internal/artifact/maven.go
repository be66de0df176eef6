package artifact

import (
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
)

// dependencyPlugin is fixed, so that a pin does not depend on which release is the newest.
const dependencyPlugin = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1"

// maven is the source registry for jars.
type maven struct {
	cache  *Cache
	recipe Maven
}

func (maven) String() string { return string(api.SourceRegistry) }

func (m maven) origin(Package) string { return "mvn " + model.Digest(m.recipe) }

func (maven) canGive(pin string) bool { return strings.HasPrefix(pin, mavenPin) }

func (m maven) check(ctx context.Context, job job) error {
	return m.cache.store.borrow(ctx, job.key(), func(scratch scratch) error {
		if m.recipe.Exact {
			return m.listed(ctx, job, scratch)
		}
		return m.orUnknown(ctx, job, scratch, m.serves(ctx, job.version, scratch))
	})
}

// serves imports the version's POM, which takes no plugin and no jar.
func (m maven) serves(ctx context.Context, version model.Version, scratch scratch) error {
	project, imported := newPOM(), newJar(m.recipe.Jars[0], version.String())
	imported.Type, imported.Scope = "pom", "import"
	project.Managed = []jar{imported}
	_, err := m.run(ctx, scratch, project, nil, "validate")
	return err
}

// orUnknown explains a failure by the version, if the repository lists others and not that one.
func (m maven) orUnknown(ctx context.Context, job job, scratch scratch, err error) error {
	if _, missed := errors.AsType[*miss](err); !missed {
		return err
	}
	if offered, listErr := m.versions(ctx, scratch); listErr == nil && !slices.Contains(offered, job.version) {
		return unknownVersion(job.version, offered)
	}
	return err
}

// versions has Maven resolve a range that holds none, which leaves the lists in its local repository.
func (m maven) versions(ctx context.Context, scratch scratch) ([]model.Version, error) {
	project, first := newPOM(), newJar(m.recipe.Jars[0], "(9998,9999)")
	project.Parent = &first
	words, err := m.run(ctx, scratch, project, nil, "--debug", "validate")
	found := regexp.MustCompile(`Using local repository at (.+)`).FindStringSubmatch(words)
	if found == nil || strings.Contains(words, "Could not transfer metadata") {
		return nil, m.unlisted(err, words)
	}
	folder := filepath.Join(strings.TrimSpace(found[1]), strings.ReplaceAll(first.Group, ".", "/"), first.Artifact)
	files, _ := os.ReadDir(folder) // Without the folder there is no list.
	var listed []string
	for _, file := range files {
		if name := file.Name(); strings.HasPrefix(name, "maven-metadata-") && strings.HasSuffix(name, ".xml") {
			var list struct {
				Versions []string `xml:"versioning>versions>version"`
			}
			if data, err := os.ReadFile(filepath.Join(folder, name)); err == nil && xml.Unmarshal(data, &list) == nil {
				listed = append(listed, list.Versions...)
			}
		}
	}
	if len(listed) == 0 {
		return nil, m.unlisted(err, words)
	}
	return parseVersions(listed), nil
}

// unlisted passes on a failure to run mvn at all. Otherwise its error is only about the range.
func (m maven) unlisted(err error, words string) error {
	if err != nil && words == "" {
		return err
	}
	return &miss{reason: "mvn got no list of the versions of " + m.recipe.Jars[0], remedy: "Check the network and Maven's settings.xml."}
}

func (m maven) newest(ctx context.Context, pkg Package, series model.Version) (newest string, err error) {
	err = m.cache.store.borrow(ctx, pkg.Name, func(scratch scratch) error {
		offered, err := m.versions(ctx, scratch)
		if err != nil {
			return err
		}
		err = unknownVersion(series, offered)
		for _, version := range slices.Backward(patchesOf(series, offered)) {
			if err = m.serves(ctx, version, scratch); err == nil {
				newest = version.String()
				break
			}
			// A mirror may list more than it serves, but a passing fault must not settle on an older patch.
			if failure, missed := errors.AsType[*miss](err); !missed || !strings.Contains(failure.reason, "Could not find") && !isWithheld(failure.reason) {
				break
			}
		}
		return err
	})
	return newest, err
}

func (m maven) obtain(ctx context.Context, job job, scratch scratch) (string, error) {
	job.progress(fmt.Sprintf("downloading %s with mvn, which can take a few minutes the first time", job))
	if err := m.download(ctx, job, scratch); err != nil {
		return "", m.orUnknown(ctx, job, scratch, err)
	}
	digest, err := host.TreeDigest(scratch.tree)
	if err != nil {
		return "", err
	}
	return mavenPin + digest, job.checkPin(m, mavenPin+digest)
}

func (m maven) download(ctx context.Context, job job, scratch scratch) error {
	progress := countLines(job, "[INFO] Downloaded from ", 40, "downloading %s: %d files so far")
	if m.recipe.Exact {
		return m.downloadExact(ctx, job, scratch, progress)
	}
	project := m.recipe.project(job.version.String())
	if !m.recipe.alone() {
		file := filepath.Join(scratch.work, "tree.txt")
		if _, err := m.run(ctx, scratch, project, progress, dependencyPlugin+":tree", "-Dverbose", "-DoutputFile="+file); err != nil {
			return err
		}
		tree, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		project = m.recipe.settle(project, string(tree))
	}
	jars := filepath.Join(scratch.work, "jars")
	_, err := m.run(ctx, scratch, project, progress, dependencyPlugin+":copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory="+jars)
	if err != nil {
		return err
	}
	if first := project.Dependencies[0]; m.recipe.alone() {
		jars = filepath.Join(jars, first.Artifact+"-"+first.Version+".jar")
	}
	return move(jars, filepath.Join(scratch.tree, m.recipe.Into))
}

// run gives each line of Maven's output to line, if that is set.
func (m maven) run(ctx context.Context, scratch scratch, project pom, line func(string), args ...string) (string, error) {
	const quietStalls = 6
	text, err := xml.Marshal(project)
	if err != nil {
		return "", err
	}
	if err := os.WriteFile(filepath.Join(scratch.work, "pom.xml"), text, 0o644); err != nil {
		return "", err
	}
	// A .mvn folder here keeps Maven from reading the options of some project above the cache.
	if err := os.MkdirAll(filepath.Join(scratch.work, ".mvn"), 0o755); err != nil {
		return "", err
	}
	options := m.cache.options
	mvn := client{name: "mvn", install: "Install Maven", settings: "Maven's settings.xml", complaint: mavenComplaint}
	return mvn.run(ctx, options, command{
		// Without --update-snapshots, Maven remembers for a day that something was missing.
		args: append([]string{"--batch-mode", "--strict-checksums", "--update-snapshots"}, args...),
		dir:  scratch.work, stall: quietStalls * options.Stall, outputLine: line,
		// The run is short, so compiling well costs more than it saves.
		environ: []string{"MAVEN_OPTS=-XX:TieredStopAtLevel=1 " + lookup(options.Environ, "MAVEN_OPTS")},
	})
}

func mavenComplaint(words string) string {
	for _, pattern := range []string{`Could not (?:find|transfer) .+`, `\[(?:ERROR|FATAL)\] +\w.+`, `\w.+`} {
		if found := regexp.MustCompile(pattern).FindString(words); found != "" {
			found, _, _ = strings.Cut(strings.TrimPrefix(found, "[ERROR] "), " -> [Help")
			found, _, _ = strings.Cut(found, " @ ")
			return found
		}
	}
	return ""
}
