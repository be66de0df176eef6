package fakehetzner

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// A Spec is an OpenAPI 3.0 document.
type Spec struct {
	root    object
	mutex   sync.Mutex
	schemas map[string]*jsonschema.Schema
}

func parseSpec(text []byte) (*Spec, error) {
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	root, _ := value.(object)
	if dig(root, "paths", "/servers") == nil {
		return nil, errors.New("the file is not Hetzner's specification")
	}
	return &Spec{root: root, schemas: map[string]*jsonschema.Schema{}}, nil
}

func dig(from object, path ...string) object {
	for _, name := range path {
		from, _ = from[name].(object)
	}
	return from
}

// Guard reports each request to the handler, and each reply, that the specification does not allow.
func (s *Spec) Guard(next http.Handler, report func(error)) http.Handler {
	return http.HandlerFunc(func(out http.ResponseWriter, request *http.Request) {
		asked, err := io.ReadAll(request.Body)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		request.Body = io.NopCloser(bytes.NewReader(asked))
		answer := httptest.NewRecorder()
		next.ServeHTTP(answer, request)
		if err := s.check(request, asked, answer); err != nil {
			report(fmt.Errorf("%s %s departs from Hetzner's specification: %w", request.Method, request.URL, err))
		}
		maps.Copy(out.Header(), answer.Header())
		out.WriteHeader(answer.Code)
		_, _ = out.Write(answer.Body.Bytes())
	})
}

var idInPath = regexp.MustCompile(`/\d+`)

func (s *Spec) check(request *http.Request, asked []byte, answer *httptest.ResponseRecorder) error {
	path, versioned := strings.CutPrefix(idInPath.ReplaceAllString(request.URL.Path, "/{id}"), "/v1")
	if !versioned {
		return nil
	}
	route, operation := request.Method+" "+path, dig(s.root, "paths", path, strings.ToLower(request.Method))
	if operation == nil {
		return errors.New("there is no such operation")
	}
	declared, _ := operation["parameters"].([]any)
	for name := range request.URL.Query() {
		// Older editions describe paging once, for all lists.
		if name != "page" && name != "per_page" && !slices.ContainsFunc(declared, func(each any) bool { return s.resolve(each)["name"] == name }) {
			return fmt.Errorf("there is no parameter %s", name)
		}
	}
	if schema := dig(operation, "requestBody", "content", "application/json", "schema"); schema != nil {
		if err := s.validate(route, schema, asked, true); err != nil {
			return fmt.Errorf("the request: %w", err)
		}
	}
	return s.checkReply(route, operation, answer)
}

func (s *Spec) checkReply(route string, operation object, answer *httptest.ResponseRecorder) error {
	status := strconv.Itoa(answer.Code)
	response := dig(operation, "responses", status)
	if response == nil {
		response = dig(operation, "responses", status[:1]+"xx")
	}
	schema := dig(s.resolve(response), "content", "application/json", "schema")
	switch {
	case schema == nil && answer.Code >= http.StatusBadRequest:
		// Older editions describe errors only in words.
		schema = object{"required": []any{"error"}, "properties": object{"error": object{"required": []any{"code", "message"}}}}
	case response == nil:
		return fmt.Errorf("the status %s is not listed", status)
	case schema == nil && answer.Body.Len() > 0:
		return errors.New("the reply should be empty")
	case schema == nil:
		return nil
	}
	if err := s.validate(route+" "+status, schema, answer.Body.Bytes(), false); err != nil {
		return fmt.Errorf("the reply: %w", err)
	}
	return nil
}

func (s *Spec) validate(name string, schema object, body []byte, closed bool) error {
	compiled, err := s.compile(name, schema, closed)
	if err != nil {
		return err
	}
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(body))
	if err != nil {
		return err
	}
	return compiled.Validate(value)
}

// compile with closed refuses fields that are not listed, which the API itself would ignore.
func (s *Spec) compile(name string, schema object, closed bool) (compiled *jsonschema.Schema, err error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.schemas[name] != nil {
		return s.schemas[name], nil
	}
	converted := s.convert(schema)
	if closed {
		converted["additionalProperties"] = false
		amend(converted)
	}
	const location = "urn:hetzner:schema"
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource(location, converted); err != nil {
		return nil, err
	}
	s.schemas[name], err = compiler.Compile(location)
	return s.schemas[name], err
}

// amend allows what Hetzner's own SDK sends where a schema is narrower.
func amend(request object) {
	// The field's description takes IDs as integers, and its schema only strings.
	if items := dig(request, "properties", "ssh_keys", "items"); items != nil {
		items["type"] = []any{"string", "integer"}
	}
	// This field is newer than the pinned edition.
	if fields := dig(request, "properties"); fields["subnets"] != nil && fields["expose_routes_to_vswitch"] == nil {
		fields["expose_routes_to_vswitch"] = object{"type": "boolean"}
	}
}

func (s *Spec) resolve(value any) object {
	it, _ := value.(object)
	if target, refers := it["$ref"].(string); refers {
		return s.resolve(dig(s.root, strings.Split(target, "/")[1:]...))
	}
	return it
}

// convert turns OpenAPI's dialect into JSON Schema with no references.
func (s *Spec) convert(value any) object {
	from, to := s.resolve(value), object{}
	for keyword, given := range from {
		switch keyword {
		case "type", "enum", "required", "minimum", "maximum", "minLength", "maxLength", "maxItems":
			to[keyword] = given
		case "items", "additionalProperties":
			if to[keyword] = given; s.resolve(given) != nil {
				to[keyword] = s.convert(given)
			}
		case "properties":
			fields := object{}
			for name, field := range dig(from, keyword) {
				fields[name] = s.convert(field)
			}
			to[keyword] = fields
		case "allOf", "anyOf", "oneOf":
			parts, _ := given.([]any)
			converted := make([]any, len(parts))
			for i, part := range parts {
				converted[i] = s.convert(part)
			}
			to[keyword] = converted
		}
	}
	if nullable, _ := from["nullable"].(bool); nullable {
		return object{"anyOf": []any{object{"type": "null"}, to}}
	}
	return to
}
