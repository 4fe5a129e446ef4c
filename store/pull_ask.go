package store

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"operator/store/transcript"
)

// The limits are GitHub's, in characters.
const (
	maxPullTitle = 256
	maxPullBody  = 65536
)

// JobPush carries out a run's pending PullAsk.
const JobPush JobKind[RunJob, Nothing] = "push"

// PullAsk asks for a run's work to be pushed, and for its pull request to be opened unless it is.
type PullAsk struct {
	// What is left out of Title, Body and Draft stays as it is. A new pull request then has the run's title and its last answer.
	Title string  `json:"title,omitempty"`
	Body  *string `json:"body,omitempty"`
	Draft *bool   `json:"draft,omitempty"`
	// Message, Tree and Target are as in Landing.
	Message string `json:"message,omitempty"`
	Tree    string `json:"tree,omitempty"`
	Target  string `json:"target,omitempty"`
	// AutoPush also has each later turn pushed when it completes.
	AutoPush bool `json:"auto_push,omitempty"`

	// Standing marks an ask that AutoPush made, which never opens a pull request.
	Standing bool `json:"standing,omitempty"`
	// AsOf is the run's UpdatedAt when it was asked. Commit is the work, once that has been committed.
	AsOf   time.Time `json:"as_of"`
	Commit string    `json:"commit,omitempty"`
}

// Scan implements sql.Scanner.
func (a *PullAsk) Scan(src any) error { return scanJSON(src, a) }

func (a *PullAsk) check() error {
	a.Title, a.Message = strings.TrimSpace(a.Title), strings.TrimSpace(strings.ReplaceAll(clean(a.Message), "\r\n", "\n"))
	if a.Body != nil {
		a.Body = new(strings.ReplaceAll(*a.Body, "\r\n", "\n"))
		if utf8.RuneCountInString(*a.Body) > maxPullBody {
			return Refuse(TooLarge, "The body is longer than the limit of %d characters; shorten it.", maxPullBody)
		} else if !storable(*a.Body) {
			return Refuse(Invalid, "The body is not UTF-8 text, or has a NUL in it.")
		}
	}
	if len(a.Message) > maxCommitMessage {
		return Refuse(TooLarge, "The commit message is over the limit of 64 KiB; shorten it.")
	}
	return cmp.Or(checkLine("title", a.Title, maxPullTitle), checkLine("tree", a.Tree, 64), checkLine("target", a.Target, 1024))
}

// AskPull has a runner push a run's work, and open or update its pull request.
func (s *Store) AskPull(ctx context.Context, runID string, a PullAsk) error {
	var job string
	err := s.changeRun(ctx, runID, func(tx *txn, run Run) (err error) {
		if job, err = tx.askPull(run, a); err != nil {
			return err
		}
		return tx.checkServed(run.Machine)
	})
	if err == nil {
		_, err = JobPush.await(ctx, s, job)
	}
	return err
}

// BeginPull records an ask for a caller that will carry it out itself.
func (s *Store) BeginPull(ctx context.Context, runID string, a PullAsk) error {
	return s.changeRun(ctx, runID, func(tx *txn, run Run) error {
		_, err := tx.askPull(run, a)
		return err
	})
}

func (tx *txn) askPull(run Run, a PullAsk) (job string, err error) {
	if err := a.check(); err != nil {
		return "", err
	}
	w := tx.worktree(run.ID)
	switch {
	case w == nil:
		return "", Refuse(Conflict, "This run has no worktree, so it has no git branch of its own to push; start one with a worktree.")
	case w.State != TreeOpen:
		return "", Refuse(Conflict, "This run's worktree is already %s.", w.State)
	case !run.Status.Ended():
		return "", Refuse(Conflict, "This run is still active; wait for it to end, or stop it first.")
	case tx.exists(`SELECT FROM rewinds WHERE run_id = $1 AND pending`, run.ID):
		return "", Refuse(Conflict, "This run's files are being rewound; wait for that, and look at them again.")
	}
	a.AsOf = run.UpdatedAt
	tx.exec(`UPDATE worktrees SET problem = '' WHERE run_id = $1`, run.ID)
	tx.exec(`INSERT INTO pull_requests AS p (run_id, git_branch, ask, auto_push) VALUES ($1, $2, $3, $4)
		ON CONFLICT (run_id, git_branch) DO UPDATE SET ask = $3, auto_push = p.auto_push OR $4, asks = p.asks + 1, problem = ''`,
		run.ID, w.GitBranch, asJSON{a}, a.AutoPush)
	return JobPush.queue(tx, run.Machine, RunJob{RunID: run.ID}), nil
}

