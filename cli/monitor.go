package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"operator/store"
)

const (
	// recentRuns is how many ended runs follow the active ones.
	recentRuns = 20
	// redrawPause keeps a busy fleet from redrawing the screen without rest.
	redrawPause = 200 * time.Millisecond
)

// snapshot is one look at what monitor shows.
type snapshot struct {
	rows []row
	// value is the same as JSON.
	value any
	// over is true when there is nothing more to watch.
	over bool
}

func (a *app) monitorCommand() *cobra.Command {
	var filter store.Filter
	var watch bool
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
		RunE: a.connected(func(ctx context.Context, args []string) error {
			look := func() (snapshot, error) { return a.lookAtFleet(ctx, filter) }
			topics := []store.Topic{store.TopicRuns, store.TopicActivity}
			if len(args) == 1 {
				id, err := a.runID(ctx, args[0])
				if err != nil {
					return err
				}
				look = func() (snapshot, error) {
					run, err := a.reportOn(ctx, id)
					return snapshot{rows: describe(run), value: run, over: run.Status.Ended()}, err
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
			return a.list(now.value, now.rows, noRuns)
		}),
	}
	flags := cmd.Flags()
	flags.BoolVarP(&watch, "watch", "w", false, "keep showing changes")
	flags.StringVar((*string)(&filter.Status), "status", "", "only runs with this `STATUS`")
	flags.StringVar((*string)(&filter.Kind), "kind", "", "only runs of this `KIND`")
	flags.StringVar(&filter.Tool, "tool", "", "only runs of this `TOOL`")
	flags.StringVar(&filter.Show, "show", "", "only the plays of the show `NAME`")
	flags.StringVar(&filter.Query, "search", "", "only runs whose title or transcript has these `WORDS`")
	flags.IntVarP(&filter.Limit, "limit", "n", recentRuns, "list `N` ended runs after the active ones")
	_ = cmd.RegisterFlagCompletionFunc("status", oneOf(store.RunStatuses...))
	_ = cmd.RegisterFlagCompletionFunc("kind", oneOf(store.Kinds...))
	return a.addJSON(cmd)
}

const noRuns = `No runs. Start one with "operator agent" or "operator flow".`

// lookAtFleet reads every active run, and filter.Limit of the others.
func (a *app) lookAtFleet(ctx context.Context, filter store.Filter) (snapshot, error) {
	runs, wanted := []store.Row{}, filter.Limit
	rows := []row{cells(bold, "RUN", "STATUS", "KIND", "TOOL", "PROJECT", "UPDATED", "TITLE", "DETAIL")}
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
			tint := statusColour(run.Status)
			if run.Status == store.Completed {
				tint = plain
			}
			runs, rows = append(runs, run), append(rows, cells(tint, run.ID, string(run.Status), string(run.Kind), run.Tool,
				store.Headline(filepath.Base(run.Dir), 20), ago(run.UpdatedAt), store.Headline(run.Title, 40), store.Headline(cmp.Or(run.Activity, run.Reason), 80)))
		}
		if filter.After = page.Next; page.Next == "" || wanted < 0 {
			return snapshot{rows: rows, value: runs}, nil
		}
	}
}

// keepShowing redraws a terminal in place, and otherwise prints each change below the last.
func (a *app) keepShowing(ctx context.Context, topics []store.Topic, look func() (snapshot, error)) error {
	var last []byte
	screen := screen{out: a.stdout}
	err := a.watch(ctx, topics, func() (bool, error) {
		now, err := look()
		if err != nil {
			return false, err
		}
		state, err := json.Marshal(now.value)
		switch {
		case err != nil:
		case a.stdout.terminal && !a.json:
			screen.draw(now.rows, !now.over)
		case !slices.Equal(state, last):
			if last != nil && !a.json {
				a.stdout.line(plain, "")
			}
			err = a.list(now.value, now.rows, noRuns)
		}
		last = state
		return now.over || a.stdout.gone() || !sleep(ctx, redrawPause), err
	})
	if ctx.Err() != nil {
		return nil // this is how watching ends
	}
	return err
}
