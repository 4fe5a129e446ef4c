package store

import (
	"context"
	"time"

	"github.com/lib/pq"

	"operator/store/transcript"
)

// Runner is a live process with a pool.
type Runner struct {
	ID       string `db:"id" json:"id"`
	Machine  string `db:"machine" json:"machine"`
	Hostname string `db:"hostname" json:"hostname"`
	PID      int    `db:"pid" json:"pid"`
	// Capacity caps the machine's live turns, and separately its dock turns.
	Capacity int `db:"capacity" json:"capacity"`
	// A pinned runner belongs to a command, and takes only the turns of PinnedRuns.
	Pinned     bool           `db:"pinned" json:"pinned"`
	PinnedRuns pq.StringArray `db:"pinned_runs" json:"pinned_runs,omitempty"`
	// A draining runner finishes its turns and claims no more.
	Draining  bool      `db:"draining" json:"draining"`
	StartedAt time.Time `db:"started_at" json:"started_at"`
	BeatAt    time.Time `db:"beat_at" json:"heartbeat_at"`
	// Load is the number of its live turns.
	Load int `db:"load" json:"load"`
}

const runnerColumns = `id, machine, hostname, pid, capacity, pinned, pinned_runs, draining, started_at, beat_at`

// Runners returns the live runners.
func (s *Store) Runners(ctx context.Context) ([]Runner, error) {
	return list[Runner](ctx, s, `SELECT `+runnerColumns+`, (SELECT count(*) FROM turns WHERE ended_at IS NULL
		AND status IN ('running', 'awaiting_input') AND runner_id = n.id) AS load FROM runners n ORDER BY machine, started_at`)
}

// AddRunner registers a runner. A pinned one that comes back under a new id keeps its PinnedRuns.
func (s *Store) AddRunner(ctx context.Context, r Runner) error {
	return s.change(ctx, func(tx *txn) error {
		tx.exec(`INSERT INTO runners (id, machine, hostname, pid, capacity, pinned, pinned_runs)
			VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING`, r.ID, r.Machine, r.Hostname, r.PID, r.Capacity, r.Pinned, texts(r.PinnedRuns))
		tx.runnersChanged()
		return nil
	})
}

// runnersChanged also announces the queued runs, since what they wait for has changed.
func (tx *txn) runnersChanged() {
	tx.mergeOffers()
	tx.notify(TopicMachines, TopicJobs)
	tx.waitsChanged()
}

// Heartbeat shows that a runner lives and returns its row, or ErrLost if it was declared dead.
func (s *Store) Heartbeat(ctx context.Context, id string) (runner Runner, err error) {
	err = s.direct(ctx, func(tx *txn) error {
		if !tx.get(&runner, `UPDATE runners SET beat_at = clock_timestamp() WHERE id = $1 RETURNING `+runnerColumns, id) {
			return ErrLost
		}
		return nil
	})
	if err == nil {
		s.saveDelays(ctx)
	}
	return runner, err
}

// DrainRunner stops a runner from claiming.
func (s *Store) DrainRunner(ctx context.Context, id string) error {
	return s.change(ctx, func(tx *txn) error {
		tx.exec(`UPDATE runners SET draining = true WHERE id = $1`, id)
		tx.runnersChanged()
		return nil
	})
}

// RemoveRunner records that a runner is gone. Its live turns end
// as why says, its sessions close, its jobs are queued again, and its pin ends.
func (s *Store) RemoveRunner(ctx context.Context, id string, why Ending) error {
	err := s.removeRunner(ctx, id, why, nil)
	if err == nil {
		s.saveDelays(ctx)
	}
	return err
}

// removeRunner does nothing if lastBeat is set and the runner has beaten since.
func (s *Store) removeRunner(ctx context.Context, id string, why Ending, lastBeat *time.Time) error {
	return s.change(ctx, func(tx *txn) error {
		// Runs before the runner, which is the order in which a pin takes them.
		lockRuns := func() []string {
			return all[string](tx, `SELECT id FROM runs WHERE id IN (SELECT id FROM runs WHERE pinned_to = $1
				UNION SELECT run_id FROM turns WHERE ended_at IS NULL AND runner_id = $1
				UNION SELECT run_id FROM branches WHERE holder = $1 AND holder <> '') ORDER BY id FOR UPDATE`, id)
		}
		lockRuns()
		var gone Runner
		if !tx.get(&gone, `DELETE FROM runners WHERE id = $1 AND beat_at = coalesce($2, beat_at) RETURNING machine, pinned`, id, lastBeat) {
			return nil
		}
		for _, runID := range lockRuns() { // again, for a claim that the deletion waited for
			run, err := tx.lockRun(runID)
			if err != nil {
				return err
			}
			for _, turn := range tx.turnsInFlight(runID) {
				if turn.RunnerID == id {
					tx.endTurn(run, turn, why.Outcome())
				}
			}
			for _, branchID := range all[string](tx, `SELECT id FROM branches WHERE run_id = $1 AND holder = $2`, runID, id) {
				tx.release(run, branchID, "its runner is gone")
			}
			tx.exec(`UPDATE runs SET pinned_to = NULL WHERE id = $1 AND pinned_to = $2`, runID, id)
			tx.settle(run)
		}
		if gone.Pinned { // the login that lapsed may have been only that command's
			tx.makeDue(`machine = $1 AND cause = $2`, gone.Machine, transcript.CauseLoggedOut)
		}
		tx.endServices(id)
		tx.exec(`UPDATE jobs SET runner_id = '' WHERE runner_id = $1 AND ended_at IS NULL`, id)
		tx.runnersChanged()
		return nil
	})
}
