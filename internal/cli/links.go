package cli

import (
	"maps"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
	"github.com/drover/drover/internal/manifest"
)

// setBeside tells each of a command's requests what the others leave of their manifests.
func setBeside(asks []ask) {
	if len(asks) < 2 {
		return
	}
	all, matters := map[string]api.Outline{}, false
	for _, s := range asks {
		for name, outline := range outlinesOf(s.request) {
			all[name] = outline
			matters = matters || len(outline) == 0
			for _, producers := range outline {
				matters = matters || len(producers) > 0
			}
		}
	}
	for i := 0; matters && i < len(asks); i++ {
		request := &asks[i].request
		request.Beside = maps.Clone(all)
		for own := range outlinesOf(*request) {
			delete(request.Beside, own)
		}
	}
}

// outlinesOf returns, by manifest, what a request leaves: a file's clusters, or none after destroy -f.
func outlinesOf(request api.Request) map[string]api.Outline {
	if file := request.Manifest; file != nil {
		return map[string]api.Outline{file.Name: manifest.OutlineOf(*file)}
	}
	outlines := map[string]api.Outline{}
	for _, command := range request.Commands {
		if command.Manifest != "" {
			outlines[command.Manifest] = api.Outline{}
		}
	}
	return outlines
}

// linkLines says in which order linked clusters change.
func linkLines(cluster api.ClusterPlan) (lines []screen.Text) {
	switch {
	case len(cluster.After) == 0:
	case cluster.Action == api.PlanDelete:
		lines = append(lines, screen.Format("  After its consumers have let go of it: %s", some(cluster.After)))
	default:
		lines = append(lines, screen.Format("  After the clusters that it links to: %s", some(cluster.After)))
	}
	if len(cluster.Followers) > 0 {
		lines = append(lines, screen.Format("  Followed, if its endpoints or credentials change, by: %s", some(cluster.Followers)))
	}
	return lines
}
