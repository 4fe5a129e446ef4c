package store

import (
	"context"
	"fmt"
	"strings"

	"operator/store/finding"
	"operator/store/plan"
	"operator/store/transcript"
)

// AgentReview is one tool's review of a run's changes. It is a run of its own, so that it disturbs nothing
// of the author's, and reads a copy of the files that is thrown away when it ends.
type AgentReview struct {
	Run
	Summary  string `db:"summary" json:"summary,omitempty"`
	Findings int    `db:"findings" json:"findings"`
}

// NewReview asks a tool to review a run's changes, as they were last read.
type NewReview struct {
	RunID string
	// Tool is the project's usual one if empty. It may be TOOL/MODEL.
	Tool, Model string
	// Prompt says what to look for, if anything in particular.
	Prompt string
	// Permissions may be ModeSandbox, as it is anyway if the author's is, or if the tool would not ask before it writes.
	Permissions Mode
	// Key and Pin are as in NewRun.
	Key, Pin string
}

// maxFocus leaves room in a prompt for the diff.
const maxFocus = 16 << 10

// StartReview starts a review. Asked again while that is under way, it returns the same one.
func (s *Store) StartReview(ctx context.Context, n NewReview, prepare Preparer) (sub Submission, err error) {
	if len(n.Prompt) > maxFocus {
		return sub, Refuse(TooLarge, "What to look for is longer than the limit of %d KiB.", maxFocus>>10)
	} else if n.Permissions != "" && n.Permissions != ModeSandbox {
		return sub, Refuse(Invalid, "A review only reads, so its permissions can only be sandbox.")
	}
	var author Run
	var set ChangeSet
	var task string
	if err := s.view(ctx, func(tx *txn) (err error) {
		if author, err = tx.run1(n.RunID); err != nil {
			return err
		}
		tx.get(&task, `SELECT coalesce((SELECT goal FROM flows WHERE run_id = $1), prompt) FROM turns WHERE run_id = $1 ORDER BY created_at LIMIT 1`, author.ID)
		set, err = tx.reviewable(author.ID)
		return err
	}); err != nil {
		return sub, err
	}
	asked := NewRun{Title: transcript.Headline("Review: "+author.Title, maxTitle), Prompt: finding.Prompt(n.Prompt, task, set.shown()),
		Tool: n.Tool, Model: n.Model, Dir: author.Dir, Machine: author.Machine, Worktree: true, Base: set.Base, Key: n.Key, Pin: n.Pin}
	prepared, err := prepareReview(ctx, asked, n.Permissions == ModeSandbox || author.Permissions == ModeSandbox, prepare)
	if err != nil {
		return sub, err
	}
	err = s.change(ctx, func(tx *txn) (err error) {
		if _, err = tx.lockRun(author.ID); err != nil || tx.get(&sub, `SELECT run_id, branch_id, t.id FROM runs r JOIN turns t ON t.run_id = r.id
			WHERE review_of <> '' AND review_of = $1 AND urgency > 0 AND tool = $2 AND r.model = $3 AND prompt = $4`, author.ID, prepared.Tool, prepared.Model, prepared.Prompt) {
			return err
		}
		if sub, err = tx.createRun(prepared, origin{}); err != nil || tx.exec(`UPDATE runs SET review_of = $2 WHERE id = $1 AND created_at >= now() AND review_of = ''`, sub.RunID, author.ID) == 0 {
			return err
		}
		tx.exec(`UPDATE turns SET answer_schema = $2 WHERE id = $1`, sub.TurnID, finding.Schema)
		tx.exec(`INSERT INTO forked_runs (run_id, source_id, point, told) VALUES ($1, $2, $3, '')`, sub.RunID, author.ID, set.New)
		tx.exec(`INSERT INTO agent_reviews (run_id, seen, files) VALUES ($1, $2, $3)`, sub.RunID, set.New, asJSON{set.Files})
		tx.notify(TopicState(author.ID))
		return nil
	})
	return sub, err
}

// reviewable returns all of a run's changes, with the commit that they lie on as Base.
func (tx *txn) reviewable(runID string) (ChangeSet, error) {
	set, err := tx.changeSet(runID, ChangesInAll)
	if set.Base == "" {
		tx.get(&set.Base, `SELECT head FROM restore_points WHERE run_id = $1 AND head <> '' ORDER BY created_at DESC LIMIT 1`, runID)
	}
	switch w := tx.worktree(runID); {
	case len(set.Files) == 0:
		return set, Refuse(Conflict, "This run has no changes to review; they are recorded when a turn ends.")
	case w != nil && (w.State == TreeDiscarding || w.State == TreeDiscarded):
		return set, Refuse(Conflict, "This run's changes were discarded, so there is nothing to review.")
	case set.New == "" || set.Base == "":
		return set, Refuse(Conflict, "These changes have no restore point on top of a commit, so a reviewer cannot be given a copy of them.")
	}
	return set, err
}