// pushIfChosen follows a run's completion, unless all that ran was its check.
func (tx *txn) pushIfChosen(runID string) {
	p := tx.pullRequest(runID)
	if p == nil || !p.AutoPush || p.State != PullOpen && p.State != PullPushed {
		return
	}
	var last transcript.Role
	if tx.get(&last, `SELECT role FROM turns WHERE run_id = $1 AND ended_at IS NOT NULL AND NOT waiting ORDER BY ended_at DESC LIMIT 1`, runID) && last != transcript.RoleCheck {
		run, _ := tx.run1(runID)
		_, _ = tx.askPull(run, PullAsk{Standing: true}) // it is refused only where there is nothing to push
	}
}

// StopAutoPush leaves every later push to a click.
func (s *Store) StopAutoPush(ctx context.Context, runID string) error {
	return s.changeRun(ctx, runID, func(tx *txn, _ Run) error {
		tx.exec(`UPDATE pull_requests SET auto_push = false WHERE run_id = $1`, runID)
		return nil
	})
}

// pullSubject suggests a pull request's body, and the message of a later commit, from the last turn that completed.
func (tx *txn) pullSubject(runID string) (s PullSubject) {
	tx.get(&s, `SELECT left(prompt, 1000) AS prompt, left(result, 10000) AS answer FROM turns
		WHERE run_id = $1 AND status = 'completed' AND role <> 'check' AND fix_round = 0 AND result <> '' ORDER BY ended_at DESC LIMIT 1`, runID)
	return s
}

// PullSubject is the beginning of what an agent was last asked, and of its answer.
type PullSubject struct {
	Prompt string `db:"prompt"`
	Answer string `db:"answer"`
}

// PullCommitted records the commit of p's ask, so that after a crash nothing later is pushed in its place.
func (s *Store) PullCommitted(ctx context.Context, runID string, p PullRequest) error {
	return s.change(ctx, func(tx *txn) error {
		tx.exec(`UPDATE pull_requests SET ask = $4 WHERE run_id = $1 AND git_branch = $2 AND asks = $3`, runID, p.GitBranch, p.Asks, asJSON{p.Ask})
		return nil
	})
}

// PullPushed records a push, and who decided on it.
func (s *Store) PullPushed(ctx context.Context, runID string, p PullRequest, push Push) error {
	return s.changeRun(ctx, runID, func(tx *txn, _ Run) error {
		if tx.exec(`UPDATE pull_requests SET push = $3, pushed_at = now() WHERE run_id = $1 AND git_branch = $2 AND push <> $3`, runID, p.GitBranch, asJSON{push}) > 0 {
			why := "as a person asked"
			if p.Ask.Standing {
				why = "as a person chose for each turn"
			}
			tx.notice(runID, fmt.Sprintf("Pushed %.8s to %s on %s, %s.", push.Commit, push.Head, push.Remote, why))
		}
		return nil
	})
}

// PullAnswered ends p's ask, with the problem that it met if any. A later ask stays pending.
func (s *Store) PullAnswered(ctx context.Context, runID string, p PullRequest, problem string) error {
	return s.changeRun(ctx, runID, func(tx *txn, _ Run) error {
		// A standing choice goes with the push that it came with: one that is refused leaves none.
		if tx.exec(`UPDATE pull_requests SET answered = $3, problem = $4, auto_push = auto_push AND NOT $5 WHERE run_id = $1 AND git_branch = $2 AND answered < $3`,
			runID, p.GitBranch, p.Asks, clean(problem), problem != "" && p.Ask.AutoPush) > 0 && problem != "" && problem != tx.worktree(runID).Problem {
			tx.notice(runID, problem)
		}
		return nil
	})
}
