//go:build e2e

package compat_test

import (
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"reflect"
	"strings"
	"testing"

	"github.com/drover/drover/e2e/harness"
)

func TestShortGoClientLosesNothing(t *testing.T) {
	const path = "github.com/drover/drover/api"
	compiled, err := exec.CommandContext(t.Context(), "go", "list", "-export", "-f", "{{.Export}}", path).Output()
	harness.Must(t, err)
	client, err := importer.ForCompiler(token.NewFileSet(), "gc", func(string) (io.ReadCloser, error) {
		return os.Open(strings.TrimSpace(string(compiled)))
	}).Import(path)
	harness.Must(t, err)

	now := surface{}
	for _, name := range client.Scope().Names() {
		switch object := client.Scope().Lookup(name).(type) {
		case *types.TypeName:
			if object.Exported() {
				now.addType(name, object.Type())
			}
		case *types.Const:
			if object.Exported() {
				now.add("const", name, spell(object.Type()), "=", object.Val().ExactString())
			}
		default:
			if object.Exported() {
				now.add(name, spell(object.Type()))
			}
		}
	}
	now.requireKept(t, "client")
}

func (s surface) addType(name string, t types.Type) {
	if types.Comparable(t) {
		s.add(name, "is comparable")
	}
	switch shape := t.Underlying().(type) {
	case *types.Struct:
		for i := range shape.NumFields() {
			if field := shape.Field(i); field.Exported() {
				wire, _, _ := strings.Cut(reflect.StructTag(shape.Tag(i)).Get("json"), ",")
				s.add(name+"."+field.Name(), spell(field.Type()), "json:"+wire)
			}
		}
	case *types.Interface:
		// One more method would break those who implement it.
		var methods []string
		for method := range shape.Methods() {
			methods = append(methods, method.Name())
		}
		s.add(name, "needs only", strings.Join(methods, " "))
	default:
		s.add(name, "is", spell(shape))
	}
	for prefix, receiver := range map[string]types.Type{"": t, "*": types.NewPointer(t)} {
		for method := range types.NewMethodSet(receiver).Methods() {
			if method.Obj().Exported() && (prefix == "" || types.NewMethodSet(t).Lookup(method.Obj().Pkg(), method.Obj().Name()) == nil) {
				s.add(name+"."+method.Obj().Name(), "on", prefix+name, spell(method.Type()))
			}
		}
	}
}

// spell leaves out the names of parameters, which callers cannot see.
func spell(t types.Type) string {
	signature, isFunc := t.(*types.Signature)
	if !isFunc {
		return types.TypeString(t, (*types.Package).Name)
	}
	list := func(variables *types.Tuple) string {
		var spelled []string
		for variable := range variables.Variables() {
			spelled = append(spelled, spell(variable.Type()))
		}
		return strings.Join(spelled, ", ")
	}
	parameters := list(signature.Params())
	if signature.Variadic() {
		parameters += "..."
	}
	return "func(" + parameters + ") (" + list(signature.Results()) + ")"
}
