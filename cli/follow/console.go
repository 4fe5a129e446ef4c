// Package follow shows runs in a terminal as they go, and asks their requests there.
package follow

import (
	"context"
	"fmt"
	"strings"

	"operator/cli/report"
	"operator/cli/term"
	"operator/store"
)

// Console is the command that follows runs.
type Console struct {
	Store          *store.Store
	Stdout, Stderr *term.Printer
	// JSON puts a report on stdout in place of the reply.
	JSON bool
	// WaitForLimits keeps a Follower with a run that waits for an account or a budget.
	WaitForLimits bool
	Signals       *term.Signals
	ReportOn      func(ctx context.Context, runID string) (report.Run, error)
	// Inbox says where else a request can be decided.
	Inbox func() string
}

// Started is a run that a command has set going.
type Started struct {
	store.Submission
	// Cursor is where the command's part of the run's log begins.
	Cursor int64
	// Checking is true if the command only asked for a check.
	Checking bool
	// Apart is true of an attempt or a review, whose result the command reports in a way of its own.
	Apart bool
}

// HowToDecide says how to decide a request without this terminal.
func (c *Console) HowToDecide(req store.Request) string {
	allow := "operator ctl allow " + req.ID + strings.Repeat(" --answer TEXT", len(req.Ask.Questions))
	return fmt.Sprintf("Decide in %s, or with one of:\n  %s\n  operator ctl deny %s [--reason TEXT]", c.Inbox(), allow, req.ID)
}

// Announcer returns a function that shows each pending request once, and only says how to decide it.
func (c *Console) Announcer() func(pending []store.Request) {
	return (&desk{Console: c, shown: map[string]bool{}}).present
}

// Confirm asks a yes-or-no question. asked is false if there is no terminal to ask in.
func (c *Console) Confirm(ctx context.Context, question string) (yes, asked bool) {
	d := c.newDesk()
	if !d.keyboard.Available() {
		return false, false
	}
	line, err := d.prompt(ctx, question+" y or n: ")
	decision, _ := parseDecision(line)
	return err == nil && decision.Allow && decision.Remember == "", true
}

// aside prints a line on stderr that does not run into a reply on the same terminal.
func (c *Console) aside(colour term.Colour, text string) {
	if c.Stdout.Terminal {
		c.Stdout.EndLine()
	}
	c.Stderr.Line(colour, "%s", text)
}
