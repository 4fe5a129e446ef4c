package cli

import (
	"cmp"
	"context"
	"os"

	"operator/cli/follow"
	"operator/cli/report"
	"operator/cli/term"
	"operator/store"
)

// runID returns the run that a typed id names.
func (a *app) runID(ctx context.Context, id string) (string, error) {
	ref, err := a.store.Resolve(ctx, id)
	return ref.RunID, err
}

func (a *app) reportOn(ctx context.Context, runID string) (report.Run, error) {
	return report.On(ctx, a.store, runID, a.config.Machine, a.config.StateDir)
}

// console is where this command follows runs and asks their requests.
func (a *app) console() *follow.Console {
	return &follow.Console{Store: a.store, Stdout: a.stdout, Stderr: a.stderr, JSON: a.json, Signals: a.signals, ReportOn: a.reportOn, Inbox: a.inbox,
		WaitForLimits: a.onLimit != store.FailOnLimit}
}

// inbox says where requests can be decided in a browser.
func (a *app) inbox() string {
	note, err := os.ReadFile(a.studioNote())
	if err != nil {
		return "the studio's inbox"
	}
	return cmp.Or(a.config.BaseURL, string(note)) + "/inbox"
}

// orEmpty makes JSON say [] rather than null.
func orEmpty[T any](list []T) []T { return append([]T{}, list...) }

// list prints value as JSON, or else rows under their heading, or none if there is only that.
func (a *app) list(value any, rows []term.Row, none string) error {
	switch {
	case a.json:
		return a.stdout.JSON(value)
	case len(rows) == 1:
		a.stdout.Line(term.Plain, "%s", none)
	default:
		a.stdout.Table(rows...)
	}
	return nil
}

// confirm prints value as JSON, or else a line that says what was done.
func (a *app) confirm(value any, format string, args ...any) error {
	if a.json {
		return a.stdout.JSON(value)
	}
	a.stdout.Line(term.Plain, format, args...)
	return nil
}
