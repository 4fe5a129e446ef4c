package rundir

import (
	"context"
	"errors"
	"maps"
	"time"

	"operator/store"
)

const (
	// exportPause lets a burst of changes become one export, away from a turn's first moments.
	exportPause = 250 * time.Millisecond
	// pausePerTurn spaces out the exports of a large active run, whose run.json and
	// checkpoint.json are written whole, so that their total cost follows its size.
	pausePerTurn = 20 * time.Millisecond
)

// Keep brings the directories of a runner's runs up to date as they change, until ctx ends.
func (x Exporter) Keep(ctx context.Context, runnerID func() string) {
	watcher := x.Store.Watch(store.TopicRuns)
	defer watcher.Close()
	past := map[string]attempt{}
	for store.Sleep(ctx, exportPause) {
		if !x.exportStale(ctx, runnerID(), past) {
			watcher.Await(ctx, store.Backstop)
		}
	}
}

// Flush brings the directories of a runner's runs up to date now.
func (x Exporter) Flush(ctx context.Context, runnerID string) {
	x.exportStale(ctx, runnerID, map[string]attempt{})
}

// attempt is the latest export of a run that is active, or whose export failed.
type attempt struct {
	at     time.Time
	failed bool
}

// exportStale reports whether there may be more to do soon. A full disk is said once on the run, and tried again later.
func (x Exporter) exportStale(ctx context.Context, runnerID string, past map[string]attempt) (more bool) {
	stale, err := x.Store.StaleExports(ctx, runnerID)
	store.Report(ctx, "find run directories to write", err)
	maps.DeleteFunc(past, func(_ string, last attempt) bool { return time.Since(last.at) > time.Hour })
	for _, revision := range stale {
		last := past[revision.RunID]
		if last.failed && time.Since(last.at) < store.Backstop/2 {
			continue
		}
		if revision.Active && time.Since(last.at) < time.Duration(revision.Turns)*pausePerTurn {
			more = true
			continue
		}
		switch err := x.export(ctx, revision.RunID, false); {
		case err == nil:
			if past[revision.RunID] = (attempt{at: time.Now()}); !revision.Active {
				delete(past, revision.RunID)
			}
			more = x.Store.MarkExported(ctx, revision) == nil || more
		case ctx.Err() == nil && !store.Passing(err) && store.CodeOf(err) != store.NotFound && !errors.Is(err, errDirBusy):
			past[revision.RunID] = attempt{at: time.Now(), failed: true}
			if !last.failed {
				store.Report(ctx, "write the files of "+revision.RunID, err)
				store.Report(ctx, "add a notice", x.Store.Notice(ctx, revision.RunID,
					"This run's files could not be written ("+err.Error()+"). The database has everything, and they will be tried again."))
			}
		}
	}
	return more
}
