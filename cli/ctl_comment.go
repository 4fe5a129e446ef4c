package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"operator/cli/report"
	"operator/cli/term"
	"operator/store"
	"operator/store/patch"
)

func (a *app) commentCommand() *cobra.Command {
	n := store.NewComment{Author: "terminal"}
	cmd := a.fileCommand("comment ID PATH:LINES TEXT", "Comment on lines of a run's changes", cobra.MinimumNArgs(3), func(ctx context.Context, ref store.FileRef, rest []string) (err error) {
		colon := strings.LastIndexByte(rest[0], ':')
		if colon < 0 {
			return usage("name the lines as PATH:12 or PATH:12-14")
		}
		n.FileRef, n.Text = ref, strings.Join(rest[1:], " ")
		n.Path = rest[0][:colon]
		if n.Line, n.EndLine, err = store.ParseLines(rest[0][colon+1:]); err != nil {
			return err
		}
		id, err := a.store.AddComment(ctx, n)
		if err != nil {
			return err
		}
		return a.confirm(map[string]string{"id": id}, "Saved as %s. To send your comments: operator ctl comments %s --send", id, ref.RunID)
	})
	cmd.Example = `  operator ctl comment run_7fx parser/lex.go:40-44 "This drops the error."`
	cmd.Flags().StringVar((*string)(&n.Side), "side", string(patch.New), "`old` numbers the lines as before the change, for removed ones")
	return cmd
}

func (a *app) commentsCommand() *cobra.Command {
	var n store.NewTurn
	var send, background bool
	var remove, edit, text string
	cmd := a.runCommand("comments ID", "List a run's review comments, edit or delete one, or send the unsent ones to the agent", nil)
	list := a.existing(a.onRun(func(ctx context.Context, run report.Run, _ []string) error {
		var err error
		if remove != "" {
			err = a.store.DeleteComment(ctx, run.ID, remove)
		} else if edit != "" {
			err = a.store.EditComment(ctx, run.ID, edit, text)
		}
		if err != nil {
			return err
		}
		return a.printComments(ctx, run.ID)
	}))
	deliver := a.configured(func(ctx context.Context, args []string) error {
		n.RunID = args[0]
		return a.execute(ctx, order{FollowUp: &n, Comments: true}, background)
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if send {
			return deliver(cmd, args)
		} else if stray := given(cmd, "prompt", "permissions", "background"); stray != nil {
			return usage("add --send, or leave out %s", strings.Join(stray, ", "))
		}
		return list(cmd, args)
	}
	flags := cmd.Flags()
	flags.StringVar(&remove, "delete", "", "delete this `COMMENT`")
	flags.StringVar(&edit, "edit", "", "give this unsent `COMMENT` another --text")
	flags.StringVar(&text, "text", "", "with --edit, the comment's new `TEXT`")
	flags.BoolVar(&send, "send", false, "send the unsent comments as one message, and follow the turn")
	flags.StringVar(&n.Prompt, "prompt", "", "`TEXT` to put before them")
	flags.StringVar((*string)(&n.Permissions), "permissions", "", "the turn's permission `MODE`")
	flags.BoolVar(&background, "background", false, "detach, and return once they are sent")
	cmd.MarkFlagsMutuallyExclusive("delete", "edit", "send")
	cmd.MarkFlagsRequiredTogether("edit", "text")
	return cmd
}

func (a *app) printComments(ctx context.Context, runID string) error {
	r, err := a.store.ChangeReview(ctx, runID, store.ChangesInAll)
	if err != nil {
		return err
	} else if a.json {
		return a.stdout.JSON(orEmpty(r.Comments))
	} else if len(r.Comments) == 0 {
		a.stdout.Line(term.Plain, "There are no comments.")
	}
	a.listComments(r.Comments)
	return nil
}

func (a *app) listComments(comments []store.Comment) {
	for _, c := range comments {
		state := "not sent"
		if c.SentIn != "" {
			state = "sent"
		}
		if c.Side == patch.Old {
			state += ", old side"
		}
		if c.Outdated {
			state += ", outdated"
		} else if c.Unplaced() && c.Line > 0 {
			state += ", not in the diff"
		}
		a.stdout.Line(term.Bold, "%s  %s, by %s  %s", term.Visible(c.Where()), state, c.By(), c.ID)
		for _, line := range c.Anchor.Quote {
			a.stdout.Line(term.Plain, "> %s", term.Visible(line))
		}
		a.stdout.Line(term.Plain, "%s\n", c.Text)
	}
}
