package store

import (
	"fmt"
	"slices"
	"time"

	"github.com/lib/pq"
)

// PullRequest is the proposal of a worktree's git branch to the project's remote.
// Only a person's PullAsk pushes, or AutoPush once a person has chosen that.
type PullRequest struct {
	GitBranch string `db:"git_branch" json:"-"`
	// Ask is the latest, and the number Asks of this git branch.
	Ask      PullAsk    `db:"ask" json:"-"`
	Asks     int        `db:"asks" json:"-"`
	Pending  bool       `db:"pending" json:"pending,omitempty"`
	AutoPush bool       `db:"auto_push" json:"auto_push"`
	Push     Push       `db:"push" json:"push,omitzero"`
	SeenAt   *time.Time `db:"seen_at" json:"seen_at,omitempty"`
	PullSeen `db:"-"`
	Sent     pq.StringArray `db:"sent" json:"-"`
	// Problem says why the last ask failed, and Unreachable why the host could not be asked since SeenAt.
	Problem     string `db:"problem" json:"problem,omitempty"`
	Unreachable string `db:"unreachable" json:"unreachable,omitempty"`
	// Watched is true while the host is asked from time to time, which ends once a merge has been dealt with.
	Watched bool `db:"watched" json:"-"`
}

// Push is a commit that a remote has been given.
type Push struct {
	Commit string `json:"commit"`
	Tree   string `json:"tree"`
	// Head is the git branch on Remote that has it, and Target the one on TargetRemote that it is meant for.
	Remote       string `json:"remote"`
	Head         string `json:"head"`
	TargetRemote string `json:"target_remote"`
	Target       string `json:"target"`
}

// Scan implements sql.Scanner.
func (p *Push) Scan(src any) error { return scanJSON(src, p) }

// PullState is where a pull request stands. It is empty until something has been pushed.
type PullState string

// The states. PullPushed has a git branch on the remote, and no pull request that Operator knows of.
const (
	PullPushed PullState = "pushed"
	PullOpen   PullState = "open"
	PullClosed PullState = "closed"
	PullMerged PullState = "merged"
)

// PullSeen is what the host says of a pull request.
type PullSeen struct {
	State PullState `json:"state"`
	// URL is the pull request's page or, for PullPushed, the one where a person can open it. Note then says why they must.
	URL    string `json:"url,omitempty"`
	Note   string `json:"note,omitempty"`
	Number int    `json:"number,omitempty"`
	Title  string `json:"title,omitempty"`
	Draft  bool   `json:"draft,omitempty"`
	// Review is the reviewers' verdict in words, if there is one.
	Review    string `json:"review,omitempty"`
	Conflicts bool   `json:"conflicts,omitempty"`
	// HeadCommit is its last commit, which Checks are of.
	HeadCommit string        `json:"head_commit,omitempty"`
	Checks     []PullCheck   `json:"checks,omitempty"`
	Comments   []PullComment `json:"comments,omitempty"`
}

// PullCheckState is how one of the host's checks went.
type PullCheckState string

// The states of a check.
const (
	PullCheckPending PullCheckState = "pending"
	PullCheckPassed  PullCheckState = "passed"
	PullCheckFailed  PullCheckState = "failed"
	PullCheckSkipped PullCheckState = "skipped"
)

// PullCheck is one of the host's checks. Detail is the end of a failed one's log, or else its description.
type PullCheck struct {
	Name   string         `json:"name"`
	State  PullCheckState `json:"state"`
	URL    string         `json:"url,omitempty"`
	Detail string         `json:"detail,omitempty"`
}

// PullComment is a review, a comment, or a part of an unresolved thread on a line, which Quote ends with.
type PullComment struct {
	ID     string `json:"id"`
	Author string `json:"author"`
	// Outsider is true if the author is no owner, member or collaborator of the repository.
	Outsider bool   `json:"outsider,omitempty"`
	Path     string `json:"path,omitempty"`
	Line     int    `json:"line,omitempty"`
	Quote    string `json:"quote,omitempty"`
	Body     string `json:"body"`
}

// Label is the state in words.
func (p PullRequest) Label() string {
	switch {
	case p.Pending:
		return "Pushing"
	case p.Draft && p.State == PullOpen:
		return "Draft"
	}
	return map[PullState]string{PullPushed: "Pushed", PullOpen: "Open", PullClosed: "Closed", PullMerged: "Merged"}[p.State]
}

// ChecksInWords counts the checks that decide the Verdict.
func (p PullSeen) ChecksInWords() string {
	if len(p.Checks) == 0 {
		return ""
	}
	return fmt.Sprintf("Checks: %d of %d %s", p.Count(p.Verdict()), len(p.Checks), p.Verdict())
}

// Count returns how many checks are in a state.
func (p PullSeen) Count(state PullCheckState) (n int) {
	for _, c := range p.Checks {
		if c.State == state {
			n++
		}
	}
	return n
}

// Verdict sums the checks up. It is empty if there are none.
func (p PullSeen) Verdict() PullCheckState {
	for _, state := range []PullCheckState{PullCheckFailed, PullCheckPending, PullCheckPassed, PullCheckSkipped} {
		if slices.ContainsFunc(p.Checks, func(c PullCheck) bool { return c.State == state }) {
			return state
		}
	}
	return ""
}

// pullRequest is that of the worktree's present git branch, or nil.
func (tx *txn) pullRequest(runID string) *PullRequest {
	var row struct {
		PullRequest
		Seen string `db:"seen"`
	}
	if !tx.get(&row, `SELECT git_branch, ask, asks, asks > answered AS pending, auto_push, push, seen, seen_at, sent, p.problem, unreachable,
		look_at IS NOT NULL AS watched FROM pull_requests p JOIN worktrees USING (run_id, git_branch) WHERE run_id = $1`, runID) {
		return nil
	}
	tx.err = scanJSON(row.Seen, &row.PullSeen)
	return &row.PullRequest
}
