package manifest

import (
	"errors"
	"strings"
	"testing"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
	"github.com/drover/drover/internal/testenv"
)

func FuzzRollout(f *testing.F) {
	const head = "apiVersion: drover/v1\nrollout: r\nselect: {include: [{kind: etcd, name: 'a.*'}]}\n"
	testenv.Seed(f, head+"change: {version: v3.7, config: {a: 0755, b: ~}, pools: {main: {count: '5'}}}\nwaves: [{size: 10%, soak: 1m}, {size: rest}]")
	testenv.Seed(f, head+"change: {task: restart}\nfailureBudget: 5%\nstart: 2027-01-09T02:00:00Z\nnotify: [{webhook: 'https://a.example', secret: {env: A}}]")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "file") || strings.Contains(text, `\`) {
			t.Skip("it could name any file on this computer")
		}
		spec, err := readRollout(text)
		if err != nil {
			if faults, _ := errors.AsType[Faults](err); len(faults) == 0 || faults[0].Line < 1 {
				t.Fatalf("want placed faults; got %v", err)
			}
			return
		}
		if _, err := CheckRollout(spec, Options{Kinds: map[string]model.Rules{"etcd": nil}}); err != nil {
			t.Fatalf("the file is taken, and a server would refuse it: %v", err)
		}
	})
}

func FuzzPatch(f *testing.F) {
	testenv.Seed(f, `{"version": "3.7", "config": {"a": "1", "b": null}, "pools": {"main": {"count": 5, "zones": ["a"]}}}`)
	testenv.Seed(f, `{"tls": {"trust": [{"env": "A", "value": "aHVzaA=="}]}, "source": "registry", "update": null}`)
	f.Fuzz(func(t *testing.T, text string) {
		patch, err := ParsePatch(text)
		if err != nil {
			if !api.HasCode(err, api.CodeInvalid) {
				t.Fatalf("want bad input; got %v", err)
			}
			return
		}
		again, err := ParsePatch(patch.String())
		if err != nil || again.String() != patch.String() {
			t.Fatalf("%s is read back as %s, %v", patch, again, err)
		}
		once, err := patch.Apply(api.Spec{Kind: "etcd", Config: map[string]string{"b": "2"}, Pools: map[string]api.Pool{"main": {Count: 3}}})
		if err != nil {
			return
		}
		if twice, err := patch.Apply(once); err != nil || model.Digest(twice) != model.Digest(once) {
			t.Fatalf("applied twice it gives %+v, %v; once, %+v", twice, err, once)
		}
	})
}
