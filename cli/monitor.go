package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"operator/cli/report"
	"operator/cli/term"
	"operator/store"
	"operator/store/transcript"
)

const (
	// recentRuns is how many ended runs follow the active ones.
	recentRuns = 20
	// redrawPause keeps a busy fleet from redrawing the screen without rest.
	redrawPause = 200 * time.Millisecond
)

// snapshot is one look at what monitor shows.
type snapshot struct {
	rows []term.Row
	// value is the same as JSON.
	value any
	// none is what to say when there are no rows.
	none string
	// over is true when there is nothing more to watch.
	over bool
}

func (a *app) monitorCommand() *cobra.Command {
	var filter store.Filter
	var watch bool
	show := func(ctx context.Context, args []string) error {
		filter.Project = projectFolder(filter.Project)
		look := func() (snapshot, error) { return a.lookAtFleet(ctx, filter) }
		topics := []store.Topic{store.TopicRuns, store.TopicActivity}
		if len(args) == 1 {
			id, err := a.runID(ctx, args[0])
			if err != nil {
				return err
			}
			look = func() (snapshot, error) {
				run, err := a.reportOn(ctx, id)
				return snapshot{rows: report.Describe(run), value: run, over: run.Status.Ended()}, err
			}
			topics = []store.Topic{store.TopicState(id), store.TopicActivity}
		}
		if watch {
			return a.keepShowing(ctx, topics, look)
		}
		now, err := look()
		if err != nil {
			return err
		}
		return a.list(now.value, now.rows, now.none)
	}
	cmd := &cobra.Command{
		Use:   "monitor [ID]",
		Short: "List the active and recent runs, or show one",
		Long: `List the runs that need you, then the other active ones, then the recent ones; or
show one run. Status comes from the database, never from a log.

--watch follows changes until Ctrl-C or, for one run, until it ends.`,
		Example: `  operator monitor --watch
  operator monitor --status failed --search migration
  operator monitor run_7fx --json`,
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: a.completeRuns,
		RunE: a.reading(show, func(ctx context.Context, args []string) error {
			if len(args) == 1 {
				return errNoTables
			}
			if err := a.list([]store.Row{}, []term.Row{{}}, noRuns); err != nil || !watch {
				return err
			}
			if err := a.awaitTables(ctx); ctx.Err() != nil {
				return nil // this is how watching ends
			} else if err != nil {
				return err
			}
			return show(ctx, args)
		}),
	}
	flags := cmd.Flags()
	flags.BoolVarP(&watch, "watch", "w", false, "keep showing changes")
	flags.StringVar((*string)(&filter.Status), "status", "", "only runs with this `STATUS`")
	flags.StringVar((*string)(&filter.Kind), "kind", "", "only runs of this `KIND`")
	flags.StringVar(&filter.Tool, "tool", "", "only runs of this `TOOL`")
	flags.StringVar(&filter.Show, "show", "", "only the plays of the show `NAME`")
	flags.StringVar(&filter.Query, "search", "", "only runs whose title, folder or transcript has these `WORDS`, or whose id starts so")
	flags.StringVar(&filter.Project, "project", "", "only runs in the folder `DIR` or below it")
	_ = cmd.MarkFlagDirname("project")
	flags.IntVarP(&filter.Limit, "limit", "n", recentRuns, "list `N` ended runs after the active ones")
	_ = cmd.RegisterFlagCompletionFunc("status", oneOf(store.RunStatuses...))
	_ = cmd.RegisterFlagCompletionFunc("kind", oneOf(store.Kinds...))
	return a.addJSON(cmd)
}

const noRuns = `No runs. Start one with "operator agent" or "operator flow".`

// projectFolder spells a folder as runs record it. One that is not here may be another machine's.
func projectFolder(dir string) string {
	abs, err := filepath.Abs(dir)
	if err != nil || dir == "" || strings.HasPrefix(dir, "~") {
		return dir
	}
	resolved, _ := filepath.EvalSymlinks(abs)
	return cmp.Or(resolved, abs)
}

// lookAtFleet reads every active run, and filter.Limit of the others.
func (a *app) lookAtFleet(ctx context.Context, filter store.Filter) (snapshot, error) {
	runs, wanted := []store.Row{}, filter.Limit
	rows := []term.Row{term.Cells(term.Bold, "RUN", "STATUS", "KIND", "TOOL", "PROJECT", "UPDATED", "TITLE", "DETAIL")}
	none := noRuns
	if filter != (store.Filter{Limit: wanted}) {
		none = "No run matches."
	}
	for filter.Limit = 100; ; {
		page, err := a.store.Fleet(ctx, filter)
		if err != nil {
			return snapshot{}, err
		}
		for _, run := range page.Rows {
			if run.Status.Ended() {
				if wanted--; wanted < 0 {
					break
				}
			}
			tint := report.Colour(run.Run)
			if tint == term.Green {
				tint = term.Plain
			}
			runs, rows = append(runs, run), append(rows, term.Cells(tint, run.ID, string(run.Status), string(run.Kind), run.Tool,
				transcript.Headline(filepath.Base(run.Dir), 20), term.Ago(run.UpdatedAt), transcript.Headline(run.Caption(), 40), transcript.Headline(term.Join("; ", report.Result(run.CheckResult), report.Review(run.Run), report.Background(run.Run), cmp.Or(run.Activity, run.Reason)), 80)))
		}
		if filter.After = page.Next; page.Next == "" || wanted < 0 {
			return snapshot{rows: rows, value: runs, none: none}, nil
		}
	}
}

// keepShowing redraws a terminal in place, and otherwise prints each change below the last.
func (a *app) keepShowing(ctx context.Context, topics []store.Topic, look func() (snapshot, error)) error {
	var last []byte
	screen := term.Screen{Out: a.stdout}
	err := a.watch(ctx, topics, func() (bool, error) {
		now, err := look()
		if err != nil {
			return false, err
		}
		state, err := json.Marshal(now.value)
		switch {
		case err != nil:
		case a.stdout.Terminal && !a.json:
			screen.Draw(now.rows, !now.over)
		case !slices.Equal(state, last):
			if last != nil && !a.json {
				a.stdout.Line(term.Plain, "")
			}
			err = a.list(now.value, now.rows, now.none)
		}
		last = state
		return now.over || a.stdout.Gone() || !store.Sleep(ctx, redrawPause), err
	})
	if ctx.Err() != nil {
		return nil // this is how watching ends
	}
	return err
}
