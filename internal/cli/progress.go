package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/api"
	"github.com/drover/drover/internal/cli/screen"
)

// A progress shows operations as they run: redrawn on a rich screen, and else as plain lines.
type progress struct {
	*app
	live    *screen.Live
	began   time.Time
	several bool
	// heard holds the operations that have had an event.
	heard map[string]bool
	// told holds when each present wait was last printed as a plain line.
	told map[waitKey]time.Time
}

// A waitKey leaves out a wait's reason, whose figures change all the time.
type waitKey struct{ operation, node, purpose, remedy string }

func (a *app) newProgress(several bool) *progress {
	return &progress{app: a, live: a.stderr.Live(), began: a.Now(), several: several, heard: map[string]bool{}}
}

// busy shows that a call is taking its time, until the result is called.
func (a *app) busy(doing string) (done func()) {
	live, began := a.stderr.Live(), a.Now()
	if !a.stderr.Rich() {
		printed := make(chan struct{})
		timer := time.AfterFunc(5*time.Second, func() {
			live.Add(screen.Format("%s...", doing))
			close(printed)
		})
		return func() {
			if !timer.Stop() {
				<-printed
			}
		}
	}
	live.Show(func(spinner screen.Text) []screen.Text {
		if taken := a.Now().Sub(began); taken > 300*time.Millisecond {
			return []screen.Text{screen.Format("%s %s  %s", spinner, doing, screen.Faint.Of(span(taken)))}
		}
		return nil
	})
	return live.Close
}

func (p *progress) event(event api.Event) {
	first := !p.heard[event.Operation]
	p.heard[event.Operation] = true
	mark := screen.Faint.Of("·")
	switch event.Type {
	case api.EventAccepted:
		if first {
			return // It is this command's own.
		}
	case api.EventWaiting:
		return // The operation's waits say more.
	case api.EventEnded:
		if !p.several {
			return // The ending follows at once.
		}
	case api.EventStepStarted:
		if p.stderr.Rich() {
			return
		}
	case api.EventStepDone:
		mark = screen.Green.Of("✓")
	case api.EventStepFailed:
		mark = screen.Red.Of("✗")
	case api.EventUndoing:
		mark = screen.Yellow.Of("!")
	case api.EventNote, api.EventHealth, api.EventRepair, api.EventHold, api.EventUpkeep, api.EventAutoscale:
	}
	p.add(mark, event.Cluster, p.eventText(event))
}

func (p *progress) add(mark screen.Text, cluster string, text screen.Text) {
	if !p.stderr.Rich() {
		mark = screen.Format("[%6s]", span(p.Now().Sub(p.began)))
	}
	p.live.Add(screen.Format("%s %s: %s", mark, screen.Bold.Of(cluster), text))
}

func (a *app) eventText(event api.Event) screen.Text {
	message := screen.Plain(a.typed(event.Message))
	if event.Step == nil {
		return message
	}
	step := stepText(*event.Step, event.Steps)
	switch event.Type {
	case api.EventStepStarted:
		return step + reasonText(event.Step.Reason)
	case api.EventStepDone:
		return step + screen.Faint.Format(", done in %s", span(event.Time.Sub(event.Step.Started)))
	case api.EventStepFailed:
		return step + " failed: " + message
	default:
		return step + ": " + message
	}
}

func stepText(step api.Progress, steps int) screen.Text {
	what := strings.TrimSpace(step.Action + " " + subject(step.Node, step.Member, step.Resource))
	if step.Shares && step.Resource == "" {
		what += "/" + step.Member
	}
	return screen.Format("step %d of %d: %s", step.Number, max(steps, step.Number), what)
}

func reasonText(reason string) screen.Text {
	if reason == "" {
		return ""
	}
	return screen.Faint.Format(" (%s)", reason)
}

