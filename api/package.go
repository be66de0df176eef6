package api

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"time"
)

// A PackageRef says which package a cluster runs. In JSON it may be NAME or NAME@VERSION.
//
// The client reads a Path or a URL, sets Digest, and sends the content in Manifest.Packages. A
// stored spec always has Name, Version and Digest, and Path and URL only say where it came from.
type PackageRef struct {
	Name    string `json:"name,omitempty" doc:"A built-in package, or one in the project's catalogue."`
	Version string `json:"version,omitempty" doc:"The package's own version. Without it a catalogue's newest is taken when first applied, and stays pinned after that."`
	Path    string `json:"path,omitempty" manifest:"path" doc:"A folder or a .tgz on this computer, relative to the manifest."`
	URL     string `json:"url,omitempty" doc:"A .tgz to download."`
	SHA256  string `json:"sha256,omitempty" doc:"The checksum that the download must have."`
	Digest  string `json:"digest,omitempty" doc:"Pins the exact files, as package show prints it and export writes it."`
}

// ParsePackageRef reads the short form: a path if it has a slash, begins with a dot or ends in
// .tgz, and otherwise NAME or NAME@VERSION.
func ParsePackageRef(text string) PackageRef {
	if strings.Contains(text, "/") || strings.HasPrefix(text, ".") || strings.HasSuffix(text, ".tgz") || strings.HasSuffix(text, ".tar.gz") {
		return PackageRef{Path: text}
	}
	name, version, _ := strings.Cut(text, "@")
	return PackageRef{Name: name, Version: version}
}

// UnmarshalJSON also takes the short form.
func (r *PackageRef) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) == nil {
		*r = ParsePackageRef(text)
		return nil
	}
	type fields PackageRef
	return json.Unmarshal(data, (*fields)(r))
}

// String names the package for people, with the start of its digest.
func (r PackageRef) String() string {
	const shown = 12
	text := strings.TrimSuffix(r.Name+"@"+r.Version, "@")
	if sum := r.Digest[strings.IndexByte(r.Digest, ':')+1:]; len(sum) >= shown {
		text += " (" + sum[:shown] + ")"
	}
	return text
}

// A CatalogueEntry is one version of a package that clusters can name.
type CatalogueEntry struct {
	Name        string `json:"name"`
	Version     string `json:"version"`
	Description string `json:"description,omitempty"`
	Digest      string `json:"digest"`
	// BuiltIn is set for a package that comes with Drover. Any other was published, By somebody.
	BuiltIn   bool      `json:"builtIn,omitempty"`
	Published time.Time `json:"published,omitzero"`
	By        string    `json:"by,omitempty"`
	// Content is the package as a .tgz. A list leaves it out.
	Content []byte `json:"content,omitempty"`
}

// A Publication adds a package to the catalogue, under the name and the version that it gives itself.
type Publication struct {
	// Content is the package as a .tgz.
	Content []byte `json:"content"`
}

// A Catalogue holds a project's packages. A version, once published, always means the same files.
type Catalogue interface {
	// Publish succeeds again for the same files.
	Publish(ctx context.Context, publication Publication) (CatalogueEntry, error)
	// Packages lists the entries by name, and the newest version first.
	Packages(ctx context.Context) ([]CatalogueEntry, error)
	// Package returns an entry with its content. The version may be LatestVersion.
	Package(ctx context.Context, name, version string) (CatalogueEntry, error)
	// RemovePackage takes a version off the list. Clusters and backups that use it keep it.
	RemovePackage(ctx context.Context, name, version string) error
}

// LatestVersion stands for the newest version of a package.
const LatestVersion = "latest"

// PackageList is the answer to Catalogue.Packages.
type PackageList struct {
	Packages []CatalogueEntry `json:"packages"`
}

var _ Catalogue = (*Client)(nil)

// Publish adds a package to the project's catalogue.
func (c *Client) Publish(ctx context.Context, publication Publication) (CatalogueEntry, error) {
	return receive[CatalogueEntry](ctx, c, withJSON(newCall(http.MethodPost, "packages"), publication).harmless())
}

// Packages lists the built-in packages and the project's.
func (c *Client) Packages(ctx context.Context) ([]CatalogueEntry, error) {
	list, err := receive[PackageList](ctx, c, newCall(http.MethodGet, "packages"))
	return list.Packages, err
}

// Package returns one version of a package, with its content.
func (c *Client) Package(ctx context.Context, name, version string) (CatalogueEntry, error) {
	return receive[CatalogueEntry](ctx, c, newCall(http.MethodGet, "packages", name, version))
}

// RemovePackage takes one version of a package off the catalogue.
func (c *Client) RemovePackage(ctx context.Context, name, version string) error {
	response, err := c.send(ctx, newCall(http.MethodDelete, "packages", name, version))
	if err != nil {
		return err
	}
	return response.Body.Close()
}
