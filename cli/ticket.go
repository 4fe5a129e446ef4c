package cli

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"operator/agentrunner"
	"operator/cli/config"
	"operator/store"
)

// ticketOrder launches the ticket that Name names or, if that is empty, works a project's queue.
type ticketOrder struct {
	Dir, Name string
	Launch    store.Launch
}

// board is a project's tickets, with their files and rows in step.
type board struct {
	runner  *agentrunner.Runner
	project store.Project
	tickets []store.Ticket
}

func (a *app) ticketCommand() *cobra.Command {
	var dir string
	cmd := group("ticket", "Queue work as Markdown files, and have agents do it",
		a.ticketNewCommand(&dir), a.ticketListCommand(&dir),
		a.ticketLaunchCommand(&dir, "launch TICKET", "Start one ticket's run, and follow it", cobra.ExactArgs(1)),
		a.ticketLaunchCommand(&dir, "work", "Launch the queued autonomous tickets, by priority and then age", cobra.NoArgs),
		a.ticketDoneCommand(&dir))
	cmd.Long = `Tickets are Markdown files in a project's .tickets/queue/. FEAT, FIX and TASK are
autonomous: each gets a worktree, and then waits for "operator ctl merge" or
"discard". INV and SPIKE are paired: conversations that end with "ticket done".

TICKET is a ticket's id, its file's name, or a part of the name that only it has.`
	cmd.PersistentFlags().StringVar(&dir, "cwd", "", "the project's `DIR` (default the current directory)")
	return cmd
}

func (a *app) ticketNewCommand(dir *string) *cobra.Command {
	var n store.NewTicket
	var bodyFile string
	cmd := &cobra.Command{
		Use:     "new TITLE",
		Short:   "Write a ticket into the queue; nothing starts",
		Example: `  operator ticket new "Retry failed uploads" --type fix --priority high --body-file notes.md`,
		Args:    cobra.MinimumNArgs(1),
		RunE: a.connected(func(ctx context.Context, args []string) (err error) {
			if bodyFile != "" {
				if n.Body, err = readText(ctx, bodyFile); err != nil {
					return err
				}
			}
			if len(n.Body) > store.MaxPrompt {
				return usage("the ticket's text is longer than a prompt's limit of 256 KiB; put it in a file and name the file")
			}
			b, err := a.openBoard(ctx, *dir, nil)
			if err != nil {
				return err
			}
			n.Project, n.Title, n.At = b.project, strings.Join(args, " "), time.Now()
			t, err := b.runner.NewTicket(ctx, n)
			if err != nil {
				return err
			}
			return a.confirm(t, "%s", filepath.Join(t.Project, ".tickets", t.Folder, t.Name))
		}),
	}
	cmd.Flags().StringVar(&n.Type, "type", "", "the `TYPE`: feat, fix, task (the default), inv or spike")
	cmd.Flags().StringVar(&n.Priority, "priority", "", "the `PRIORITY`: critical, high, medium (the default) or low")
	cmd.Flags().StringVar(&n.Body, "body", "", "the `TEXT` below the title")
	cmd.Flags().StringVar(&bodyFile, "body-file", "", "read the text from `FILE`; - is stdin")
	cmd.MarkFlagsMutuallyExclusive("body", "body-file")
	_ = cmd.RegisterFlagCompletionFunc("type", oneOf("feat", "fix", "task", "inv", "spike"))
	_ = cmd.RegisterFlagCompletionFunc("priority", oneOf("critical", "high", "medium", "low"))
	return a.addJSON(cmd)
}

func (a *app) ticketListCommand(dir *string) *cobra.Command {
	return a.addJSON(&cobra.Command{
		Use:   "list",
		Short: "List the project's tickets and their stages",
		Args:  cobra.NoArgs,
		RunE: a.connected(func(ctx context.Context, _ []string) error {
			b, err := a.openBoard(ctx, *dir, nil)
			if err != nil {
				return err
			}
			stages := []store.Stage{store.StageReview, store.StageWaiting, store.StageInProgress, store.StageQueue, store.StageDone}
			slices.SortStableFunc(b.tickets, func(x, y store.Ticket) int { return slices.Index(stages, x.Stage) - slices.Index(stages, y.Stage) })
			rows := []row{cells(bold, "STAGE", "PRIORITY", "TYPE", "FILE", "RUN", "TITLE")}
			for _, t := range b.tickets {
				tint := map[store.Stage]colour{store.StageReview: amber, store.StageWaiting: amber, store.StageInProgress: blue, store.StageDone: faint}[t.Stage]
				title := store.Headline(t.Title, 60)
				if t.Problem != "" {
					tint, title = red, "Cannot be launched: "+t.Problem
				}
				rows = append(rows, cells(tint, string(t.Stage), t.PriorityName(), t.Type, t.Name, t.RunID, title))
			}
			return a.list(orEmpty(b.tickets), rows, `No tickets. Write one with "operator ticket new".`)
		}),
	})
}

