package project

import (
	"context"
	"errors"

	"operator/agentrunner/project/locate"
	"operator/store"
	"operator/store/transcript"
)

// PrepareTicket returns the run that launching a ticket would start. It changes nothing.
func (b Board) PrepareTicket(ctx context.Context, t store.Ticket, l store.Launch) (n store.PreparedRun, err error) {
	if t.Machine != b.machine.Name {
		return n, store.Refuse(store.Invalid, "%s is on the machine %s; launch it from there, or from the board.", t.Name, t.Machine)
	}
	file, err := b.read(t)
	if err == nil && file.Problem != "" {
		err = errors.New(file.Problem)
	} else if err == nil && len(t.DependsOn) > 0 && t.Problem != "" { // which only all the files together tell
		err = errors.New(t.Problem)
	}
	if err != nil {
		return n, store.Refuse(store.Invalid, "%s cannot be launched: %v", t.Name, err)
	}
	asked := store.NewRun{Machine: t.Machine, Kind: store.KindTicket, Title: transcript.Headline(file.Title, 200), Prompt: file.Text, Tool: l.Tool, Model: l.Model,
		Host: l.Host, Key: l.Key, Pin: l.Pin, Permissions: t.Permissions(), Base: l.Base, Terms: l.Terms}
	if l.Host == "" {
		asked.Dir, asked.Worktree = t.Project, !t.Paired
	}
	project, err := b.machine.Store.ProjectAt(ctx, store.Place{Machine: t.Machine, Dir: t.Project, Checkout: locate.Dir(t.Project).Checkout})
	if err != nil {
		return n, err
	}
	if l.Sandbox || l.Host == "" && project.Permissions == store.ModeSandbox {
		asked.Permissions = store.ModeSandbox
	}
	checked, err := asked.Check()
	if err != nil {
		return n, err
	}
	if n, err = b.machine.Prepare(ctx, checked); err != nil {
		return n, err
	}
	// The key may be another program's, so a slip in it does not keep the ticket from launching.
	if own, err := store.ParseBudget(file.Budget); err != nil {
		n.Prepared.Warnings = append(n.Prepared.Warnings, "The ticket's own budget is not used. "+err.Error())
	} else {
		n.Budget = n.Budget.Within(own)
	}
	if l.Host != "" {
		return n, nil
	}
	for _, one := range n.Each() { // refusing here leaves the ticket, and the rest of a queue being worked, where they are
		if err := b.checkTool(ctx, one.Tool); err != nil {
			return n, store.Refuse(store.Invalid, "%s was not launched: %v", t.Name, err)
		}
	}
	return n, nil
}

// checkTool says why no runner that could take a ticket's turn can launch its tool.
func (b Board) checkTool(ctx context.Context, name string) error {
	whole, err := b.machine.Whole(ctx)
	if published, _ := whole.Tool(name); err != nil || published.Healthy {
		return err
	}
	tool, err := b.machine.Tool(name)
	if err != nil {
		return err
	}
	return tool.Ready(ctx)
}

// LaunchTicket starts a queued ticket's run and moves its file.
func (b Board) LaunchTicket(ctx context.Context, l store.Launch) (sub store.Submission, err error) {
	t, err := b.machine.Store.Ticket(ctx, l.TicketID)
	if err == nil && !b.inStep(t) { // the file may have been moved or retyped a moment ago
		if err = b.Sync(ctx, t.Project); err == nil {
			t, err = b.machine.Store.Ticket(ctx, t.ID)
		}
	}
	if err != nil {
		return sub, err
	}
	n, err := b.PrepareTicket(ctx, t, l)
	if err != nil {
		return sub, err
	}
	if sub, err = b.machine.Store.StartTicket(ctx, t.ID, n); err == nil {
		store.Report(ctx, "move "+t.Name, b.move(ctx, t.Project))
	}
	return sub, err
}
