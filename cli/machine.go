package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"operator/cli/term"
)

func (a *app) machineCommand() *cobra.Command {
	return group("machine", "List the machines, or remove a retired one", a.machineListCommand(), a.machineRemoveCommand())
}

func (a *app) machineListCommand() *cobra.Command {
	const none = `No machines. Serve one with "operator studio" or "operator runner".`
	return a.addJSON(&cobra.Command{
		Use:   "list",
		Short: "List the machines, and whether a runner serves each",
		Args:  cobra.NoArgs,
		RunE: a.reading(func(ctx context.Context, _ []string) error {
			machines, err := a.store.Machines(ctx)
			if err != nil {
				return err
			}
			rows := []term.Row{term.Cells(term.Bold, "MACHINE", "STATE", "TOOL", "DIRECTORY")}
			for _, m := range machines {
				state, tint := "served", term.Plain
				if !m.Served {
					state, tint = "no runner", term.Faint
				}
				rows = append(rows, term.Cells(tint, m.Name, state, m.DefaultTool, m.DefaultDir))
			}
			return a.list(orEmpty(machines), rows, none)
		}, a.listNothing(none)),
	})
}

func (a *app) machineRemoveCommand() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "remove NAME",
		Short: "Remove a machine that has no runner",
		Long: `Remove a machine that has no runner. Its waiting runs are stopped, its schedules
are disabled and its tickets leave the board, once you have confirmed that. Its past
runs stay, and nothing on its disk is touched. A runner that starts there brings it back.`,
		Args: cobra.ExactArgs(1),
		RunE: a.connected(func(ctx context.Context, args []string) error {
			name := args[0]
			remains, err := a.store.Remains(ctx, name)
			if fate := remains.Fate(); err == nil && fate != nil && !yes {
				err, yes = a.askToGoOn(ctx, "Removing "+name+" has these effects. "+strings.Join(fate, " ")), true
			}
			if err != nil {
				return err
			}
			if remains, err = a.store.RemoveMachine(ctx, name, yes); err != nil {
				return err
			}
			return a.confirm(remains, "%s", term.Join(" ", "Removed "+name+".", strings.Join(remains.Fate(), " ")))
		}),
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask for confirmation")
	return a.addJSON(cmd)
}
