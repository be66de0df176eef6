package cli

import (
	"encoding/json"
	"slices"

	"github.com/spf13/cobra"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
	"github.com/drover/drover/internal/manifest"
)

// manifestFlags say what plan and apply read.
type manifestFlags struct {
	files     []string
	overwrite bool
}

func (f *manifestFlags) addTo(command *cobra.Command) {
	addFileFlag(command, &f.files)
	command.Flags().BoolVar(&f.overwrite, "overwrite", false, "make the file win over fields that commands changed")
}

// again returns the apply of the same files, or nothing if they cannot be read twice.
func (f *manifestFlags) again() string {
	line := "drover apply"
	for _, file := range f.files {
		if !rereadable(file) {
			return ""
		}
		line += " -f " + Quote(file)
	}
	if f.overwrite {
		line += " --overwrite"
	}
	return line
}

func (a *app) manifestAsks(command *cobra.Command, flags manifestFlags) ([]ask, error) {
	in, err := a.load(command, flags.files)
	if err != nil {
		return nil, err
	}
	for i := range in.asks {
		in.asks[i].request.Overwrite = flags.overwrite
	}
	return in.asks, a.readSecrets(in)
}

func (a *app) planCommand() *cobra.Command {
	var flags manifestFlags
	var out string
	var check, acceptKeys bool
	command := &cobra.Command{
		Use:   "plan",
		Short: "Show the changes, steps and risks of a manifest, and change nothing",
		Example: `drover plan -f shop.yaml
drover plan -f shop.yaml --out shop.plan`,
		SuggestFor: []string{"diff"},
	}
	flags.addTo(command)
	command.Flags().StringVar(&out, "out", "", "save the plan in `FILE`, for apply --plan")
	a.warnIfEmpty(command, "out", "the plan is not saved")
	command.Flags().BoolVar(&check, "check", false, "exit 5 if the file and the clusters differ, even by an override")
	addAcceptFlag(command, &acceptKeys)
	a.agents.addTo(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		asks, err := a.manifestAsks(command, flags)
		if err != nil {
			return err
		}
		service, err := a.connect(command.Context())
		if err != nil {
			return err
		}
		plans, err := a.plan(command.Context(), service, asks, acceptKeys)
		if err != nil {
			return err
		}
		whole := combine(plans...)
		var footer []screen.Text
		if out != "" {
			if err := savePlan(out, asks, whole); err != nil {
				return err
			}
			footer = append(footer, "Saved. To apply it: "+a.command("drover apply --plan %s", Quote(out)))
		}
		if out == "" && slices.ContainsFunc(asks, ask.pinsKeys) {
			footer = append(footer, "No host key was pinned: apply does that, once they are accepted there.")
		}
		fails := check && slices.ContainsFunc(whole.Clusters, differs)
		if fails && !slices.ContainsFunc(whole.Clusters, hasWork) {
			footer = append(footer, "The check fails on the overrides. Write their values into the file, or apply it with --overwrite.")
		}
		if err := answer(a, whole, func() []screen.Text { return append(a.planLines(whole), footer...) }); err != nil {
			return err
		}
		if fails {
			return exit(exitDiffers)
		}
		return nil
	}
	return a.withArgs(command)
}

func differs(cluster api.ClusterPlan) bool { return hasWork(cluster) || len(cluster.Overrides) > 0 }

func (a *app) applyCommand() *cobra.Command {
	var flags manifestFlags
	var c change
	var saved string
	command := &cobra.Command{
		Use:   "apply",
		Short: "Bring clusters to what a manifest says",
		Long: "It shows the plan, asks, and runs it with live progress. It also resumes unfinished work. " +
			"A cluster that the manifest has dropped is deleted, which is a data-loss risk.",
		Example: `drover apply -f shop.yaml
drover apply -f shop.yaml --yes --allow data-loss:cache
drover apply --plan shop.plan --yes`,
		SuggestFor: []string{"create", "up", "upgrade", "deploy", "resume"},
	}
	flags.addTo(command)
	c.addTo(command, &a.agents)
	c.throttle.addTo(command)
	command.Flags().StringVar(&saved, "plan", "", "apply the plan that plan --out saved in `FILE`")
	command.RunE = func(command *cobra.Command, _ []string) (err error) {
		switch {
		case saved == "":
			c.again = flags.again()
			c.asks, err = a.manifestAsks(command, flags)
		case len(flags.files) > 0 || flags.overwrite:
			err = usage(command, "--plan cannot go with -f or --overwrite: the saved plan holds both")
		default:
			if c.saved, err = readPlan(saved); err == nil {
				c.asks, err = a.savedAsks(c.saved)
			}
		}
		if err != nil {
			return err
		}
		return a.change(command.Context(), c)
	}
	return a.withArgs(command)
}

func (a *app) validateCommand() *cobra.Command {
	type validity struct {
		Valid     bool      `json:"valid"`
		Manifests []string  `json:"manifests"`
		Warnings  []problem `json:"warnings"`
	}
	var files []string
	command := &cobra.Command{
		Use:        "validate",
		Short:      "Check a manifest offline",
		Long:       "It reads no secret, and checks only the form of a version; plan does the rest.",
		Example:    "drover validate -f shop.yaml",
		SuggestFor: []string{"check", "lint"},
	}
	addFileFlag(command, &files)
	command.RunE = func(command *cobra.Command, _ []string) error {
		in, err := a.loadOffline(command, files, a.Manifests)
		if err != nil {
			return err
		}
		result := validity{Valid: true, Manifests: []string{}, Warnings: orEmpty(in.warnings)}
		var lines []screen.Text
		for _, s := range in.asks {
			found := s.request.Manifest
			result.Manifests = append(result.Manifests, found.Name)
			line := screen.Format("%s is %s: %s", screen.Bold.Of(found.Name), screen.Green.Of("valid"), count(len(found.Clusters), "cluster"))
			if len(found.Clusters) > 0 {
				line += screen.Format(" (%s)", some(sortedKeys(found.Clusters)))
			}
			lines = append(lines, line+".")
		}
		return answer(a, result, func() []screen.Text { return lines })
	}
	return a.withArgs(command)
}

func (a *app) schemaCommand() *cobra.Command {
	return a.withArgs(&cobra.Command{
		Use:     "schema",
		Short:   "Print the JSON Schema of a manifest, for editors",
		Example: "drover schema > drover.schema.json",
		RunE: func(*cobra.Command, []string) error {
			return writeJSON(a, json.RawMessage(manifest.Schema(a.Manifests)))
		},
	})
}
