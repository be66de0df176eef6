package server

import (
	"flag"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/danielgtaylor/huma/v2"
)

var update = flag.Bool("update", false, "rewrite the route table in docs/api.md")

func TestRouteTableIsCurrent(t *testing.T) {
	const page, begin, end = "../../docs/api.md", "<!-- routes: generated -->\n", "<!-- end of routes -->\n"
	data, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	before, rest, _ := strings.Cut(string(data), begin)
	table, after, found := strings.Cut(rest, end)
	switch want := routeTable(); {
	case !found:
		t.Fatalf("%s has lost its markers", page)
	case *update:
		if err := os.WriteFile(page, []byte(before+begin+want+end+after), 0o644); err != nil {
			t.Fatal(err)
		}
	case table != want:
		t.Errorf("%s is stale; run go test ./internal/server -update", page)
	}
}

func routeTable() string {
	all := routes(Parts{})
	document := describe(all)
	table := "| Route | Takes | Answers | Does |\n|---|---|---|---|\n"
	for _, route := range all {
		operation := route.described(document)
		var takes []string
		for _, parameter := range operation.Parameters {
			if parameter.In == "query" {
				takes = append(takes, "`?"+parameter.Name+"`")
			}
		}
		if operation.RequestBody != nil {
			takes = append(takes, contentName(operation.RequestBody.Content))
		}
		status := strconv.Itoa(route.status)
		answers := strings.TrimSpace(status + " " + contentName(operation.Responses[status].Content))
		table += fmt.Sprintf("| `%s %s` | %s | %s | %s |\n", route.method, shortPath(route.endpoint), strings.Join(takes, " "), answers, route.summary)
	}
	return table
}

// shortPath leaves out the project's part, unless that is all there is.
func shortPath(e endpoint) string {
	if below, ok := strings.CutPrefix(e.fullPath(), projectPath); ok && below != "" {
		return below
	}
	return e.fullPath()
}

func contentName(content map[string]*huma.MediaType) string {
	var names []string
	for name, media := range content {
		if media.Schema.Ref != "" {
			name = path.Base(media.Schema.Ref)
		}
		names = append(names, "`"+name+"`")
	}
	slices.Sort(names)
	return strings.Join(names, " or ")
}
