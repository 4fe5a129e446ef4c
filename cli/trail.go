package cli

import (
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"

	"operator/cli/term"
	"operator/store"
)

func (a *app) trailCommand() *cobra.Command {
	const none = "Nothing in the trail matches."
	var f store.TrailFilter
	cmd := &cobra.Command{
		Use:   "trail [RUN]",
		Short: "List who changed and decided what, newest first",
		Long: `List who changed and decided what, newest first. The trail outlives runs and
tokens; name a deleted run by its whole id.`,
		Example: `  operator trail --person ci --kind changes`,
		Args:    cobra.MaximumNArgs(1),
		RunE: a.reading(func(ctx context.Context, args []string) error {
			var unknown error
			if len(args) > 0 {
				f.RunID, unknown = a.runID(ctx, args[0])
				f.RunID = cmp.Or(f.RunID, args[0])
			}
			page, err := a.store.WholeTrail(ctx, f)
			if err != nil || len(page.Entries) == 0 && unknown != nil {
				return cmp.Or(err, unknown)
			}
			rows := []term.Row{term.Cells(term.Bold, "WHEN", "WHO", "WHAT", "RUN", "SUBJECT")}
			for _, e := range page.Entries {
				rows = append(rows, term.Cells(term.Plain, e.At.Local().Format(time.DateTime), e.Who(), e.Action, e.RunID, cmp.Or(e.Subject, e.RunTitle)))
			}
			if err = a.list(page, rows, none); err == nil && page.Next != "" && !a.json {
				a.stderr.Line(term.Faint, "Older entries: --before %s", page.Next)
			}
			return err
		}, func(context.Context, []string) error {
			return a.confirm(store.TrailPage{Entries: []store.TrailEntry{}}, none)
		}),
	}
	cmd.Flags().StringVar(&f.Person, "person", "", "keep to what the token with this `NAME` did")
	cmd.Flags().StringVar((*string)(&f.Kind), "kind", "", "keep to a `KIND`: changes, decisions or automatic")
	cmd.Flags().StringVar(&f.Before, "before", "", "go on from a page's `CURSOR`")
	cmd.Flags().IntVar(&f.Limit, "limit", 50, "list at most `N` entries")
	return a.addJSON(cmd)
}
