package cli

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"operator/agentrunner/project"
	"operator/cli/config"
	"operator/cli/follow"
	"operator/cli/report"
	"operator/cli/term"
	"operator/store"
	"operator/store/transcript"
)

// ticketOrder launches the ticket that Name names or, if that is empty, works a project's queue.
type ticketOrder struct {
	Dir, Name string
	Launch    store.Launch
	// Patient also launches the tickets of a queue that must wait for others to land.
	Patient bool
}

// board is a project's tickets, with their files and rows in step.
type board struct {
	project.Board
	project store.Board
	tickets []store.Ticket
}

func (a *app) ticketCommand() *cobra.Command {
	var dir string
	cmd := group("ticket", "Queue work as Markdown files, and have agents do it",
		a.ticketNewCommand(&dir), a.ticketListCommand(&dir), a.ticketShowCommand(&dir), a.ticketEditCommand(&dir),
		a.ticketLaunchCommand(&dir, "launch TICKET", "Start one ticket's run, and follow it", cobra.ExactArgs(1)),
		a.ticketLaunchCommand(&dir, "work", "Launch the queued autonomous tickets, by priority and then age", cobra.NoArgs),
		a.ticketDoneCommand(&dir), a.ticketReopenCommand(&dir), a.ticketDeleteCommand(&dir), a.ticketForgetCommand(&dir))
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
			b, err := a.openBoard(ctx, *dir)
			if err != nil {
				return err
			}
			n.Project, n.Title, n.At = b.project, strings.Join(args, " "), time.Now()
			t, err := b.NewTicket(ctx, n)
			if err != nil {
				return err
			}
			if t.Problem != "" {
				a.warn("it cannot be launched: %s", t.Problem)
			}
			return a.confirm(t, "%s", t.Path())
		}),
	}
	cmd.Flags().StringVar(&n.Type, "type", "", "the `TYPE`: feat, fix, task (the default), inv or spike")
	cmd.Flags().StringVar(&n.Priority, "priority", "", "the `PRIORITY`: critical, high, medium (the default) or low")
	cmd.Flags().StringVar(&n.DependsOn, "depends-on", "", "start only after these `TICKETS` have landed: ids or file names, with commas between them")
	cmd.Flags().StringVar(&n.Body, "body", "", "the `TEXT` below the title")
	cmd.Flags().StringVar(&bodyFile, "body-file", "", "read the text from `FILE`; - is stdin")
	cmd.MarkFlagsMutuallyExclusive("body", "body-file")
	_ = cmd.RegisterFlagCompletionFunc("type", oneOf("feat", "fix", "task", "inv", "spike"))
	_ = cmd.RegisterFlagCompletionFunc("priority", oneOf("critical", "high", "medium", "low"))
	return a.addJSON(cmd)
}

func (a *app) ticketListCommand(dir *string) *cobra.Command {
	list := func(ctx context.Context, _ []string) error {
		b, err := a.openBoard(ctx, *dir)
		if err != nil {
			return err
		}
		stages := []store.Stage{store.StageReview, store.StageWaiting, store.StageInProgress, store.StageQueue, store.StageDone}
		slices.SortStableFunc(b.tickets, func(x, y store.Ticket) int { return slices.Index(stages, x.Stage) - slices.Index(stages, y.Stage) })
		rows := []term.Row{term.Cells(term.Bold, "STAGE", "PRIORITY", "TYPE", "FILE", "RUN", "TITLE", "RESULT")}
		for _, t := range b.tickets {
			tint := map[store.Stage]term.Colour{store.StageReview: term.Amber, store.StageWaiting: term.Amber, store.StageInProgress: term.Blue, store.StageDone: term.Faint}[t.Stage]
			title := transcript.Headline(t.Title, 60)
			if run := t.Standing(); t.Stage == store.StageReview && (run.Status != store.Completed || run.Verdict() != "") {
				tint = report.Colour(run)
			}
			if t.Problem != "" {
				tint, title = term.Red, "Cannot be launched: "+t.Problem
			} else if t.WaitsFor != "" {
				title += "; waits for " + t.WaitsFor + " to land"
			}
			rows = append(rows, term.Cells(tint, string(t.Stage), t.PriorityName(), t.Type, t.Name, t.RunID, title, term.Join(", ", string(t.RunStatus), report.Result(t.RunCheck), t.RunWait.Reason)))
		}
		return a.list(orEmpty(b.tickets), rows, `No tickets. Write one with "operator ticket new".`)
	}
	return a.addJSON(&cobra.Command{Use: "list", Short: "List the project's tickets and their stages", Args: cobra.NoArgs, RunE: a.reading(list, list)})
}

