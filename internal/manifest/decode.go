package manifest

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/api"
)

// extensionPrefix starts the top-level keys that are left alone, as a home for anchors.
const extensionPrefix = "x-"

// A decoder fills api types from a tree, and reports what does not fit them.
type decoder struct {
	options Options
	catalog catalog
	faults  *report
	// faulted holds the paths of the manifest being read that later checks should pass over.
	faulted *pathSet
	// providers are those of the document being read.
	providers *node
}

func (d *decoder) failf(at place, path, format string, args ...any) {
	d.faulted.add(path)
	d.faults.addf(at, path, format, args...)
}

// decode fills target from an entry's value.
func (d *decoder) decode(e entry, path string, target reflect.Value) {
	switch {
	case d.faults.full():
	case e.value.shape == shapeFaulty:
		d.faulted.add(path)
	case target.Kind() == reflect.Pointer:
		target.Set(reflect.New(target.Type().Elem()))
		d.decode(e, path, target.Elem())
		if target.Elem().Kind() == reflect.Slice && target.Elem().Len() == 0 {
			target.SetZero()
		}
	case is[api.Source](target.Type()):
		d.source(e, path, target)
	case is[api.BalancerTarget](target.Type()) && e.value.shape != shapeMap:
		d.targetName(e, path, target)
	case is[api.Link](target.Type()) && e.value.shape != shapeMap:
		d.linkName(e, path, target)
	case is[api.PackageRef](target.Type()) && e.value.shape != shapeMap:
		d.packageName(e, path, target)
	case target.Kind() == reflect.Struct:
		d.structure(e, path, target)
	case target.Kind() == reflect.Map:
		d.mapping(e, path, target)
	case target.Kind() == reflect.Slice:
		d.list(e, path, target)
	default:
		d.scalar(e, path, target)
	}
}

// expect reports a value of another shape. It never quotes it, as it may be a misplaced secret.
func (d *decoder) expect(e entry, path string, want shape, hint string) bool {
	if e.value.shape == want {
		return true
	}
	if want == shapeMap && strings.Contains(e.value.text, ":") && !strings.Contains(e.value.text, ": ") {
		hint += "; a colon needs a space after it"
	}
	d.failf(e.at, path, "expected %s, found %s%s", want, e.value.shape, hint)
	return false
}

func (d *decoder) structure(e entry, path string, target reflect.Value) {
	fields := d.catalog.fields(target.Type())
	if e.value.shape != shapeMap && is[api.Secret](target.Type()) {
		d.failf(e.at, path, "a secret is never written in a manifest; write {file: PATH} or {env: NAME}")
		return
	}
	if e.value.shape != shapeMap && e.value.shape != shapeNull {
		d.expect(e, path, shapeMap, "; its fields are "+strings.Join(names(fields), ", "))
		return
	}
	if kind := e.value.textOf("kind"); d.lacksKind(target.Type(), kind) {
		// Its other fields belong to that kind, so the check of the kind says all there is to say.
		target.FieldByName("Kind").SetString(kind)
		return
	}
	for _, inner := range e.value.entries {
		i := slices.IndexFunc(fields, func(f field) bool { return f.name == inner.key })
		switch {
		case i < 0 && !d.ignoresUnknown(target.Type(), e.value, inner.key):
			d.unknown(inner, path, fields, e.value)
		case i >= 0 && inner.value.shape != shapeNull:
			d.field(inner, join(path, inner.key), fields[i], target.FieldByIndex(fields[i].index))
		}
	}
	for _, f := range fields {
		if f.required && !leftToAutoscale(target, f) {
			d.require(e, join(path, f.name), f.name)
		}
	}
}

func (d *decoder) lacksKind(t reflect.Type, kind string) bool {
	return is[api.Spec](t) && d.options.lacksKind(kind) || is[api.Provider](t) && d.options.lacksProviderKind(kind)
}

// ignoresUnknown holds for extensions, and for a pool's settings for a provider that is refused anyway.
func (d *decoder) ignoresUnknown(t reflect.Type, mapping *node, key string) bool {
	if is[api.Pool](t) {
		provider, defined := d.providers.find(mapping.textOf("provider"))
		return defined && d.options.lacksProviderKind(provider.value.textOf("kind"))
	}
	return is[api.Manifest](t) && strings.HasPrefix(key, extensionPrefix)
}

func (d *decoder) unknown(e entry, path string, fields []field, mapping *node) {
	hint := suggest(e.key, names(fields))
	for _, f := range fields {
		// A field that is only misspelled is not reported as missing too.
		if _, present := mapping.find(f.name); !present && strings.Contains(hint, strconv.Quote(f.name)) {
			d.faulted.add(join(path, f.name))
		}
	}
	if path == "" && !strings.HasSuffix(hint, "?") {
		hint += ", or start it with " + extensionPrefix + " to keep anchors in it"
	}
	d.faults.addf(e.at, join(path, e.key), "unknown field; %s", hint)
}

