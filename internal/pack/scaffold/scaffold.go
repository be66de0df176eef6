// Package scaffold holds the package that a new one starts from.
package scaffold

import (
	_ "embed"
	"strings"
)

//go:embed files/package.yaml
var description string

//go:embed files/cluster.yaml
var example string

// ExampleName is the manifest that runs the package from its folder.
const ExampleName = "cluster.yaml"

// Files returns, by path, those of a package that runs with nothing but a shell.
func Files(name string) map[string]string {
	named := strings.NewReplacer("PACKAGE", name)
	return map[string]string{"package.yaml": named.Replace(description), ExampleName: named.Replace(example)}
}
