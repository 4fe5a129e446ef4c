package store

import (
	"context"
	"fmt"
	"time"
)

// How often the host is asked about an open pull request: briskly while news is likely.
const (
	pullBrisk    = 30 * time.Second
	pullSlow     = 5 * time.Minute
	pullBriskFor = 10 * time.Minute
)

// JobLookAtPull asks the host about a run's pull request.
const JobLookAtPull JobKind[RunJob, Nothing] = "look_at_pull"

var errNoPull = Refuse(Conflict, "This run has no pull request; create one first.")

// RefreshPull has a runner ask the host about a run's pull request now.
func (s *Store) RefreshPull(ctx context.Context, runID string) error {
	run, err := s.Run(ctx, runID)
	if err == nil {
		_, err = JobLookAtPull.do(ctx, s, run.Machine, RunJob{RunID: runID})
	}
	return err
}

// ClaimPullDue returns a run whose pull request is due a look, or "". Should the caller die, it is due again later.
func (s *Store) ClaimPullDue(ctx context.Context, machine string) (runID string, err error) {
	err = s.direct(ctx, func(tx *txn) error {
		tx.get(&runID, `UPDATE pull_requests SET look_at = now() + make_interval(secs => $2) WHERE (run_id, git_branch) = (
			SELECT run_id, git_branch FROM pull_requests p JOIN worktrees USING (run_id, git_branch) JOIN runs r ON r.id = run_id
			WHERE look_at <= now() AND machine = $1 ORDER BY look_at LIMIT 1 FOR UPDATE OF p SKIP LOCKED) RETURNING run_id`, machine, pullSlow.Seconds())
		return nil
	})
	return runID, err
}

// SavePull records what the host says. A merged pull request completes the run's ticket, and is watched until PullLanded or PullLeftWork.
func (s *Store) SavePull(ctx context.Context, runID, gitBranch string, seen PullSeen) error {
	return s.changeRun(ctx, runID, func(tx *txn, _ Run) error {
		was := tx.pullRequest(runID)
		if was == nil || was.GitBranch != gitBranch {
			return errNoPull
		}
		news := seen.State != was.State || seen.Number != was.Number
		tx.exec(`UPDATE pull_requests SET seen = $3, seen_at = now(), unreachable = '', auto_push = auto_push AND NOT $4, look_at = CASE WHEN $5 THEN now() +
			make_interval(secs => CASE WHEN $6 OR pushed_at > now() - make_interval(secs => $7) THEN $8::float ELSE $9::float END) END
			WHERE run_id = $1 AND git_branch = $2`, runID, was.GitBranch, asJSON{seen},
			news && (seen.State == PullMerged || seen.State == PullClosed) && (!was.Pending || !was.Ask.AutoPush),
			seen.State == PullOpen || seen.State == PullMerged && (news || was.Watched),
			seen.State == PullMerged || seen.Count(PullCheckPending) > 0, pullBriskFor.Seconds(), pullBrisk.Seconds(), pullSlow.Seconds())
		if news && seen.Number != 0 {
			tx.notice(runID, fmt.Sprintf("Pull request #%d is %s: %s", seen.Number, seen.State, seen.URL))
		}
		// With a landed commit, discarding what is left does not return the ticket to the queue.
		if news && seen.State == PullMerged && tx.exec(`UPDATE worktrees SET landed = $2 WHERE run_id = $1 AND state = 'open'`, runID, was.Push.Commit) > 0 {
			tx.landAttempt(runID)
			tx.closeTicket(runID, true)
		}
		return nil
	})
}

// PullUnreachable records why the host could not be asked, beside what it last said.
func (s *Store) PullUnreachable(ctx context.Context, runID string, p PullRequest, why string) error {
	return s.changeRun(ctx, runID, func(tx *txn, _ Run) error {
		tx.exec(`UPDATE pull_requests SET unreachable = $3 WHERE run_id = $1 AND git_branch = $2`, runID, p.GitBranch, clean(why))
		return nil
	})
}

// PullLanded lets the worktree of a merged pull request go, unless the run has gone on since it was as given.
func (s *Store) PullLanded(ctx context.Context, was Run, l Landed) error {
	return s.changeRun(ctx, was.ID, func(tx *txn, run Run) error {
		if !run.UpdatedAt.Equal(was.UpdatedAt) || tx.exists(`SELECT FROM turns WHERE run_id = $1 AND ended_at IS NULL`, run.ID) ||
			tx.exists(`SELECT FROM rewinds WHERE run_id = $1 AND pending`, run.ID) {
			return nil
		}
		if tx.unwatchPull(run.ID) && tx.worktree(run.ID).State == TreeOpen {
			tx.markMerged(run.ID, l)
			JobCloseWorktree.queue(tx, run.Machine, RunJob{RunID: run.ID})
		}
		return nil
	})
}

// PullLeftWork ends the watch on a merged pull request whose worktree is not to go, and says why unless that is empty.
func (s *Store) PullLeftWork(ctx context.Context, runID, why string) error {
	return s.changeRun(ctx, runID, func(tx *txn, _ Run) error {
		if tx.unwatchPull(runID) && why != "" {
			tx.notice(runID, why)
		}
		return nil
	})
}

func (tx *txn) unwatchPull(runID string) bool {
	return tx.exec(`UPDATE pull_requests SET look_at = NULL WHERE run_id = $1 AND look_at IS NOT NULL`, runID) > 0
}
