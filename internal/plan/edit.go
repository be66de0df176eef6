package plan

import (
	"cmp"
	"fmt"

	"github.com/drover/drover/api"
)

// Edits reports whether the ask's File is the live spec with a command's patch merged in.
func (a Ask) Edits() bool { return a.Command != nil && a.Command.Verb == api.VerbEdit }

// edit makes the patched spec the target's, and holds the fields that it changes against the file.
func (d *draft) edit() error {
	live := d.target.Spec
	if d.ask.File == nil {
		return api.Errorf(api.CodeInvalid, "an edit needs a patch")
	}
	spec := *d.ask.File
	switch {
	case spec.Kind != live.Kind:
		return invalid("kind", fmt.Sprintf("%s is a cluster of kind %s, which cannot change", d.cluster.Name, live.Kind))
	case live.Protect && !spec.Protect:
		return invalid("protect", "only a manifest lifts protection; apply the cluster's with protect: false")
	}
	spec, _, err := complete(d.rules, spec)
	if err != nil {
		return err
	}
	if spec.Version, err = d.pinVersion(spec.Version); err != nil {
		return err
	}
	if paths := differing(meaning(live), meaning(spec)); len(paths) > 0 {
		d.cause = cmp.Or(d.ask.Cause, "edit "+list(paths))
	}
	return d.override(spec)
}