func (a *app) ticketLaunchCommand(dir *string, use, short string, args cobra.PositionalArgs) *cobra.Command {
	var o ticketOrder
	var background bool
	var mode store.Mode
	cmd := &cobra.Command{
		Use: use, Short: short, Long: short + ".\n\n" + foregroundHelp, Args: args,
		RunE: a.configured(func(ctx context.Context, args []string) error {
			if o.Dir, o.Name = *dir, strings.Join(args, ""); len(args) == 1 && o.Name == "" {
				return usage("the ticket's name is empty")
			}
			if o.Launch.Sandbox = mode == store.ModeSandbox; mode != "" && !o.Launch.Sandbox {
				return usage("--permissions can only be sandbox here; otherwise a ticket's type decides its mode")
			}
			o.Patient = background
			return a.execute(ctx, order{Tickets: &o}, background)
		}),
	}
	cmd.Flags().StringVar(&o.Launch.Tool, "tool", "", "the agent CLI, as `TOOL[/MODEL]`")
	cmd.Flags().StringVar(&o.Launch.Model, "model", "", "the `MODEL`, or one of the tool's aliases for it")
	cmd.Flags().StringVar(&o.Launch.Host, "host", "", "run the agent over SSH on [hosts.`NAME`], without a worktree")
	cmd.Flags().StringVar((*string)(&mode), "permissions", "", "the `MODE` sandbox, in place of that of the ticket's type")
	cmd.Flags().StringVar(&o.Launch.Base, "base", "", "start the worktree from the git branch, tag or commit `REF` (default the checkout's)")
	addTerms(cmd, &o.Launch.Terms)
	a.addWaitForLimits(cmd)
	cmd.Flags().BoolVar(&background, "background", false, "detach, and return once the work has been launched")
	_ = cmd.RegisterFlagCompletionFunc("permissions", oneOf(store.ModeSandbox))
	_ = cmd.RegisterFlagCompletionFunc("tool", a.completeTools)
	return a.addJSON(cmd)
}

// openBoard puts a directory on the board if it has tickets, so that the ids which a command prints hold there too.
func (a *app) openBoard(ctx context.Context, dir string) (b board, err error) {
	if dir, err = config.Path(dir); err != nil {
		return b, err
	}
	m, err := a.machine(false)
	if err != nil {
		return b, err
	}
	b.Board, b.project.Machine = project.NewBoard(m), m.Name
	if b.project.Dir, err = m.CheckDir(dir); err != nil {
		return b, err
	}
	if a.store == nil { // a command that only reads, before there are tables
		b.tickets, err = b.Files(b.project.Dir)
		return b, err
	}
	if found, err := b.List(ctx, dir); err == nil && len(found) == 0 {
		return b, nil
	}
	if b.project, err = b.Open(ctx, dir); err != nil {
		return b, err
	}
	projects, err := a.store.Boards(ctx)
	if err != nil {
		return b, err
	}
	for _, p := range projects {
		if p.Machine == b.project.Machine && p.Dir == b.project.Dir && p.Problem != "" {
			return b, store.Refuse(store.Conflict, "The project's tickets cannot be read: %s", p.Problem)
		}
	}
	b.tickets, err = a.store.ShownTickets(ctx, b.project)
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
	return store.Ticket{}, usage("%q matches %s, among them %s and %s; give more of the name.", name, term.Count(len(exact), "ticket"), exact[0].Name, exact[1].Name)
}

func (a *app) launchTickets(ctx context.Context, o ticketOrder, pin string) (runs []follow.Started, err error) {
	b, err := a.openBoard(ctx, o.Dir)
	if err != nil {
		return nil, err
	}
	if o.Launch.Pin = pin; o.Name != "" {
		t, err := b.find(o.Name)
		if err != nil {
			return nil, err
		}
		o.Launch.TicketID = t.ID
		sub, err := b.LaunchTicket(ctx, o.Launch)
		if err != nil {
			return nil, err
		}
		return []follow.Started{{Submission: sub}}, nil
	}
	subs, err := a.workQueue(ctx, b, o.Launch, o.Patient)
	for _, sub := range subs {
		runs = append(runs, follow.Started{Submission: sub})
	}
	if runs == nil && err == nil {
		a.stderr.Line(term.Plain, "The queue has no autonomous ticket that can be launched.")
	}
	return runs, err
}
