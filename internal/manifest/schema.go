package manifest

import (
	"encoding/json"
	"reflect"
	"slices"

	"github.com/drover/drover/api"
)

// A schema is the part of JSON Schema 2020-12 that a manifest needs.
type schema struct {
	Dialect     string   `json:"$schema,omitempty"`
	Title       string   `json:"title,omitempty"`
	Description string   `json:"description,omitempty"`
	Type        []string `json:"type,omitempty"`
	// Enum holds nil for null.
	Enum      []*string `json:"enum,omitempty"`
	Pattern   string    `json:"pattern,omitempty"`
	MinLength int       `json:"minLength,omitempty"`
	MaxLength int       `json:"maxLength,omitempty"`
	Minimum   *int      `json:"minimum,omitempty"`
	Maximum   *int      `json:"maximum,omitempty"`

	Required          []string           `json:"required,omitempty"`
	Properties        map[string]*schema `json:"properties,omitempty"`
	PatternProperties map[string]*schema `json:"patternProperties,omitempty"`
	PropertyNames     *schema            `json:"propertyNames,omitempty"`
	MaxProperties     int                `json:"maxProperties,omitempty"`
	// Values describes the values of a map.
	Values *schema   `json:"additionalProperties,omitempty"`
	Items  *schema   `json:"items,omitempty"`
	AnyOf  []*schema `json:"anyOf,omitempty"`
	OneOf  []*schema `json:"oneOf,omitempty"`
}

// MarshalJSON forbids unknown fields in the schema of a struct.
func (s schema) MarshalJSON() ([]byte, error) {
	type fields schema
	if s.Properties == nil || s.Type == nil {
		return json.Marshal(fields(s))
	}
	return json.Marshal(struct {
		fields
		Values bool `json:"additionalProperties"`
	}{fields: fields(s)})
}

// Schema returns the JSON Schema of one document. It accepts all that Load accepts, and knows
// nothing of references between fields or of a kind's own rules.
func Schema(options Options) []byte {
	root := generator{options: options, catalog: catalog{}}.of(reflect.TypeFor[api.Manifest]())
	root.Dialect, root.Title, root.Type = "https://json-schema.org/draft/2020-12/schema", "Drover manifest", []string{"object"}
	root.PatternProperties = map[string]*schema{"^" + extensionPrefix: {Description: "Ignored: a home for YAML anchors."}}
	data, err := json.MarshalIndent(root, "", "  ")
	if err != nil {
		panic(err) // A schema is plain data.
	}
	return append(data, '\n')
}

type generator struct {
	options Options
	catalog catalog
}

func (g generator) of(t reflect.Type) *schema {
	switch {
	case is[api.Duration](t):
		return &schema{Type: []string{"string", "integer"}, Minimum: new(0), Maximum: new(0),
			Pattern: `^[-+]?(0|[0-9]+d|([0-9.]+(ns|us|µs|μs|ms|s|m|h))+)$`}
	case is[api.Share](t):
		return &schema{Type: []string{"string", "integer"}, Minimum: new(1), Pattern: `^\+?[0-9]+%?$`}
	case is[api.Source](t):
		located := g.structure(t)
		located.OneOf = []*schema{given("url", "sha256"), given("path")}
		return &schema{AnyOf: []*schema{enum(namedSources()), located}}
	case is[api.BalancerTarget](t), is[api.Link](t), is[api.PackageRef](t):
		return &schema{AnyOf: []*schema{{Type: []string{"string", "number", "boolean"}, MinLength: 1}, g.structure(t)}}
	case is[api.Secret](t):
		secret := g.structure(t)
		secret.OneOf = []*schema{given("file"), given("env")}
		return secret
	}
	switch t.Kind() {
	case reflect.Pointer:
		return g.of(t.Elem())
	case reflect.Struct:
		return g.structure(t)
	case reflect.Map:
		values := g.of(t.Elem())
		if values.Properties != nil && values.Required == nil && values.OneOf == nil {
			values = orNull(values)
		}
		return &schema{Type: []string{"object"}, Values: values}
	case reflect.Slice:
		return &schema{Type: []string{"array"}, Items: g.of(t.Elem())}
	case reflect.String:
		// What looks like a number or a truth value to an editor is text to the reader.
		return &schema{Type: []string{"string", "number", "boolean"}}
	case reflect.Bool:
		return &schema{Type: []string{"boolean", "string"},
			Pattern: `^([Tt][Rr][Uu][Ee]|[Ff][Aa][Ll][Ss][Ee]|[Yy][Ee][Ss]|[Nn][Oo]|[Oo][Nn]|[Oo][Ff][Ff])$`}
	default:
		return &schema{Type: []string{"integer", "string"}, Pattern: `^(0|-?[1-9][0-9]*)(\.0)?$`}
	}
}

