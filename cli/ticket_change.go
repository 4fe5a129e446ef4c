package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/spf13/cobra"

	"operator/cli/config"
	"operator/cli/term"
	"operator/store"
)

type ticketAction func(context.Context, board, store.Ticket) error

// withTicket finds the ticket that a command's argument names.
func (a *app) withTicket(dir *string, do ticketAction) action {
	return func(ctx context.Context, args []string) error {
		b, err := a.openBoard(ctx, *dir)
		if err != nil {
			return err
		}
		t, err := b.find(args[0])
		if err != nil {
			return err
		}
		return do(ctx, b, t)
	}
}

func (a *app) onTicket(dir *string, verb, short string, do ticketAction) *cobra.Command {
	return a.addJSON(&cobra.Command{Use: verb + " TICKET", Short: short, Args: cobra.ExactArgs(1), RunE: a.connected(a.withTicket(dir, do))})
}

func (a *app) ticketShowCommand(dir *string) *cobra.Command {
	show := a.withTicket(dir, func(ctx context.Context, _ board, t store.Ticket) (err error) {
		if a.store != nil { // whose lists leave the text out
			if t, err = a.store.Ticket(ctx, t.ID); err != nil {
				return err
			}
		}
		if t.Problem != "" {
			a.warn("%s: %s", t.Name, t.Problem)
		}
		return a.confirm(t, "%s", t.Text)
	})
	return a.addJSON(&cobra.Command{Use: "show TICKET", Short: "Print a ticket's text", Args: cobra.ExactArgs(1), RunE: a.reading(show, show)})
}

func (a *app) ticketEditCommand(dir *string) *cobra.Command {
	var textFile string
	cmd := a.onTicket(dir, "edit", "Open a ticket in $EDITOR, or give it new text", func(ctx context.Context, b board, t store.Ticket) error {
		if textFile == "" {
			if err := openInEditor(t.Path()); err != nil {
				return err
			}
			return a.reportTicket(ctx, b, t)
		}
		text, err := readText(ctx, textFile)
		if err == nil {
			_, err = b.EditTicket(ctx, store.TicketEdit{TicketID: t.ID, Text: text, Version: t.Version})
		}
		if err != nil {
			return err
		}
		return a.reportTicket(ctx, b, t)
	})
	cmd.Flags().StringVar(&textFile, "text-file", "", "read the whole new text from `FILE`; - is stdin")
	return cmd
}

func openInEditor(path string) error {
	editor := cmp.Or(os.Getenv("VISUAL"), os.Getenv("EDITOR"))
	if editor == "" {
		return usage("set EDITOR, give --text-file, or edit %s yourself", path)
	}
	cmd := exec.Command("sh", "-c", editor+` "$1"`, "sh", path) // the variable may hold arguments
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s failed: %w", editor, err)
	}
	return nil
}

func (a *app) ticketDoneCommand(dir *string) *cobra.Command {
	var requeue bool
	cmd := a.onTicket(dir, "done", "Complete a ticket that has no changes to review", func(ctx context.Context, b board, t store.Ticket) error {
		return a.finishTicket(ctx, b, t, !requeue)
	})
	cmd.Flags().BoolVar(&requeue, "requeue", false, "return it to the queue instead")
	return cmd
}

func (a *app) ticketReopenCommand(dir *string) *cobra.Command {
	return a.onTicket(dir, "reopen", "Return a ticket to the queue; nothing starts", func(ctx context.Context, b board, t store.Ticket) error {
		return a.finishTicket(ctx, b, t, false)
	})
}

func (a *app) finishTicket(ctx context.Context, b board, t store.Ticket, done bool) error {
	if err := a.store.FinishTicket(ctx, t.ID, done); err != nil {
		return err
	}
	return a.reportTicket(ctx, b, t)
}

// reportTicket brings a ticket's file and row into step, and says how it stands.
func (a *app) reportTicket(ctx context.Context, b board, t store.Ticket) error {
	t, err := b.Adopt(ctx, t.Project, t.Name)
	if err != nil {
		return err
	}
	return a.confirm(t, "%s", term.Join(" ", t.Name+" is in "+t.Folder+".", t.Problem))
}

func (a *app) ticketDeleteCommand(dir *string) *cobra.Command {
	var yes bool
	cmd := a.onTicket(dir, "delete", "Delete a ticket's file; its run stays", func(ctx context.Context, b board, t store.Ticket) error {
		err := t.CheckDelete()
		if err == nil && !yes {
			err = a.askToGoOn(ctx, "This deletes "+t.Path()+" for good.")
		}
		if err == nil {
			_, err = b.DeleteTicket(ctx, store.TicketJob{TicketID: t.ID})
		}
		if err != nil {
			return err
		}
		return a.confirm(t, "Deleted %s.", t.Name)
	})
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask for confirmation")
	return cmd
}

// askToGoOn returns nil only if a person at the terminal accepts the consequence.
func (a *app) askToGoOn(ctx context.Context, consequence string) error {
	switch yes, asked := a.console().Confirm(ctx, consequence+" Go on?"); {
	case !asked:
		return usage("%s Add --yes to confirm.", consequence)
	case !yes:
		return store.Refuse(store.Conflict, "Nothing was changed.")
	}
	return nil
}

func (a *app) ticketForgetCommand(dir *string) *cobra.Command {
	return a.addJSON(&cobra.Command{
		Use:   "forget",
		Short: "Take the project off the board; its files stay",
		Args:  cobra.NoArgs,
		RunE: a.connected(func(ctx context.Context, _ []string) error {
			path, err := config.Path(*dir)
			if err != nil {
				return err
			}
			if resolved, err := filepath.EvalSymlinks(path); err == nil { // a folder that is gone can be forgotten too
				path = resolved
			}
			project := store.Board{Machine: a.config.Machine, Dir: path}
			if err := a.store.ForgetBoard(ctx, project); err != nil {
				return err
			}
			return a.confirm(project, "%s is off the board.", path)
		}),
	})
}
