// Package manual_test checks that what the README and the pages name exists. With the tag e2e it
// also runs their commands on real software.
package manual_test

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const checkout = "../../"

var (
	fenced = regexp.MustCompile("(?ms)^```.*?^```")
	quoted = regexp.MustCompile("`([^`\n]+)`")
	linked = regexp.MustCompile(`\]\(([^)\s]+)\)`)
)

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(checkout + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// pages returns the manual by each page's path in the checkout.
func pages(t *testing.T) map[string]string {
	t.Helper()
	names, err := fs.Glob(os.DirFS(checkout), "docs/*.md")
	if err != nil {
		t.Fatal(err)
	}
	all := map[string]string{}
	for _, name := range append(names, "README.md") {
		all[name] = read(t, name)
	}
	return all
}

// anchors names a page's headings as GitHub does.
func anchors(page string) (all []string) {
	punctuation := regexp.MustCompile(`[^\pL\pN _-]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.+)$`).FindAllStringSubmatch(fenced.ReplaceAllString(page, ""), -1) {
		all = append(all, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return all
}

func TestEachLinkLeadsSomewhere(t *testing.T) {
	manual := pages(t)
	for name, text := range manual {
		for _, link := range linked.FindAllStringSubmatch(quoted.ReplaceAllString(fenced.ReplaceAllString(text, ""), ""), -1) {
			file, anchor, _ := strings.Cut(link[1], "#")
			if strings.Contains(file, "://") {
				continue
			}
			target := name
			if file != "" {
				target = path.Join(path.Dir(name), file)
			}
			if _, err := os.Stat(checkout + target); err != nil {
				t.Errorf("%s links to %s, which does not exist", name, link[1])
			} else if anchor != "" && !slices.Contains(anchors(manual[target]), anchor) {
				t.Errorf("%s links to %s, and that page has no such heading", name, link[1])
			}
		}
	}
}

func TestTheReadmeListsEachPage(t *testing.T) {
	manual := pages(t)
	_, index, _ := strings.Cut(manual["README.md"], "\n## Docs\n")
	for name := range manual {
		if name != "README.md" && !strings.Contains(index, "("+name+")") {
			t.Errorf("the README's table lacks %s", name)
		}
	}
}

func TestEachFileThatAPageNamesExists(t *testing.T) {
	inCheckout := regexp.MustCompile("(?m)(?:^|[ `(])(?:\\./)?((?:api|bench|cmd|deploy|e2e|examples|internal)/[\\w./-]*\\w)")
	for name, text := range pages(t) {
		for _, file := range inCheckout.FindAllStringSubmatch(text, -1) {
			if _, err := os.Stat(checkout + file[1]); err != nil {
				t.Errorf("%s names %s, which does not exist", name, file[1])
			}
		}
	}
}

func TestEachTargetOfMakeThatAPageNamesExists(t *testing.T) {
	makefile := read(t, "Makefile")
	var targets []string
	for _, rule := range regexp.MustCompile(`(?m)^([a-z][\w-]*):`).FindAllStringSubmatch(makefile, -1) {
		targets = append(targets, rule[1])
	}
	// Other rules are made from a list, as in $(ETCD_SUITES:%=e2e-etcd-%).
	for _, rule := range regexp.MustCompile(`\$\((\w+):%=([\w-]+)%\)`).FindAllStringSubmatch(makefile, -1) {
		_, list, _ := strings.Cut(makefile, "\n"+rule[1]+" = ")
		list, _, _ = strings.Cut(list, "\n")
		for suite := range strings.FieldsSeq(list) {
			targets = append(targets, rule[2]+suite)
		}
	}
	for name, text := range pages(t) {
		for _, command := range regexp.MustCompile("`make ([\\w-]+)").FindAllStringSubmatch(text, -1) {
			if !slices.Contains(targets, command[1]) {
				t.Errorf("%s names make %s, which the Makefile lacks", name, command[1])
			}
		}
	}
}

func TestEachVariableThatAPageNamesIsInTheCode(t *testing.T) {
	variable := regexp.MustCompile(`\bDROVER_[A-Z0-9_]+`)
	known := map[string]bool{}
	for _, top := range []string{"cmd", "deploy", "e2e", "internal"} {
		err := fs.WalkDir(os.DirFS(checkout), top, func(name string, _ fs.DirEntry, err error) error {
			if extension := path.Ext(name); extension == ".go" || extension == ".service" {
				for _, found := range variable.FindAllString(read(t, name), -1) {
					known[found] = true
				}
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	for name, text := range pages(t) {
		// A package's hooks get variables whose names are put together as they run.
		if strings.HasPrefix(name, "docs/package") {
			continue
		}
		for _, found := range variable.FindAllString(text, -1) {
			if !known[found] {
				t.Errorf("%s names %s, which no code does", name, found)
			}
		}
	}
}