func (set ChangeSet) shown() (files []finding.File) {
	for _, c := range set.Files {
		files = append(files, finding.File{Path: c.Path, Status: c.Status, Diff: c.Diff})
	}
	return files
}

func prepareReview(ctx context.Context, n NewRun, confined bool, prepare Preparer) (p PreparedRun, err error) {
	if confined {
		n.Permissions = ModeSandbox
	}
	n.Attempts = NoAttempts
	checked, err := n.Check()
	if err == nil {
		p, err = prepare(ctx, checked)
	}
	if err == nil && p.Permissions != ModeSandbox && p.Prepared.Ungated {
		tool := p.Tool
		if p, err = prepareReview(ctx, n, true, prepare); CodeOf(err) != "" {
			err = Refuse(CodeOf(err), "%s may write without asking, so it reviews only in the sandbox. %v", tool, err)
		}
	} else if p.Permissions != ModeSandbox { // a wider mode would grant nothing, and so say what is not true
		p.Permissions = ModeAsk
	}
	p.Pin, p.Base, p.CheckCommand = n.Pin, "", ""
	return p, err
}

// AgentReviews returns the reviews of a run, oldest first.
func (s *Store) AgentReviews(ctx context.Context, runID string) (reviews []AgentReview, err error) {
	err = s.direct(ctx, func(tx *txn) error {
		reviews = allRuns[AgentReview](tx, `SELECT `+runColumns+`, v.summary, v.findings FROM runs r JOIN agent_reviews v ON v.run_id = r.id
			WHERE r.review_of <> '' AND r.review_of = $1 ORDER BY r.created_at`, runID)
		return nil
	})
	return reviews, err
}

// followReview keeps the author's pages current, and has the copy removed once its review has ended.
func (tx *txn) followReview(run Run, status Status) {
	if run.ReviewOf == "" {
		return
	}
	if status.Ended() && tx.exec(`UPDATE worktrees SET state = 'discarding' WHERE run_id = $1 AND state = 'open'`, run.ID) > 0 {
		tx.exec(`UPDATE agent_reviews SET files = '[]' WHERE run_id = $1`, run.ID)
		JobCloseWorktree.queue(tx, run.Machine, RunJob{RunID: run.ID})
	}
	tx.notify(TopicState(run.ReviewOf))
}

// judgeReview fails a review whose answer is of no use even after a correction. One that was interrupted cannot go on.
func judgeReview(turn Turn, out Outcome) Outcome {
	if what, _, advised := strings.Cut(out.Reason, intact); advised {
		out.Reason = what + " Ask for the review again."
	}
	if out.Status == Completed && out.Violations != "" && turn.Correction {
		out.Status, out.Cause = Failed, transcript.CauseBadAnswer
		out.Reason = "The findings could not be read, even after a correction, so they are only in the review's transcript: " + out.Violations
	}
	return out
}

// recordReview turns an ended turn's findings into comments, or asks once more for an answer that has them.
func (tx *txn) recordReview(run Run, turn Turn, out Outcome) {
	if turn.Status != Completed || turn.Schema == "" {
		return
	}
	if out.Violations != "" {
		tx.queueTurn(Turn{RunID: run.ID, BranchID: turn.BranchID, Correction: true, Permissions: turn.Permissions, Settings: turn.Settings,
			Prompt: plan.CorrectionPrompt(out.Violations, out.Result, turn.Schema), Schema: turn.Schema})
		return
	}
	var seen ChangeSet
	tx.get(&seen, `SELECT seen AS new, files FROM agent_reviews WHERE run_id = $1`, run.ID)
	answer, w := finding.Read(out.Value), tx.worktree(run.ID)
	tx.exec(`UPDATE agent_reviews SET summary = left($2, $3), findings = $4 WHERE run_id = $1`, run.ID, clean(answer.Summary), maxSummary, len(answer.Findings))
	var room int
	tx.get(&room, `SELECT $2 - (SELECT count(*) FROM review_comments WHERE run_id = $1) FROM runs WHERE id = $1 AND pruned = ''`, run.ReviewOf, maxComments)
	room = min(max(room, 0), len(answer.Findings))
	files := seen.shown()
	for _, f := range answer.Findings[:room] {
		at := f.Place(files, w.Path, w.Subdir)
		tx.insertComment(run.ReviewOf, "", Comment{ReviewID: run.ID, Author: transcript.Headline(run.Agent(), maxTitle), Path: clean(at.Path), Side: at.Side, Line: at.Line, EndLine: at.Line,
			Seen: seen.New, Anchor: Anchor{at.Anchor}, Text: clean(f.Text[:min(len(f.Text), maxComment-4)])})
	}
	if left := len(answer.Findings) - room; left > 0 {
		note := fmt.Sprintf("%d of the findings are only in the review's transcript, because the reviewed run can take no more comments.", left)
		tx.exec(`UPDATE agent_reviews SET summary = summary || ' ' || $2 WHERE run_id = $1`, run.ID, note)
	}
}
