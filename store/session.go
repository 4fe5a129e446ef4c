package store

import (
	"context"

	"github.com/lib/pq"

	"operator/store/transcript"
)

// TopicSessions is an order for the runners that hold sessions open.
const TopicSessions Topic = "sessions"

// Hold is a runner's hold on a branch's session. It begins with the claim of a
// turn and lasts while the session is open. Only the holder takes the branch's turns.
type Hold struct {
	RunID    string `db:"run_id"`
	BranchID string `db:"id"`
	RunnerID string `db:"holder"`
}

// Hold returns the hold that came with a claimed turn.
func (t Turn) Hold() Hold { return Hold{t.RunID, t.BranchID, t.RunnerID} }

// SessionOrders is what a holder has been told to do.
type SessionOrders struct {
	Hold
	// Closing, if set, is why the session must close once no turn is live.
	Closing   string         `db:"closing"`
	StopTasks pq.StringArray `db:"stop_tasks"`
}

// SessionOrders returns one entry for each of a runner's holds.
func (s *Store) SessionOrders(ctx context.Context, runnerID string) ([]SessionOrders, error) {
	return list[SessionOrders](ctx, s, `SELECT id, run_id, holder, closing,
		ARRAY(SELECT id FROM tasks WHERE run_id = b.run_id AND branch_id = b.id AND stopping AND status = 'running') AS stop_tasks
		FROM branches b WHERE holder = $1 AND holder <> ''`, runnerID)
}

// lockHeld locks a held branch's run and returns it, or ErrLost if the hold has ended.
func (tx *txn) lockHeld(h Hold) (Run, error) {
	run, err := tx.lockRun(h.RunID)
	if err != nil || !tx.exists(`SELECT FROM branches WHERE id = $1 AND holder = $2`, h.BranchID, h.RunnerID) {
		return run, ErrLost
	}
	return run, nil
}

// closeSessions orders a run's sessions closed, except those that one runner holds. why completes "because".
func (tx *txn) closeSessions(runID, exceptRunner, why string) {
	if tx.exec(`UPDATE branches SET closing = $3 WHERE run_id = $1 AND holder NOT IN ('', $2) AND closing = ''`, runID, exceptRunner, why) > 0 {
		tx.notify(TopicSessions)
	}
}

// CloseSessions returns once no agent of an idle run has a process left. why completes "because".
func (s *Store) CloseSessions(ctx context.Context, runID, why string) error {
	watcher := s.Watch(TopicState(runID))
	defer watcher.Close()
	for {
		var open bool
		err := s.change(ctx, func(tx *txn) error {
			_, err := tx.lockRun(runID)
			tx.closeSessions(runID, "", why)
			open = tx.exists(`SELECT FROM branches WHERE run_id = $1 AND holder <> ''`, runID)
			return err
		})
		if err != nil || !open {
			return err
		}
		if !watcher.Await(ctx, Backstop) {
			return ctx.Err()
		}
	}
}

// SessionClosed records that a holder has closed a session. why completes "because".
func (s *Store) SessionClosed(ctx context.Context, h Hold, why string) error {
	return s.change(ctx, func(tx *txn) error {
		run, err := tx.lockHeld(h)
		if err == nil {
			tx.release(run, h.BranchID, why)
			tx.settle(run)
		}
		return err
	})
}

// release ends what lived in a branch's session. The hold goes on if a turn has been claimed meanwhile.
func (tx *txn) release(run Run, branchID, why string) {
	if run.Background > 0 && tx.exec(`UPDATE tasks SET status = 'cancelled' WHERE run_id = $1 AND branch_id = $2 AND status = 'running'`, run.ID, branchID) > 0 {
		tx.countTasks(run.ID)
		tx.notice(run.ID, "The agent's background tasks were ended, because "+why+".")
	}
	tx.dropServers(run.ID, branchID)
	var own Turn
	if tx.get(&own, selectTurns+`WHERE branch_id = $1 AND ended_at IS NULL AND status = 'queued' AND role = $2`, branchID, transcript.RoleOwn) {
		tx.endTurn(run, own, Outcome{Status: Cancelled, Cause: transcript.CauseNotStarted, Reason: "The session closed before this turn had a slot, because " + why + "."})
	}
	tx.exec(`UPDATE branches SET holder = '', closing = '' WHERE id = $1
		AND NOT EXISTS (SELECT FROM turns WHERE branch_id = $1 AND ended_at IS NULL AND status <> 'queued')`, branchID)
	tx.notify(TopicQueue)
}

// BeginOwnTurn queues a turn for an agent that has gone to work by itself. If
// the branch has a current turn already, that one will record the work instead.
func (s *Store) BeginOwnTurn(ctx context.Context, h Hold, why string) error {
	return s.change(ctx, func(tx *txn) error {
		run, err := tx.lockHeld(h)
		if err != nil || tx.exists(`SELECT FROM turns WHERE branch_id = $1 AND ended_at IS NULL AND NOT waiting`, h.BranchID) ||
			tx.exists(`SELECT FROM branches WHERE id = $1 AND closing <> ''`, h.BranchID) {
			return err
		}
		tx.queueTurn(Turn{RunID: h.RunID, BranchID: h.BranchID, Role: transcript.RoleOwn, Prompt: transcript.Headline(why, 500),
			Permissions: run.Permissions, Lasting: true})
		tx.settle(run)
		return nil
	})
}
