package store

import (
	"context"
	"fmt"
	"strings"

	"operator/store/transcript"
)

// Remains counts what still depends on a machine.
type Remains struct {
	// Runs are queued or paused, and Schedules will fire again.
	Runs      int `db:"runs" json:"runs_stopped"`
	Schedules int `db:"schedules" json:"schedules_disabled"`
	Tickets   int `db:"tickets" json:"tickets_unlisted"`
	// Worktrees are neither merged nor discarded.
	Worktrees int `db:"worktrees" json:"worktrees_left"`
}

// Fate says what removing the machine does to them, a sentence each.
func (r Remains) Fate() (sentences []string) {
	for _, part := range []struct {
		count     int
		one, many string
	}{
		{r.Runs, "waiting run is stopped, and stays in Fleet", "waiting runs are stopped, and stay in Fleet"},
		{r.Schedules, "schedule is disabled; edit it to move it to another machine", "schedules are disabled; edit them to move them to another machine"},
		{r.Tickets, "ticket leaves the board; its file stays on the machine", "tickets leave the board; their files stay on the machine"},
		{r.Worktrees, "unmerged worktree stays on the machine, where only a runner can merge it", "unmerged worktrees stay on the machine, where only a runner can merge them"},
	} {
		if part.count == 1 {
			sentences = append(sentences, "1 "+part.one+".")
		} else if part.count > 1 {
			sentences = append(sentences, fmt.Sprintf("%d %s.", part.count, part.many))
		}
	}
	return sentences
}

// Remains returns what depends on a machine that could be removed, or says why it could not.
func (s *Store) Remains(ctx context.Context, machine string) (remains Remains, err error) {
	err = s.direct(ctx, func(tx *txn) error {
		remains, err = tx.remains(clean(machine))
		return err
	})
	return remains, err
}

const waitingRuns = `runs WHERE machine = $1 AND NOT archived AND urgency > 0`

func (tx *txn) remains(machine string) (r Remains, err error) {
	var alive Runner
	if tx.get(&alive, `SELECT hostname, pid FROM runners WHERE machine = $1 ORDER BY started_at LIMIT 1`, machine) {
		return r, Refuse(Conflict, "A runner is alive on %s: process %d on %s. Stop it first.", machine, alive.PID, alive.Hostname)
	}
	tx.get(&r, `SELECT (SELECT count(*) FROM `+waitingRuns+`) AS runs,
		(SELECT count(*) FROM schedules WHERE machine = $1 AND next_at IS NOT NULL) AS schedules,
		(SELECT count(*) FROM tickets WHERE machine = $1) AS tickets,
		(SELECT count(*) FROM worktrees w JOIN runs r ON r.id = w.run_id WHERE machine = $1 AND state NOT IN ('merged', 'discarded')) AS worktrees`, machine)
	// Work can wait for a machine that no runner has ever served.
	if r.Runs+r.Schedules+r.Tickets == 0 && !tx.exists(`SELECT FROM machines WHERE name = $1`, machine) {
		return r, Refuse(NotFound, "There is no machine %q.", machine)
	}
	return r, nil
}

// RemoveMachine forgets a machine that has no runner, as Remains.Fate says. Unless
// confirmed, it refuses if anything remains. A runner that starts there brings it back.
func (s *Store) RemoveMachine(ctx context.Context, machine string, confirmed bool) (remains Remains, err error) {
	machine = clean(machine)
	err = s.change(ctx, func(tx *txn) error {
		runs := all[string](tx, `SELECT id FROM `+waitingRuns+` ORDER BY id FOR UPDATE`, machine)
		if remains, err = tx.remains(machine); err != nil {
			return err
		}
		if fate := remains.Fate(); fate != nil && !confirmed {
			return Refuse(Invalid, "Removing %s has these effects. %s To go on, send confirm=true.", machine, strings.Join(fate, " "))
		}
		tx.stopMerges(`machine = $1`, machine)
		tx.exec(`UPDATE merges SET step = 'stopped' WHERE machine = $1 AND NOT ended`, machine)
		for _, id := range runs {
			run, err := tx.lockRun(id)
			if err != nil {
				return err
			}
			tx.stopAll(run, Ending{Cancelled, transcript.CauseNotStarted, "Not started, because the machine " + machine + " was removed."})
			tx.settle(run)
		}
		tx.exec(`UPDATE schedules SET enabled = false, next_at = NULL WHERE machine = $1 AND next_at IS NOT NULL`, machine)
		tx.exec(`DELETE FROM account_holds WHERE machine = $1`, machine)
		tx.exec(`DELETE FROM boards WHERE machine = $1`, machine)
		tx.exec(`DELETE FROM projects p WHERE machine = $1 AND NOT EXISTS (SELECT FROM runs WHERE project_id = p.id)`, machine)
		tx.exec(`DELETE FROM machines WHERE name = $1`, machine)
		tx.notify(TopicMachines, TopicSchedules, TopicTickets, TopicInbox, TopicProjects)
		return nil
	})
	return remains, err
}