func (d *decoder) require(parent entry, path, name string) {
	at := parent.at
	if e, present := parent.value.find(name); present {
		if e.value.shape != shapeNull {
			return
		}
		at = e.at
	} else if d.faulted.covers(path) {
		return
	}
	if path == "clusters" {
		d.failf(at, path, "%s", noClusters)
		return
	}
	d.failf(at, path, "is required; give it a value")
}

func (d *decoder) field(e entry, path string, f field, target reflect.Value) {
	if target.Kind() != reflect.String || e.value.shape != shapeScalar {
		d.decode(e, path, target)
		return
	}
	text := e.value.text
	switch {
	case text == "":
		d.failf(e.at, path, "is empty; give it a value")
	case f.form == formVersion && len(text) > 1 && text[0] == 'v' && '0' <= text[1] && text[1] <= '9':
		text = text[1:]
	case f.form == formPath:
		var err error
		if text, err = e.at.file.resolve(text); err != nil {
			d.failf(e.at, path, "cannot be made an absolute path: %v", err)
		}
	}
	target.SetString(text)
}

// mapping leaves an empty map nil, as a trip through JSON would.
func (d *decoder) mapping(e entry, path string, target reflect.Value) {
	if !d.expect(e, path, shapeMap, "; write NAME: VALUE pairs") || len(e.value.entries) == 0 {
		return
	}
	t := target.Type()
	target.Set(reflect.MakeMapWithSize(t, len(e.value.entries)))
	for _, inner := range e.value.entries {
		value := reflect.New(t.Elem()).Elem()
		d.decode(inner, join(path, inner.key), value)
		target.SetMapIndex(reflect.ValueOf(inner.key).Convert(t.Key()), value)
	}
}

func (d *decoder) list(e entry, path string, target reflect.Value) {
	if !d.expect(e, path, shapeList, "; put it in brackets, as in [a, b]") || len(e.value.entries) == 0 {
		return
	}
	target.Set(reflect.MakeSlice(target.Type(), len(e.value.entries), len(e.value.entries)))
	for i, item := range e.value.entries {
		d.decode(item, join(path, strconv.Itoa(i)), target.Index(i))
	}
}

func (d *decoder) source(e entry, path string, target reflect.Value) {
	source, _ := reflect.TypeAssert[*api.Source](target.Addr())
	if e.value.shape == shapeMap {
		d.structure(e, path, target)
		source.Kind, source.SHA256 = api.SourceURL, strings.ToLower(source.SHA256)
		if _, ok := e.value.find("path"); ok && source.URL == "" || source.Path != "" {
			source.Kind = api.SourcePath
		}
		return
	}
	source.Kind = api.SourceKind(e.value.text)
	if slices.Contains(namedSources(), e.value.text) {
		return
	}
	if hint := suggest(e.value.text, namedSources()); strings.HasSuffix(hint, "?") {
		d.failf(e.at, path, "unknown source %q; %s", e.value.text, hint)
	} else {
		d.failf(e.at, path, "%s", sourceForms)
	}
}

func (d *decoder) targetName(e entry, path string, target reflect.Value) {
	if e.value.shape != shapeScalar || e.value.text == "" {
		d.failf(e.at, path, "a target is a name, such as api, or {pools: [POOL], port: PORT}")
		return
	}
	target.Set(reflect.ValueOf(api.BalancerTarget{Name: e.value.text}))
}

func (d *decoder) scalar(e entry, path string, target reflect.Value) {
	if e.value.shape == shapeNull {
		d.failf(e.at, path, `has no value; give one or remove it, and put "" or "null" in quotes to mean that text`)
		return
	}
	if !d.expect(e, path, shapeScalar, "; put the text in quotes if it is meant as typed") {
		return
	}
	var err error
	switch text := e.value.text; {
	case target.Kind() == reflect.String:
		target.SetString(text)
	case target.Kind() == reflect.Bool:
		var truth bool
		truth, err = parseBool(text)
		target.SetBool(truth)
	default:
		var number int64
		number, err = parseInt(text, target.Type().Bits())
		target.SetInt(number)
	}
	if err != nil {
		d.failf(e.at, path, "%v", err)
	}
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	default:
		return false, fmt.Errorf("%q is neither true nor false", clip(text))
	}
}

// parseInt accepts 3.0, which programs write for 3, and refuses 010, which is 8 to some and 10
// to others, and 1.000, which is 1 to some and 1000 to others.
func parseInt(text string, bits int) (int64, error) {
	digits := strings.TrimSuffix(text, ".0")
	number, err := strconv.ParseInt(digits, 10, bits)
	if err != nil || strconv.FormatInt(number, 10) != digits {
		if len(digits) > 1 && digits[0] != '0' && strings.Trim(digits, "0123456789") == "" {
			return 0, fmt.Errorf("%s is too large", clip(text))
		}
		return 0, fmt.Errorf("%q is not a whole number; write plain digits with no leading zero, such as 3", clip(text))
	}
	return number, nil
}

func names(fields []field) []string {
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.name
	}
	return names
}
