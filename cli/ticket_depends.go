package cli

import (
	"context"
	"slices"
	"strings"

	"operator/cli/term"
	"operator/store"
)

// workQueue launches the queue, and says which tickets their dependencies keep back. Unless patient,
// it leaves those that would have to wait, since only a person merges and the command would not end.
func (a *app) workQueue(ctx context.Context, b board, l store.Launch, patient bool) ([]store.Submission, error) {
	var left []string
	for _, t := range b.tickets {
		switch needed := strings.ReplaceAll(t.WaitsFor, store.NotLaunched, ""); { // they are about to be
		case t.Stage != store.StageQueue || t.Paired || len(t.DependsOn) == 0:
		case t.Problem != "":
			a.stderr.Line(term.Red, "%s cannot be launched: %s.", t.Name, t.Problem)
		case t.WaitsFor != "" && patient:
			a.stderr.Line(term.Amber, "%s waits for %s to land.", t.Name, needed)
		case t.WaitsFor != "":
			left = append(left, t.ID)
			a.stderr.Line(term.Amber, "%s stays in the queue, because it waits for %s to land.", t.Name, needed)
		}
	}
	if left != nil {
		a.stderr.Line(term.Plain, "Work the queue again after merging, or with --background to have such tickets start by themselves.")
	}
	return a.store.WorkQueue(ctx, b.project, l, func(ctx context.Context, l store.Launch) (store.Submission, error) {
		if slices.Contains(left, l.TicketID) {
			return store.Submission{}, store.Refuse(store.Conflict, "It waits for another ticket.")
		}
		return b.LaunchTicket(ctx, l)
	})
}
