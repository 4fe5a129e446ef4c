package cli

import (
	"context"

	"github.com/spf13/cobra"

	"operator/cli/term"
)

func (a *app) deviceCommand() *cobra.Command {
	return group("device", "List the signed-in browsers, or sign one out", a.deviceListCommand(), a.deviceSignOutCommand())
}

func (a *app) deviceListCommand() *cobra.Command {
	const none = `No browser is signed in. Add a phone with "operator pair".`
	return a.addJSON(&cobra.Command{
		Use:   "list",
		Short: "List everyone's signed-in browsers",
		Args:  cobra.NoArgs,
		RunE: a.reading(func(ctx context.Context, _ []string) error {
			devices, err := a.store.Devices(ctx)
			if err != nil {
				return err
			}
			rows := []term.Row{term.Cells(term.Bold, "ID", "DEVICE", "PERSON", "LAST USED", "SIGNED IN")}
			for _, d := range devices {
				rows = append(rows, term.Cells(term.Plain, d.ID, d.Name, d.Person, term.Ago(d.UsedAt), term.Ago(d.CreatedAt)))
			}
			return a.list(devices, rows, none)
		}, a.listNothing(none)),
	})
}

func (a *app) deviceSignOutCommand() *cobra.Command {
	return a.addJSON(&cobra.Command{
		Use:   "signout ID",
		Short: "Sign a browser out, and end its streams",
		Args:  cobra.ExactArgs(1),
		RunE: a.existing(func(ctx context.Context, args []string) error {
			d, err := a.store.SignOutDevice(ctx, args[0])
			if err != nil {
				return err
			}
			return a.confirm(d, "Signed out: %s, of %s.", d.Name, d.Person)
		}),
	})
}
