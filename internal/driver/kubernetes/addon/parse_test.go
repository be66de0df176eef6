package addon

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/drover/drover/api"
)

func TestParse(t *testing.T) {
	const (
		yamlMap = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"
		jsonMap = `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a"}}`
	)
	withSpec := func(spec string) string { return "[" + strings.TrimSuffix(jsonMap, "}") + `,"spec":` + spec + "}]" }
	for content, want := range map[string]string{
		"# nothing\n---\n":                                                              "null",
		"---\n" + yamlMap + "---\n# end":                                                "[" + jsonMap + "]",
		"\ufeff" + strings.ReplaceAll(yamlMap, "\n", "\r\n"):                            "[" + jsonMap + "]",
		"{\n\t\"kind\": \"List\",\n\t\"items\": [" + jsonMap + "]\n}":                   "[" + jsonMap + "]",
		strings.Replace(yamlMap, "name: a", "name: a, uid: x, resourceVersion: '1'", 1): "[" + jsonMap + "]",
		yamlMap + "spec: {80: yes, on: 'no', day: 2024-01-01, mode: 0644}":              withSpec(`{"80":true,"day":"2024-01-01","mode":420,"on":"no"}`),
		yamlMap + "spec: {a: &base {x: 1}, b: {<<: *base, z: 2}}":                       withSpec(`{"a":{"x":1},"b":{"x":1,"z":2}}`),
	} {
		objects, err := Parse([]byte(content))
		if got, _ := json.Marshal(objects); err != nil || string(got) != want {
			t.Errorf("%q gives %s, %v; want %s", content, got, err, want)
		}
	}
}

func TestCheck(t *testing.T) {
	for content, want := range map[string]string{
		"a: b\nc: [hunter2\nd: }": "not valid YAML, at line 3",
		"a: hunter2\na: b":        "not valid YAML",
		"a: *hunter2":             "not valid YAML",
		"hunter2":                 "is not a Kubernetes object",
		"{apiVersion: v1, kind: Pod, a: hunter2}": "a Pod without metadata.name",
	} {
		problems := Check(api.Spec{Kubernetes: &api.Kubernetes{Addons: map[string]*api.Secret{"bad": {Value: []byte(content)}, "stored": {Ref: "r"}}}})
		if len(problems) != 1 || problems[0].Path != "kubernetes.addons.bad" ||
			!strings.Contains(problems[0].Message, want) || strings.Contains(problems[0].Message, "hunter2") {
			t.Errorf("%q gives %v; want %s", content, problems, want)
		}
	}
}
