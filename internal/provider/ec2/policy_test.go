package ec2

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestThePolicyAllowsExactlyWhatIsCalled(t *testing.T) {
	page, err := os.ReadFile("../../../docs/ec2.md")
	if err != nil {
		t.Fatal(err)
	}
	_, block, _ := strings.Cut(string(page), "```json\n")
	var policy struct{ Statement []struct{ Action []string } }
	if err := json.NewDecoder(strings.NewReader(block)).Decode(&policy); err != nil {
		t.Fatal(err)
	}
	var allowed []string
	for _, statement := range policy.Statement {
		allowed = append(allowed, statement.Action...)
	}
	slices.Sort(allowed)

	// AWS asks for CreateTags of any call that tags what it makes.
	called, code := []string{"ec2:CreateTags"}, source(t)
	for field := range reflect.TypeFor[calls]().Fields() {
		called = append(called, "ec2:"+field.Name)
		if strings.Count(code, "."+field.Name+"(")+strings.Count(code, "."+field.Name+",") == 0 {
			t.Errorf("nothing calls %s", field.Name)
		}
	}
	slices.Sort(called)
	if !slices.Equal(slices.Compact(allowed), called) {
		t.Errorf("the policy allows\n%v\nand the code calls\n%v", allowed, called)
	}
	if clients := strings.Count(code, "sdk.New"); clients != 1 {
		t.Errorf("the SDK's client is made in %d places, so a call could go around the list", clients)
	}
}

func source(t *testing.T) (code string) {
	names, _ := filepath.Glob("*.go")
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
		content, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		code += string(content)
	}
	return code
}
