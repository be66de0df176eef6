package artifact

import (
	"cmp"
	"encoding/xml"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A pom is a Maven project that builds nothing, and only names what it depends on.
type pom struct {
	XMLName xml.Name `xml:"project"`
	Model   string   `xml:"modelVersion"`
	Parent  *jar     `xml:"parent"`
	jar
	Packaging    string    `xml:"packaging"`
	Managed      []jar     `xml:"dependencyManagement>dependencies>dependency"`
	Dependencies []jar     `xml:"dependencies>dependency"`
	Build        *pomBuild `xml:"build"`
}

type jar struct {
	Group    string      `xml:"groupId"`
	Artifact string      `xml:"artifactId"`
	Version  string      `xml:"version,omitempty"`
	Type     string      `xml:"type,omitempty"`
	Scope    string      `xml:"scope,omitempty"`
	Without  *exclusions `xml:"exclusions"`
}

type exclusions struct {
	Jars []jar `xml:"exclusion"`
}

func newPOM() pom {
	return pom{Model: "4.0.0", jar: newJar("invalid.drover:fetch", "0"), Packaging: "pom"}
}

func newJar(name, version string) jar {
	group, artifact, _ := strings.Cut(name, ":")
	return jar{Group: group, Artifact: artifact, Version: version}
}

// project names the recipe's jars at a version.
func (m Maven) project(version string) pom {
	project, without := newPOM(), &exclusions{}
	for _, name := range m.Without {
		without.Jars = append(without.Jars, newJar(name, ""))
	}
	if m.alone() {
		without.Jars = []jar{newJar("*:*", "")}
	}
	for _, name := range m.Jars {
		wanted := newJar(name, version)
		wanted.Without = without
		project.Dependencies = append(project.Dependencies, wanted)
	}
	return project
}

func (m Maven) alone() bool { return strings.HasSuffix(m.Into, ".jar") }

// settle fixes each jar at the newest version that anything in a verbose dependency tree asks for,
// and adds the extras. Maven would take the nearest, but software built with Gradle ships with the newest.
func (m Maven) settle(project pom, tree string) pom {
	newest, ofGroup := map[string]string{}, map[string]string{}
	for _, found := range regexp.MustCompile(`([\w.-]+):([\w.-]+):jar:([\w.-]+):(?:compile|runtime)`).FindAllStringSubmatch(tree, -1) {
		group, name, version := found[1], found[1]+":"+found[2], found[3]
		newest[name], ofGroup[group] = newer(newest[name], version), newer(ofGroup[group], version)
	}
	for _, name := range slices.Sorted(maps.Keys(newest)) {
		project.Managed = append(project.Managed, newJar(name, newest[name]))
	}
	for _, name := range slices.Sorted(maps.Keys(m.Extras)) {
		extra := newJar(name, "")
		extra.Version = cmp.Or(ofGroup[extra.Group], m.Extras[name])
		project.Dependencies = append(project.Dependencies, extra)
	}
	return project
}

// newer compares the numbers in two versions, and prefers the first if they are the same.
func newer(a, b string) string {
	numbers := func(version string) (list []int) {
		for _, digits := range strings.FieldsFunc(version, func(r rune) bool { return r < '0' || r > '9' }) {
			number, _ := strconv.Atoi(digits)
			list = append(list, number)
		}
		return list
	}
	if a == "" || slices.Compare(numbers(b), numbers(a)) > 0 {
		return b
	}
	return a
}
