package plan

import "github.com/drover/drover/internal/model"

// intendScripted notes the steps that must be finished or taken back even if their hook is cut short.
func intendScripted(marks *model.MemberMarks, step model.Step) {
	switch step.Action {
	case model.Drain, model.Resume:
		marks.Drain = model.DrainBegun
	case model.Reload:
		marks.Reloading = true
	default:
	}
}

// completeScripted keeps the receipt of a hook, since the software cannot be asked what it did.
func completeScripted(marks *model.MemberMarks, step model.Step) {
	switch step.Action {
	case model.Promote:
		marks.Joined = true
	case model.Leave:
		marks.Left = true
	case model.Drain:
		if marks.Drain = model.DrainDone; step.Final {
			marks.Drain = model.DrainFinal
		}
	case model.Resume:
		marks.Drain = ""
	case model.Reload, model.Start, model.Restart:
		marks.Reloading = false
	default:
	}
}
