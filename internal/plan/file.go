package plan

import (
	"fmt"
	"maps"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/model"
)

// applyFile makes the manifest's spec the target's, but for the fields that commands hold.
func (d *draft) applyFile() error {
	cluster := d.cluster
	if !cluster.Target.KeepUntil.IsZero() && !cluster.Target.Delete {
		return keptError(cluster.Name)
	}
	file, _, err := complete(d.rules, *d.ask.File)
	if err != nil {
		return err
	}
	if spared, ok := reprieved(&cluster); ok && spared.KeepUntil.IsZero() {
		spared.Serial, spared.Numbers, spared.Providers = d.target.Serial, d.target.Numbers, d.target.Providers
		d.target = spared
		d.warn("its deletion had not begun, and is called off")
	}
	if d.target.Delete {
		if d.unfinished == nil && len(cluster.State.Machines) > 0 {
			d.risk(api.RiskDataLoss, "what is left of its data after an unfinished deletion goes")
		}
		d.beginLife()
		d.warn("its deletion had begun, so that is finished first and the cluster is then created empty")
	} else if live := cluster.Target.Spec; live.Kind != "" && live.Kind != file.Kind {
		return invalid("kind", fmt.Sprintf("%s is a cluster of kind %s, which cannot change; give the new cluster another name", cluster.Name, live.Kind))
	}
	d.file, d.cause = asWritten(file, *d.ask.File), "apply"
	spec, err := d.keepOverrides(file)
	if err != nil {
		return err
	}
	spec = d.keepScaled(file, spec)
	if spec.Version, err = d.pinVersion(spec.Version); err != nil {
		return err
	}
	maps.Copy(d.target.Providers, d.ask.Providers)
	return d.setSpec(spec)
}

// keepOverrides returns the file with the live value of each field that a command changed and
// that the file has left alone since its last apply.
func (d *draft) keepOverrides(file api.Spec) (api.Spec, error) {
	held := d.target.Overrides
	d.target.Overrides = nil
	if d.ask.Overwrite || d.cluster.Applied == nil || len(held) == 0 {
		return file, nil
	}
	now, last, live := meaning(file), meaning(*d.cluster.Applied), meaning(d.target.Spec)
	merged, liveFields := flatten(file), flatten(d.target.Spec)
	for _, path := range held {
		if !now.same(last, path) || now.same(live, path) || path == "version" && inSeries(d.target.Spec.Version, file.Version) {
			continue
		}
		// A source that holds one version goes with that version.
		if path == "source" && !now.same(last, "version") || path == "version" && !now.same(last, "source") {
			continue
		}
		if leaf, ok := liveFields[path]; ok {
			merged[path] = leaf
		} else {
			delete(merged, path)
		}
		d.target.Overrides = append(d.target.Overrides, path)
		d.plan.Overrides = append(d.plan.Overrides, describeChange(path, now, live))
	}
	return merged.spec()
}

// pinVersion gives a version without a patch number the cluster's own, or else the newest.
func (d *draft) pinVersion(text string) (string, error) {
	version, err := model.ParseVersion(text)
	switch {
	case err != nil:
		return "", invalid("version", err.Error())
	case version.Patch >= 0:
		return version.String(), nil
	case inSeries(d.target.Spec.Version, text):
		return d.target.Spec.Version, nil
	case d.ask.NewestPatch == "":
		return "", invalid("version", "no patch of "+text+" is known; give the full version")
	}
	return d.ask.NewestPatch, nil
}

// inSeries reports whether series has no patch number and version belongs to it.
func inSeries(version, series string) bool {
	have, haveErr := model.ParseVersion(version)
	want, wantErr := model.ParseVersion(series)
	return haveErr == nil && wantErr == nil && have.Series() == want
}

// beginLife starts the target afresh. Node numbers, revisions and CAs go on counting.
func (d *draft) beginLife() {
	old := d.target
	d.target = model.Target{
		Serial: old.Serial, Revision: old.Revision, Spec: old.Spec, Providers: old.Providers,
		Numbers: old.Numbers, Ordinals: old.Ordinals, Authorities: old.Authorities, Life: old.Life + 1,
	}
	for name := range d.cluster.State.Machines {
		d.target.Replaced = append(d.target.Replaced, name)
	}
	d.target.Replaced = append(d.target.Replaced, nodeNames(old.Nodes)...)
}

// dropFromManifest plans the deletion of a cluster that its manifest no longer names.
func (d *draft) dropFromManifest() error {
	d.cause = "apply"
	maps.Copy(d.target.Providers, d.ask.Providers) // Its hosts may take only the manifest's new key.
	if d.target.Delete && d.unfinished != nil || !d.target.Delete && !d.target.KeepUntil.IsZero() {
		return nil
	}
	d.risk(api.RiskDataLoss, "the manifest no longer names "+d.cluster.Name+", so it is deleted with all its data")
	return d.destroy()
}

func keptError(name string) *api.Error {
	return api.Errorf(api.CodeInvalid, "%s was destroyed, and its data is being kept", name).
		WithRemedy("Bring it back with drover recover %s, or remove it for good with drover purge %s.", name, name)
}