func (g generator) structure(t reflect.Type) *schema {
	object := &schema{Type: []string{"object"}, Properties: map[string]*schema{}}
	for _, f := range g.catalog.fields(t) {
		property := g.of(f.typ)
		if f.typ.Kind() == reflect.String {
			property.MinLength = 1
		}
		if f.form == formVersion {
			property.Type, property.Pattern = []string{"string", "number"}, `^v?[0-9]+\.[0-9]+(\.[0-9]+)?$`
		}
		property = g.refine(t.Name()+"."+f.name, property)
		if f.required {
			object.Required = append(object.Required, f.name)
		} else {
			property = orNull(property)
		}
		property.Description = f.doc
		object.Properties[f.name] = property
	}
	if is[api.Pool](t) {
		object.Required = []string{}
		object.AnyOf = []*schema{{Required: []string{"count"}}, {Required: []string{"autoscale"}}}
	}
	return object
}

// refine adds what the checks ask of a field beyond its type.
func (g generator) refine(field string, s *schema) *schema {
	label := func(longest int) *schema { return &schema{Pattern: labelForm.String(), MaxLength: longest} }
	switch field {
	case "Manifest.apiVersion":
		return enum([]string{api.Version})
	case "Spec.kind":
		return enum(g.options.kinds())
	case "Provider.kind":
		return enum(g.options.ProviderKinds)
	case "Update.onFailure":
		return enum(failureModes())
	case "Spec.network":
		return enum([]string{api.WireGuard})
	case "Repair.mode":
		return enum(repairModes())
	case "Listener.security":
		return enum([]string{string(api.SecurityPlaintext), string(api.SecurityTLS), string(api.SecurityMTLS), string(api.SecuritySCRAM)})
	case "TopicGrant.access":
		return enum([]string{"read", "write"})
	case "TopicGrant.pattern":
		return enum([]string{"literal", "prefixed"})
	case "Window.days":
		s.Items = enum(weekdays())
	case "Manifest.name", "Pool.provider":
		s.Pattern, s.MaxLength = labelForm.String(), maxLabel
	case "Manifest.clusters":
		s.PropertyNames, s.MaxProperties = label(maxLabel), api.MaxClusters
	case "Manifest.providers", "Pool.volumes", "Pool.nodes", "Spec.balancers", "Spec.links":
		s.PropertyNames = label(maxLabel)
	case "Spec.pools":
		s.PropertyNames = label(maxPoolName)
	case "Pool.count", "Autoscale.min", "Autoscale.max":
		s.Minimum, s.Maximum = new(0), new(api.MaxNodes)
	case "Topic.partitions", "Topic.replicas":
		s.Minimum = new(1)
	case "Metrics.port", "Listener.port", "Balancer.port":
		s.Minimum, s.Maximum = new(1), new(maxPort)
	case "Pool.zones":
		s.Items.Pattern, s.Items.MaxLength = zoneForm.String(), maxLabel
	case "Host.zone":
		s.Pattern, s.MaxLength = zoneForm.String(), maxLabel
	case "Provider.user", "Host.user":
		s.Pattern = userForm.String()
	case "Provider.folder":
		s.Type, s.Pattern = []string{"string"}, folderForm.String()
	case "Taint.effect":
		return enum([]string{"NoSchedule", "PreferNoSchedule", "NoExecute"})
	case "Pool.env":
		s.PropertyNames = &schema{Pattern: variableForm.String()}
	case "Secret.env":
		s.Pattern = variableForm.String()
	case "Source.url":
		s.Type, s.Pattern = []string{"string"}, `^[Hh][Tt][Tt][Pp][Ss]?://`
	case "Source.sha256":
		s.Pattern, s.MinLength, s.MaxLength = hexForm.String(), sha256Digits, sha256Digits
	case "Volume.path":
		s.Type, s.Pattern = []string{"string"}, `^/`
	case "Window.start":
		s.Type, s.Pattern = []string{"string"}, clockForm.String()
	}
	return s
}

func enum(values []string) *schema {
	s := &schema{}
	for _, value := range slices.Sorted(slices.Values(values)) {
		s.Enum = append(s.Enum, &value)
	}
	return s
}

// given matches an object that has these fields, with values that are not null.
func given(names ...string) *schema {
	s := &schema{Required: names, Properties: map[string]*schema{}}
	for _, name := range names {
		s.Properties[name] = &schema{Type: []string{"string", "number", "boolean"}}
	}
	return s
}

// orNull lets a field be null, which is the same as leaving it out.
func orNull(s *schema) *schema {
	null := &schema{Type: []string{"null"}}
	switch {
	case s.OneOf != nil:
		return &schema{AnyOf: []*schema{s, null}}
	case s.AnyOf != nil:
		s.AnyOf = append(s.AnyOf, null)
	case s.Enum != nil:
		s.Enum = append(s.Enum, nil)
	default:
		s.Type = append(s.Type, "null")
	}
	return s
}
