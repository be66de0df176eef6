package addon

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/drover/drover/internal/driver/kubernetes/kube"
)

// Parse reads YAML or JSON documents, each an object or a list of them. Its errors quote nothing.
func Parse(content []byte) ([]kube.Object, error) {
	var objects []kube.Object
	for decoder := yaml.NewDecoder(bytes.NewReader(content)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return objects, checkUnique(objects)
		}
		var value any
		if err == nil {
			likeKubectl(&document)
			err = document.Decode(&value)
		}
		if err != nil {
			return nil, errors.New("it is not valid YAML" + lineOf(err))
		}
		if objects, err = collect(objects, value); err != nil {
			return nil, fmt.Errorf("the document at line %d %w", document.Line, err)
		}
	}
}

func lineOf(err error) string {
	if places := regexp.MustCompile(`(?:line |\bL)(\d+)`).FindAllStringSubmatch(err.Error(), -1); len(places) > 0 {
		return ", at line " + places[len(places)-1][1]
	}
	return ""
}

// likeKubectl makes keys and dates text, and reads yes and no as YAML 1.1 does.
func likeKubectl(node *yaml.Node) {
	for i, child := range node.Content {
		key := node.Kind == yaml.MappingNode && i%2 == 0
		switch {
		case child.Kind != yaml.ScalarNode:
			likeKubectl(child)
		case child.ShortTag() == "!!merge":
		case key || child.ShortTag() == "!!timestamp":
			child.Tag = "!!str"
		case child.Style == 0 && slices.Contains([]string{"yes", "Yes", "YES", "on", "On", "ON"}, child.Value):
			child.Tag, child.Value = "!!bool", "true"
		case child.Style == 0 && slices.Contains([]string{"no", "No", "NO", "off", "Off", "OFF"}, child.Value):
			child.Tag, child.Value = "!!bool", "false"
		}
	}
}

func collect(objects []kube.Object, value any) (_ []kube.Object, err error) {
	object, isObject := value.(kube.Object)
	items, isList := value.([]any)
	ref := kube.RefOf(object)
	if inner, has := object["items"]; has && strings.HasSuffix(ref.Kind, "List") && ref.Name == "" {
		items, _ = inner.([]any)
		isList = true
	}
	switch {
	case value == nil:
		return objects, nil
	case isList:
		for _, item := range items {
			if objects, err = collect(objects, item); err != nil {
				return nil, err
			}
		}
		return objects, nil
	case !isObject || ref.APIVersion == "" || ref.Kind == "":
		return nil, errors.New("is not a Kubernetes object, which has an apiVersion and a kind")
	case ref.Name == "":
		return nil, fmt.Errorf("has a %s without metadata.name", ref.Kind)
	}
	if _, err := json.Marshal(object); err != nil {
		return nil, fmt.Errorf("has a key or a number in %s that JSON cannot hold", ref)
	}
	return append(objects, tidy(object)), nil
}

func checkUnique(objects []kube.Object) error {
	seen := map[identity]bool{}
	for _, object := range objects {
		ref := kube.RefOf(object)
		if seen[identify(ref)] {
			return fmt.Errorf("it declares %s twice", ref)
		}
		seen[identify(ref)] = true
	}
	return nil
}

// tidy drops what a server adds to an object that is read from it. It turns a Secret's stringData
// into data, since a server does not track who set the former.
func tidy(object kube.Object) kube.Object {
	if metadata, ok := object["metadata"].(kube.Object); ok {
		for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"} {
			delete(metadata, field)
		}
	}
	plain, _ := object["stringData"].(kube.Object)
	if !isSecret(kube.RefOf(object)) || len(plain) == 0 {
		return object
	}
	data, _ := object["data"].(kube.Object)
	data = maps.Collect(maps.All(data))
	for key, value := range plain {
		if text, ok := value.(string); ok {
			data[key] = base64.StdEncoding.EncodeToString([]byte(text))
			delete(plain, key)
		}
	}
	object["data"] = data
	if len(plain) == 0 {
		delete(object, "stringData")
	}
	return object
}

// An identity is an object whichever version it is read in. Without the server it cannot be told
// whether one that names no namespace is in default or in none, and no kind has both.
type identity struct{ group, kind, namespace, name string }

func identify(ref kube.Ref) identity {
	return identity{ref.Group(), ref.Kind, cmp.Or(ref.Namespace, "default"), ref.Name}
}

func isSecret(ref kube.Ref) bool { return ref.Group() == "" && ref.Kind == "Secret" }

// rank orders objects so that each comes after what it is likely to need. Webhooks come last,
// since they refuse others until their pods run.
func rank(ref kube.Ref) int {
	switch ref.Kind {
	case "Namespace", "CustomResourceDefinition":
		return 0
	case "ServiceAccount", "ClusterRole", "Role", "PriorityClass", "StorageClass":
		return 1
	case "ClusterRoleBinding", "RoleBinding", "ConfigMap", "Secret", "Service", "PersistentVolume", "PersistentVolumeClaim":
		return 2
	case "ValidatingWebhookConfiguration", "MutatingWebhookConfiguration", "APIService":
		return 5
	}
	if builtIn(ref) {
		return 3
	}
	return 4
}

func builtIn(ref kube.Ref) bool {
	group := ref.Group()
	return !strings.Contains(group, ".") || slices.Contains([]string{
		"admissionregistration", "apiregistration", "coordination", "discovery", "flowcontrol.apiserver",
		"networking", "node", "rbac.authorization", "scheduling", "storage",
	}, strings.TrimSuffix(group, ".k8s.io"))
}

// holdsData reports whether deleting the object may destroy the last copy of something. Nothing is
// known of a custom resource, which may be a database.
func holdsData(ref kube.Ref) bool {
	return !builtIn(ref) || slices.Contains([]string{"Namespace", "PersistentVolume", "PersistentVolumeClaim", "StatefulSet"}, ref.Kind)
}
