package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/manifest"
	"github.com/drover/drover/internal/model"
)

const (
	savedPlanFormat = "drover-plan/v1"
	maxSavedPlan    = 256 << 20
)

// A savedPlan is what plan --out writes. Its secrets are only named, and are read when it is applied.
type savedPlan struct {
	Format    string         `json:"format"`
	Manifests []api.Manifest `json:"manifests"`
	Overwrite bool           `json:"overwrite,omitempty"`
	// HostKeys were accepted for the plan, and are pinned when it is applied.
	HostKeys []api.HostKey `json:"hostKeys,omitempty"`
	Plan     api.Plan      `json:"plan"`
}

func savePlan(path string, asks []ask, plan api.Plan) error {
	saved := savedPlan{Format: savedPlanFormat, Plan: plan}
	for _, s := range asks {
		bare := model.Clone(*s.request.Manifest)
		pinPackages(bare, plan)
		for _, spec := range bare.Clusters {
			for _, secret := range spec.Secrets() {
				secret.Value = nil
			}
		}
		for _, provider := range bare.Providers {
			for _, secret := range provider.Secrets() {
				secret.Value = nil
			}
		}
		saved.Manifests, saved.Overwrite, saved.HostKeys = append(saved.Manifests, bare), s.request.Overwrite, s.request.HostKeys
	}
	// A slip of the hand must not cost the user their manifest.
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > 0) {
		if _, err := readPlan(path); !info.Mode().IsRegular() || err != nil {
			return api.Errorf(api.CodeInvalid, "%s exists and is not a saved plan, so it is left as it is", path).
				WithRemedy("Give --out another file.")
		}
	}
	data, err := json.MarshalIndent(saved, "", "  ")
	if err == nil {
		err = writeFile(path, privateFile, append(data, '\n'))
	}
	if err != nil {
		return api.Errorf(api.CodeFailed, "cannot save the plan as %s: %v", path, cause(err))
	}
	return nil
}

func readPlan(path string) (*savedPlan, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, api.Errorf(api.CodeInvalid, "cannot read the plan %s: %v", path, cause(err))
	}
	defer file.Close()
	var saved savedPlan
	if json.NewDecoder(io.LimitReader(file, maxSavedPlan)).Decode(&saved) != nil || saved.Format != savedPlanFormat || len(saved.Manifests) == 0 {
		return nil, api.Errorf(api.CodeInvalid, "%s is not a saved plan, or is damaged", path).
			WithRemedy("To make one: drover plan -f MANIFEST --out FILE. To apply a manifest: drover apply -f MANIFEST")
	}
	return &saved, nil
}

func (a *app) savedAsks(saved *savedPlan) ([]ask, error) {
	asks := make([]ask, len(saved.Manifests))
	for i := range saved.Manifests {
		asks[i].request = api.Request{Manifest: &saved.Manifests[i], Overwrite: saved.Overwrite, HostKeys: slices.Clone(saved.HostKeys)}
	}
	return asks, (&manifest.Loaded{Manifests: saved.Manifests}).ReadSecrets(a.LookupEnv)
}

// check fails if a revision has changed between the saved plan and the present one.
func (s *savedPlan) check(present api.Plan) error {
	then := revisions(s.Plan)
	var changed []string
	for _, cluster := range present.Clusters {
		if cluster.Revision != then[cluster.Name] {
			changed = append(changed, fmt.Sprintf("%s is at revision %d, not %d", cluster.Name, cluster.Revision, then[cluster.Name]))
		}
	}
	if len(changed) == 0 {
		return nil
	}
	return api.Errorf(api.CodeStale, "the saved plan is stale: %s", some(changed)).
		WithRemedy("Nothing was changed. Make a new plan with: drover plan -f MANIFEST --out FILE")
}