// state shows where the operations stand.
func (p *progress) state(operations []api.Operation) {
	unfinished := slices.DeleteFunc(slices.Clone(operations), over)
	if p.stderr.Rich() {
		p.live.Show(func(spinner screen.Text) []screen.Text {
			width, height := p.stderr.Size()
			return p.board(unfinished, spinner, width-1, height-2)
		})
		return
	}
	const repeatAfter = 30 * time.Second
	told := map[waitKey]time.Time{}
	for _, operation := range unfinished {
		for _, wait := range operation.Waits {
			if routine(wait, p.Now()) {
				continue
			}
			key := waitKey{operation.ID, wait.Node, wait.For, wait.Remedy}
			if told[key] = p.told[key]; p.Now().Sub(told[key]) < repeatAfter {
				continue
			}
			told[key] = p.Now()
			p.add("", operation.Cluster, screen.Format("%s: %s", p.waitHeading(wait), p.typed(wait.Reason)))
			p.live.Add(p.paragraph(strings.Repeat(" ", 11), wait.Remedy)...)
		}
	}
	p.told = told
}

// routine reports whether a wait is no more than a step taking its usual time. As a lasting line,
// its reason, such as a refused connection, would read as a fault.
func routine(wait api.Wait, now time.Time) bool {
	const usual = 10 * time.Second
	return wait.Remedy == "" && now.Sub(wait.Since) < usual
}

// board gives the passing lines. If they do not all fit, each cluster gets a share.
func (p *progress) board(operations []api.Operation, spinner screen.Text, width, height int) []screen.Text {
	height = max(height, 1)
	var lines []screen.Text
	for i, operation := range operations {
		left := height - len(lines)
		if left == 1 && i < len(operations)-1 {
			return append(lines, screen.Faint.Format("  and %s", count(len(operations)-i, "more cluster")))
		}
		block := p.block(operation, spinner, width)
		share := max(left/(len(operations)-i), 1)
		if len(block) > share {
			cut := len(block) - share + 1
			if block = block[:share]; share > 2 {
				block[share-1] = screen.Faint.Format("    and %s", count(cut, "more line"))
			}
		}
		lines = append(lines, block...)
	}
	return lines
}

func (p *progress) block(operation api.Operation, spinner screen.Text, width int) []screen.Text {
	lines := []screen.Text{screen.Format("%s %s: %s  %s", spinner, screen.Bold.Of(operation.Cluster),
		standing(operation), screen.Faint.Of(span(p.Now().Sub(p.began))))}
	for _, step := range operation.Running {
		lines = append(lines, p.runningLine("    ", step, operation.Steps))
	}
	for _, wait := range operation.Waits {
		lines = append(lines, screen.Wrap("    ", screen.Format("%s: %s", p.waitHeading(wait), p.typed(wait.Reason)), width)...)
		lines = append(lines, screen.Wrap("      ", screen.Plain(p.typed(wait.Remedy)), width)...)
	}
	return lines
}

func (a *app) runningLine(indent string, step api.Progress, steps int) screen.Text {
	return screen.Format("%s%s  %s%s", indent, stepText(step, steps), span(a.Now().Sub(step.Started)), reasonText(step.Reason))
}

// standing sums up an operation in a few words.
func standing(operation api.Operation) string {
	text := string(operation.State)
	switch {
	case operation.State.Ended():
	case operation.Interrupted && operation.State != api.OperationPaused:
		text = "interrupted"
	case operation.Undoing && operation.State != api.OperationPaused:
		text = "undoing"
	}
	if operation.Step > 0 && operation.State != api.OperationSucceeded {
		text += fmt.Sprintf(" at step %d of %d", operation.Step, max(operation.Steps, operation.Step))
	}
	return text
}

func (a *app) waitHeading(wait api.Wait) screen.Text {
	if waited := a.Now().Sub(wait.Since); !wait.Since.IsZero() && waited >= time.Second {
		return screen.Format("%s (%s) %s", screen.Yellow.Of("waiting"), span(waited), wait.For)
	}
	return screen.Format("%s %s", screen.Yellow.Of("waiting"), wait.For)
}

// waitLines explains waits in full.
func (a *app) waitLines(cluster string, waits []api.Wait) []screen.Text {
	var lines []screen.Text
	for _, wait := range waits {
		lines = append(lines, screen.Format("%s is %s:", screen.Bold.Of(cluster), a.waitHeading(wait)))
		lines = append(lines, a.paragraph("  ", wait.Reason)...)
		lines = append(lines, a.paragraph("  ", wait.Remedy)...)
	}
	return lines
}
