package cli

import (
	"bufio"
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
	"github.com/drover/drover/internal/model"
)

func riskNames() []string {
	return []string{string(api.RiskDataLoss), string(api.RiskOutage), string(api.RiskIrreversible)}
}

// An allowance is the value of --allow.
type allowance []string

func (l *allowance) String() string { return strings.Join(*l, ",") }
func (l *allowance) Type() string   { return "RISKS" }

func (l *allowance) Set(value string) error {
	for entry := range strings.SplitSeq(value, ",") {
		entry = strings.TrimSpace(entry)
		risk, cluster, narrowed := strings.Cut(entry, ":")
		switch {
		case entry == "":
			continue
		case !slices.Contains(riskNames(), risk):
			return errors.New("no such risk; " + model.Suggest(risk, riskNames()))
		case narrowed && cluster == "":
			return errors.New("a cluster's name must follow the colon")
		}
		*l = append(*l, entry)
	}
	return nil
}

// A question is what must be settled before a change.
type question struct {
	// text is asked unless the answer was given by --yes.
	text string
	yes  bool
	// risks holds, by risk, the clusters for which --allow does not accept it.
	risks map[api.Risk][]string
}

func missingRisks(plan api.Plan, allow []string) map[api.Risk][]string {
	missing := map[api.Risk][]string{}
	for _, cluster := range plan.Clusters {
		for _, risk := range cluster.Missing(allow) {
			missing[risk] = append(missing[risk], cluster.Name)
		}
	}
	return missing
}

func (q question) open() bool { return !q.yes || len(q.risks) > 0 }

// allowances returns the entries of --allow that accept exactly the question's risks.
func (q question) allowances() []string {
	var entries []string
	for risk, clusters := range q.risks {
		for _, cluster := range clusters {
			entries = append(entries, string(risk)+":"+cluster)
		}
	}
	slices.Sort(entries)
	return entries
}

// consent gets a person's answer to the question. A typed risk is also a yes.
func (a *app) consent(ctx context.Context, q question) error {
	if !q.open() {
		return nil
	}
	keyboard := a.keyboard()
	if keyboard == nil {
		return q.unanswerable()
	}
	defer keyboard.Close()
	answers := bufio.NewReader(keyboard)
	if len(q.risks) == 0 {
		return a.expect(ctx, answers, screen.Format("%s [y/N] ", screen.Bold.Of(q.text)), "y", "yes")
	}
	for _, risk := range sortedKeys(q.risks) {
		prompt := screen.Format("This risks %s in %s. To accept that and go on, type %s: ",
			screen.Red.Of(string(risk)), some(q.risks[risk]), screen.Bold.Of(string(risk)))
		if err := a.expect(ctx, answers, prompt, string(risk)); err != nil {
			return err
		}
	}
	return nil
}

func (q question) unanswerable() error {
	var flags []string
	message := "Nothing was changed: there is no terminal to ask for approval."
	if !q.yes {
		flags = append(flags, "--yes")
	}
	if len(q.risks) > 0 {
		message = "Nothing was changed: a risk has not been accepted, and --yes never covers one."
		flags = append(flags, "--allow "+strings.Join(q.allowances(), ","))
	}
	return api.Errorf(api.CodeConsent, "%s", message).WithRemedy("To go on, add: %s", strings.Join(flags, " "))
}

// keyboard returns where a person's answers come from, or nil if nobody would see the question.
// Piped input is no answer, so that `yes` cannot accept a risk.
func (a *app) keyboard() io.ReadCloser {
	switch {
	case !a.stderr.Terminal():
		return nil
	case screen.IsTerminal(a.Stdin):
		return io.NopCloser(a.Stdin)
	case a.stdinTaken:
		if terminal, err := a.OpenTerminal(); err == nil {
			return terminal
		}
	}
	return nil
}

func (a *app) expect(ctx context.Context, answers *bufio.Reader, prompt screen.Text, accepted ...string) error {
	a.stderr.Print("\n" + prompt)
	line, err := interruptible(ctx, func() (string, error) { return answers.ReadString('\n') })
	if err != nil {
		a.stderr.Lines("")
	}
	switch {
	case ctx.Err() != nil:
		return api.Errorf(codeInterrupted, "Interrupted. Nothing was changed.")
	case err != nil || !slices.Contains(accepted, strings.ToLower(strings.TrimSpace(line))):
		return api.Errorf(api.CodeConsent, "Nothing was changed.")
	default:
		return nil
	}
}

// interruptible lets Ctrl-C end a read that knows no context. The read ends with the process.
func interruptible[Value any](ctx context.Context, read func() (Value, error)) (Value, error) {
	type result struct {
		value Value
		err   error
	}
	done := make(chan result, 1)
	go func() {
		value, err := read()
		done <- result{value, err}
	}()
	select {
	case got := <-done:
		return got.value, got.err
	case <-ctx.Done():
		var none Value
		return none, ctx.Err()
	}
}
