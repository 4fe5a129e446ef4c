package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"operator/cli/term"
	"operator/store"
)

func (a *app) projectTrustCommand(dir *string) *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use: "trust", Short: "Let agents load the project's skills, commands, subagents, hooks and MCP servers, and Operator run its git hooks and project file", Args: cobra.NoArgs,
		Long: `Show every command that trusting the project would let run, and ask. Trust is
bound to the files as they are now. In a workspace where one changes it lapses,
until this command, run there, has shown the difference.`,
		PreRunE: a.forAPerson("trust a project"),
		RunE: a.inProject(dir, func(ctx context.Context, p here, _ []string) error {
			r, err := a.reportOnProject(ctx, p)
			if err != nil {
				return err
			}
			a.printReview(a.stderr, r.Review)
			if !yes && r.Trust != store.Trusted {
				switch yes, asked := a.console().Confirm(ctx, "Trust "+term.Visible(r.Root)+"?"); {
				case !asked:
					return usage("there is no terminal to ask in; add --yes to trust the project as it is listed")
				case !yes:
					return store.Refuse(store.Conflict, "Nothing was trusted.")
				}
			}
			// What was shown is what is trusted, whatever has changed while the question was open.
			if err := a.store.TrustProject(ctx, p.ID, r.Survey, ""); err != nil {
				return err
			}
			if r, err = a.reportOnProject(ctx, p); err != nil {
				return err
			}
			return a.confirm(r, "%s is %s.", r.Dir, r.Trust)
		}),
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return a.addJSON(cmd)
}

func (a *app) projectUntrustCommand(dir *string) *cobra.Command {
	return a.addJSON(&cobra.Command{
		Use: "untrust", Short: "Take trust back, from the next turn on", Args: cobra.NoArgs,
		RunE: a.inProject(dir, func(ctx context.Context, p here, _ []string) error {
			if err := a.store.UntrustProject(ctx, p.ID); err != nil {
				return err
			}
			p.TrustedAt = nil
			return a.confirm(p.Project, "%s is untrusted from its next turn on.", p.Dir)
		}),
	})
}

// printReview shows what trust lets run, with nothing cut and nothing hidden.
func (a *app) printReview(out *term.Printer, r store.Review) {
	quote := func(c term.Colour, text string) { out.Line(c, "%s", term.Indent(term.Visible(text), "    | ")) }
	if len(r.Parts) == 0 {
		out.Line(term.Plain, "The repository has no skills, commands, subagents, hooks or MCP servers.")
	} else {
		out.Line(term.Bold, "Trust covers these, and the commands under them can run with no card:")
	}
	for _, part := range r.Parts {
		out.Line(term.Plain, "  %s", term.Join(" ", part.Tool, part.Kind, strings.ReplaceAll(term.Visible(part.Name), "\n", " ")))
		for _, command := range part.Commands {
			quote(term.Bold, command)
		}
		if part.Exception != "" {
			quote(term.Amber, part.Exception)
		}
	}
	if len(r.Files) > 0 {
		out.Line(term.Faint, "It is bound to the content of %s. Code that those call in turn is not covered.", term.Count(len(r.Files), "file"))
	}
	for _, problem := range r.Problems {
		out.Warn("%s", problem)
	}
	for _, change := range r.Changes {
		out.Line(term.Amber, "Changed since it was trusted: %s", strings.ReplaceAll(term.Visible(change.Path), "\n", " "))
		term.PrintDiff(out, "    | ", change.Diff)
	}
}
