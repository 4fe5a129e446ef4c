package cli

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"operator/cli/term"
	"operator/store"
)

func (a *app) limitsCommand() *cobra.Command {
	const none = "No tool is waiting for a limit or a login."
	cmd := a.addJSON(&cobra.Command{
		Use:   "limits",
		Short: "List the tools whose queued work waits for a usage limit or a login",
		Args:  cobra.NoArgs,
		RunE: a.reading(func(ctx context.Context, _ []string) error {
			holds, err := a.store.AccountHolds(ctx)
			if err != nil {
				return err
			}
			rows := []term.Row{term.Cells(term.Bold, "TOOL", "MACHINE", "NEXT TRY", "REASON")}
			for _, h := range holds {
				rows = append(rows, term.Cells(term.Amber, h.Tool, h.Machine, h.Until.Local().Format(term.TimeLayout), h.Reason))
			}
			return a.list(holds, rows, none)
		}, a.listNothing(none)),
	})
	var try store.Try
	now := a.addJSON(&cobra.Command{
		Use:   "try [TOOL]",
		Short: "Try now: let one queued turn of a tool, or of each, find out whether it works again",
		Args:  cobra.MaximumNArgs(1),
		RunE: a.connected(func(ctx context.Context, args []string) error {
			try.Tool = strings.Join(args, "")
			tried, err := a.store.TryNow(ctx, try)
			if err != nil {
				return err
			} else if len(tried) == 0 {
				return a.confirm(tried, "Nothing to try: %s waits for no limit or login.", cmp.Or(try.Tool, "the queue"))
			}
			var tools []string
			for _, h := range tried {
				tools = append(tools, term.Join(" on ", h.Tool, h.Host))
			}
			return a.confirm(tried, "The next turn of %s goes ahead, and the rest follow if it gets through.", strings.Join(tools, ", "))
		}),
	})
	now.Flags().StringVar(&try.Machine, "machine", "", "only on the machine with this `NAME`")
	cmd.AddCommand(now)
	return cmd
}

// addWaitForLimits gives the flag to commands that follow an agent's work.
func (a *app) addWaitForLimits(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVar(&a.waitForLimits, "wait-for-limits", false, "stay through a usage limit, a lapsed login or a wait for a budget, and go on after it")
	return cmd
}

func (a *app) continueCommand() *cobra.Command {
	n := store.NewTurn{Continue: true}
	var background bool
	cmd := a.addJSON(&cobra.Command{
		Use: "continue ID", Short: "Go on with a turn that a usage limit or lapsed login cut short, after that or with another tool",
		Args: cobra.ExactArgs(1), ValidArgsFunction: a.completeRuns,
		RunE: a.configured(func(ctx context.Context, args []string) error {
			n.RunID, a.waitForLimits = args[0], true
			return a.execute(ctx, order{FollowUp: &n}, background)
		}),
	})
	cmd.Flags().StringVar(&n.Tool, "tool", "", "hand it over to `TOOL[/MODEL]` now")
	cmd.Flags().StringVar((*string)(&n.Permissions), "permissions", "", "the turn's `MODE`")
	cmd.Flags().BoolVar(&background, "background", false, "detach, and return once the turn is queued")
	_ = cmd.RegisterFlagCompletionFunc("tool", a.completeTools)
	return cmd
}