func (a *app) ticketLaunchCommand(dir *string, use, short string, args cobra.PositionalArgs) *cobra.Command {
	var o ticketOrder
	var background bool
	cmd := &cobra.Command{
		Use: use, Short: short, Long: short + ".\n\n" + foregroundHelp, Args: args,
		RunE: a.configured(func(ctx context.Context, args []string) error {
			if o.Dir, o.Name = *dir, strings.Join(args, ""); len(args) == 1 && o.Name == "" {
				return usage("the ticket's name is empty")
			}
			return a.execute(ctx, order{Tickets: &o}, background)
		}),
	}
	cmd.Flags().StringVar(&o.Launch.Tool, "tool", "", "the agent CLI, as `TOOL[/MODEL]`")
	cmd.Flags().StringVar(&o.Launch.Model, "model", "", "the `MODEL`, or one of the tool's aliases for it")
	cmd.Flags().StringVar(&o.Launch.Host, "host", "", "run the agent over SSH on [hosts.`NAME`], without a worktree")
	cmd.Flags().BoolVar(&background, "background", false, "detach, and return once the work has been launched")
	_ = cmd.RegisterFlagCompletionFunc("tool", a.completeTools)
	return a.addJSON(cmd)
}

func (a *app) ticketDoneCommand(dir *string) *cobra.Command {
	var requeue bool
	cmd := &cobra.Command{
		Use:   "done TICKET",
		Short: "Complete a ticket that has no changes to review",
		Args:  cobra.ExactArgs(1),
		RunE: a.connected(func(ctx context.Context, args []string) error {
			b, err := a.openBoard(ctx, *dir, nil)
			if err != nil {
				return err
			}
			t, err := b.find(args[0])
			if err != nil {
				return err
			}
			if err := a.store.FinishTicket(ctx, t.ID, !requeue); err != nil {
				return err
			}
			if _, err := b.runner.OpenProject(ctx, b.project.Dir); err != nil { // moves the file
				return err
			}
			if t, err = a.store.Ticket(ctx, t.ID); err != nil {
				return err
			}
			return a.confirm(t, "%s", join(" ", t.Name+" is in "+t.Folder+".", t.Problem))
		}),
	}
	cmd.Flags().BoolVar(&requeue, "requeue", false, "return it to the queue instead")
	return a.addJSON(cmd)
}

// openBoard makes a runner for the work on disk if it is given none.
func (a *app) openBoard(ctx context.Context, dir string, runner *agentrunner.Runner) (b board, err error) {
	if dir, err = config.Path(dir); err != nil {
		return b, err
	}
	if b.runner = runner; runner == nil {
		if b.runner, err = a.newRunner(true); err != nil {
			return b, err
		}
	}
	if b.project, err = b.runner.OpenProject(ctx, dir); err != nil {
		return b, err
	}
	projects, err := a.store.Projects(ctx)
	if err != nil {
		return b, err
	}
	for _, p := range projects {
		if p.Machine == b.project.Machine && p.Dir == b.project.Dir && p.Problem != "" {
			return b, store.Refuse(store.Conflict, "The project's tickets cannot be read: %s", p.Problem)
		}
	}
	b.tickets, err = a.store.Tickets(ctx, b.project)
	return b, err
}

func (b board) find(name string) (store.Ticket, error) {
	var exact, partial []store.Ticket
	for _, t := range b.tickets {
		if t.ID == name || t.Name == filepath.Base(name) || t.Label == name {
			exact = append(exact, t)
		} else if name != "" && (strings.HasPrefix(t.ID, name) && len(name) > len("tkt_") || strings.Contains(strings.ToLower(t.Name), strings.ToLower(name))) {
			partial = append(partial, t)
		}
	}
	if exact == nil {
		exact = partial
	}
	switch len(exact) {
	case 0:
		return store.Ticket{}, store.Refuse(store.NotFound, `No ticket in %s matches %q; see "operator ticket list".`, b.project.Dir, name)
	case 1:
		return exact[0], nil
	}
	return store.Ticket{}, usage("%q matches %s, among them %s and %s; give more of the name.", name, count(len(exact), "ticket"), exact[0].Name, exact[1].Name)
}

func (a *app) launchTickets(ctx context.Context, o ticketOrder, runner *agentrunner.Runner) (runs []started, err error) {
	b, err := a.openBoard(ctx, o.Dir, runner)
	if err != nil {
		return nil, err
	}
	if o.Launch.Pin = runner.ID(); o.Name != "" {
		t, err := b.find(o.Name)
		if err != nil {
			return nil, err
		}
		o.Launch.TicketID = t.ID
		sub, err := runner.LaunchTicket(ctx, o.Launch)
		if err != nil {
			return nil, err
		}
		return []started{{Submission: sub}}, nil
	}
	subs, err := a.store.WorkQueue(ctx, b.project, o.Launch, runner.LaunchTicket)
	for _, sub := range subs {
		runs = append(runs, started{Submission: sub})
	}
	if runs == nil && err == nil {
		a.stderr.line(plain, "The queue has no autonomous ticket that can be launched.")
	}
	return runs, err
}
