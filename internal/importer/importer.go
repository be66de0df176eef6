// Package importer makes a manifest out of Claudie's and Koperator's files, and says what became of each field.
package importer

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/manifest"
)

// The kinds that are read, each with its API group.
const (
	inputManifest = "claudie.io/InputManifest"
	kafkaCluster  = "kafka.banzaicloud.io/KafkaCluster"
	kafkaTopic    = "kafka.banzaicloud.io/KafkaTopic"
	kafkaUser     = "kafka.banzaicloud.io/KafkaUser"

	whatIsRead = "import reads Claudie's InputManifest, and Koperator's KafkaCluster, KafkaTopic and KafkaUser"
)

// Import reads files, folders, or stdin for "-", into one manifest that passes the checks.
// Without a name it takes that of the first cluster or InputManifest. Bad input gives manifest.Faults.
func Import(paths []string, stdin io.Reader, name string, options manifest.Options) (api.Manifest, []Note, error) {
	d := newDraft(options)
	objects, err := d.read(paths, stdin)
	if err != nil {
		return api.Manifest{}, nil, err
	}
	for _, object := range objects[inputManifest] {
		d.addClaudie(object)
	}
	d.addKoperator(objects[kafkaCluster], objects[kafkaTopic], objects[kafkaUser])
	d.manifest.Name = cmp.Or(name, d.manifest.Name)
	if d.report.err() == nil {
		d.check()
		d.tidy()
	}
	if err := d.report.err(); err != nil {
		return api.Manifest{}, nil, err
	}
	for _, kind := range slices.Sorted(maps.Keys(objects)) {
		for _, object := range objects[kind] {
			object.get("metadata").opened = true
			object.sweep(reasonFor)
		}
	}
	return d.manifest, d.report.sortedNotes(), nil
}

// read returns the objects by kind.
func (d *draft) read(paths []string, stdin io.Reader) (map[string][]*field, error) {
	objects, seen := map[string][]*field{}, map[string]bool{}
	for _, path := range paths {
		files, err := manifest.ReadDocuments(path, stdin)
		if err != nil {
			return nil, err
		}
		for _, file := range slices.Sorted(maps.Keys(files)) {
			if !seen[file] {
				seen[file] = true
				d.sortOut(file, files[file], objects)
			}
		}
	}
	return objects, d.report.err()
}

// sortOut refuses a file that holds nothing of a kind that is read. Other objects beside one are dropped.
func (d *draft) sortOut(file string, documents []manifest.Value, objects map[string][]*field) {
	var others []*field
	all := d.unpack(documents)
	for _, object := range all {
		switch kind := kindOf(object); kind {
		case inputManifest, kafkaCluster, kafkaTopic, kafkaUser:
			object.get("apiVersion").settle()
			object.get("kind").settle()
			objects[kind] = append(objects[kind], object)
		default:
			others = append(others, object)
		}
	}
	if len(all) == 0 {
		d.report.refuse(manifest.Fault{File: file, Line: 1, Column: 1, Message: "holds nothing to import; " + whatIsRead})
	}
	advice := "; " + whatIsRead
	for _, object := range others {
		if len(others) == len(all) {
			object.refuse("%s cannot be imported%s", describe(object), advice)
			advice = ""
		} else {
			object.drop("%s has no place in a manifest", describe(object))
		}
	}
}

// unpack opens the lists that kubectl prints.
func (d *draft) unpack(documents []manifest.Value) (objects []*field) {
	for _, document := range documents {
		object := &field{value: document, report: d.report}
		if document.IsMap() && strings.HasSuffix(object.get("kind").value.Text(), "List") && object.get("items").value.IsList() {
			objects = append(objects, object.get("items").items()...)
		} else {
			objects = append(objects, object)
		}
	}
	return objects
}

func kindOf(object *field) string {
	if !object.value.IsMap() {
		return ""
	}
	group, _, _ := strings.Cut(object.get("apiVersion").value.Text(), "/")
	return group + "/" + object.get("kind").value.Text()
}

func describe(object *field) string {
	var kind, version string
	if object.value.IsMap() {
		kind, version = object.get("kind").value.Text(), object.get("apiVersion").value.Text()
	}
	switch {
	case version == api.Version:
		return "a file that is Drover's already"
	case kind == "":
		return "a document without a kind"
	case version == "":
		return fmt.Sprintf("the kind %s, with no apiVersion,", kind)
	default:
		return fmt.Sprintf("the kind %s (%s)", kind, version)
	}
}
