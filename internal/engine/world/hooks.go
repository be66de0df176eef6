package world

import (
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/driver"
	"github.com/drover/drover/internal/host"
	"github.com/drover/drover/internal/model"
)

// hookMargin is what a machine gets, beyond a hook's own limit, to say how it ended.
const hookMargin = 15 * time.Second

var _ driver.Hooks = network{}

func (n network) RunHook(ctx context.Context, member model.MemberID, hook model.Hook, stdout io.Writer) (outcome model.Outcome, err error) {
	n.w.mu.Lock()
	machine := n.w.machines[member.Node()]
	n.w.mu.Unlock()
	if !machine.Created {
		return outcome, api.Errorf(api.CodeUnavailable, "%s has no machine", member.Node())
	}
	if err := n.w.links.silence(ctx, machine); err != nil {
		return outcome, err
	}
	agent, err := n.w.links.get(ctx, machine)
	if err != nil {
		return outcome, err
	}
	runner, runs := agent.(host.Runner)
	if !runs {
		return outcome, api.Errorf(api.CodeFailed, "the machine of %s cannot run hooks", member.Node())
	}
	if err := n.w.owner.held(); err != nil {
		return outcome, err
	}
	err = within(ctx, hook.Limit+hookMargin, hook.Name, func(ctx context.Context) (err error) {
		outcome, err = runner.RunHook(ctx, member.Name(), hook, stdout)
		return err
	})
	return outcome, err
}

// onHooks does a step whose hooks have time limits of their own. None holds up a new target.
func (b batch) onHooks(ctx context.Context, step model.Step) error {
	wanted, stop := b.whileWanted(ctx)
	defer stop()
	err := b.session.Do(wanted, b.view, step)
	if err != nil && errors.Is(context.Cause(wanted), model.ErrRetargeted) {
		return model.NotYetf("the target changed while a hook ran")
	}
	return err
}

// Act runs a custom action on a cluster that has just been observed. It needs no epoch.
func (w *World) Act(ctx context.Context, kind driver.Packaged, view *model.View, call api.ActionCall) (api.ActionResult, error) {
	redactor, complete := w.redactorFor(ctx, view)
	if !complete {
		return api.ActionResult{}, api.Errorf(api.CodeUnavailable, "the secrets to hide in the action's output cannot be read")
	}
	result, err := kind.Act(ctx, w.session, view, call)
	if err != nil {
		return api.ActionResult{}, redactor.Error(err)
	}
	for i := range result.Runs {
		result.Runs[i].Output = redactor.Text(result.Runs[i].Output)
	}
	return result, nil
}

// filler reads the secrets of a bundle's blanks, and generates those that are missing.
func (b batch) filler(ctx context.Context, bundle *model.Bundle) (*strings.Replacer, error) {
	values := make(map[string]string, len(bundle.Blanks))
	for _, blank := range bundle.Blanks {
		var err error
		if values[blank.Mark], err = (network{b.World}).Password(ctx, driver.Password{Ref: blank.Ref, Name: blank.Name}); err != nil {
			return nil, err
		}
	}
	return model.Filler(bundle.Blanks, values), nil
}

// fillFiles writes a bundle's secrets into rendered files.
func (b batch) fillFiles(ctx context.Context, bundle *model.Bundle, folders ...map[string][]byte) error {
	if len(bundle.Blanks) == 0 {
		return nil
	}
	filler, err := b.filler(ctx, bundle)
	if err != nil {
		return err
	}
	for _, files := range folders {
		for name, content := range files {
			files[name] = []byte(filler.Replace(string(content)))
		}
	}
	return nil
}

// fillBoot writes a bundle's secrets into a Boot, but never into its command line.
func (b batch) fillBoot(ctx context.Context, bundle *model.Bundle, boot model.Boot) error {
	if len(bundle.Blanks) == 0 {
		return nil
	}
	filler, err := b.filler(ctx, bundle)
	if err != nil {
		return err
	}
	environments := []map[string]string{boot.Env}
	for _, hook := range boot.InitHooks {
		environments = append(environments, hook.Env)
	}
	for _, env := range environments {
		for name, value := range env {
			env[name] = filler.Replace(value)
		}
	}
	return b.fillFiles(ctx, bundle, boot.Seeds)
}
