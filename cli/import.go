package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"operator/agentrunner/session"
	"operator/cli/term"
	"operator/store"
	"operator/store/transcript"
)

func (a *app) importCommand() *cobra.Command {
	var list bool
	var dir, tool string
	cmd := &cobra.Command{
		Use:   "import SESSION",
		Short: "Make a run of a session that was begun in an agent's own terminal",
		Long: `Make a run of a session of Claude Code, Codex or Gemini, with its transcript, and
print the run's id. SESSION is the agent's id for it, or any unique prefix of that.
Nothing is run. Importing a session again gives the same run.`,
		Example: "  operator import --list\n  operator import 0928c7ec",
		Args: func(cmd *cobra.Command, args []string) error {
			if list {
				return cobra.NoArgs(cmd, args)
			}
			return cobra.ExactArgs(1)(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if list {
				return a.readingProject(&dir, a.listSessions)(cmd, args)
			}
			return a.connected(func(ctx context.Context, args []string) error {
				m, err := a.machine(false)
				if err != nil {
					return err
				}
				sub, err := session.Importer{Machine: m}.Import(ctx, store.ImportJob{Session: args[0], Tool: tool})
				if err != nil {
					return err
				}
				return a.confirm(sub, "%s", sub.RunID)
			})(cmd, args)
		},
	}
	cmd.Flags().BoolVar(&list, "list", false, "list the project's latest sessions that are not yet runs")
	cmd.Flags().StringVar(&dir, "cwd", "", "with --list, a `DIR` of the project (default the current directory)")
	cmd.Flags().StringVar(&tool, "tool", "", "the `TOOL` that continues the run, if several can read the session")
	cmd.MarkFlagsMutuallyExclusive("list", "tool")
	return a.addJSON(cmd)
}

func (a *app) listSessions(ctx context.Context, p here, _ []string) error {
	m, err := a.machine(false)
	if err != nil {
		return err
	}
	found, err := session.Importer{Machine: m}.List(ctx, store.Place{Dir: p.dir})
	if err != nil {
		return err
	}
	rows := []term.Row{term.Cells(term.Bold, "SESSION", "TOOL", "UPDATED", "FIRST PROMPT")}
	for _, s := range found.Sessions {
		rows = append(rows, term.Cells(term.Plain, s.ID, s.Tool, s.UpdatedAt.Format(time.DateTime), transcript.Headline(s.Title, 60)))
	}
	if found.More {
		defer a.warn("These are the latest %d. An older session is imported by its id too.", len(found.Sessions))
	}
	return a.list(found.Sessions, rows, "No session that was begun in this project is left to import.")
}
