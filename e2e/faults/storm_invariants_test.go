package faults

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"operator/e2e/rig"
)

// escapeFile is what sandboxed commands try to write outside.
const escapeFile = "escaped"

// saysMerged is true of the event that tells of a merge.
const saysMerged = `type = 'notice' AND body LIKE '%The changes were merged.%'`

// check adds the invariants of worktrees and the sandbox to the trial's.
func (s *storm) check() {
	s.t.Helper()
	s.checkServersLasted()
	s.trial.check()
	s.checkNoSandboxLeft()
	s.checkCheckout()
	s.checkNoWorktreeLeft()
	for _, dir := range []string{s.outside, s.Project, s.Path(".git"), s.State} {
		if s.Exists(filepath.Join(dir, escapeFile)) {
			s.t.Errorf("a sandboxed command wrote in %s", dir)
		}
	}
	for what, query := range stormRows {
		if found := rows[string](s.trial, query); len(found) > 0 {
			s.t.Errorf("%s: %q", what, found)
		}
	}
}

// inOrder has each turn that an agent was to take, with the fix round that the one before it called for.
const inOrder = `(SELECT t.id, fix_round, lag(due, 1, 0) OVER mine AS called_for, due, lead(t.id) OVER mine AS next FROM turns t,
	LATERAL (SELECT CASE WHEN status = 'completed' AND fix_round < 2 AND EXISTS (SELECT FROM checks WHERE turn_id = t.id AND result = 'failed')
		THEN fix_round + 1 ELSE 0 END AS due) d
	WHERE role <> 'check' WINDOW mine AS (PARTITION BY run_id ORDER BY created_at)) t`

// stormRows are queries that find nothing after a storm.
var stormRows = map[string]string{
	"a fix round is lost or doubled": `SELECT id FROM ` + inOrder + ` WHERE fix_round <> called_for OR due > 0 AND next IS NULL`,
	"a check is running":             `SELECT id FROM runs WHERE check_result = 'running'`,
	"a rewind is unfinished":         `SELECT id || ': ' || problem FROM rewinds WHERE pending OR problem <> ''`,
	"a rewind is doubled":            `SELECT key FROM rewinds GROUP BY key HAVING count(*) > 1`,
	"a Merge all is unfinished":      `SELECT run_id FROM merges WHERE NOT ended`,
	"a Merge all gave up for no good reason": `SELECT run_id || ': ' || reason FROM merges WHERE step <> 'merged'
		AND reason !~ 'kept moving|could not be checked on top|` + processEnded + `'`,
	"a worktree is not closed": `SELECT run_id || ': ' || state || ' ' || problem FROM worktrees WHERE state NOT IN ('merged', 'discarded') OR leaving`,
	"a restore point failed":   `SELECT p.id || ': ' || problem FROM restore_points p JOIN turns t ON t.id = p.id WHERE problem <> '' AND status = 'completed'`,
	// Only the end of a process may end a turn. A claim that was never confirmed is the one exception: its agent never started.
	"a turn did not ride out a fault": `SELECT id || ' ' || cause || ': ' || reason FROM turns WHERE status <> 'completed'
		AND cause NOT IN ('runner_died', 'shutdown', 'unconfirmed') AND reason NOT LIKE '%the agent never ran%'
		AND NOT (status = 'failed' AND reason ~ '` + processEnded + `')`,
}

// processEnded matches the reasons that tell of an agent or a check that got a signal.
const processEnded = `status (130|137|143)|signal|cancelled the turn itself`

// checkServersLasted wants exactly those alive that no fault has ended, and none to have panicked.
func (s *storm) checkServersLasted() {
	for _, p := range s.servers {
		if p != s.web.Process && !slices.Contains(s.runners, p) {
			p.Wait()
		} else if p.Exited() {
			s.t.Errorf("a server has ended by itself: %s", p.Wait())
		}
		if output := p.Output(); strings.Contains(output, "panic") {
			s.t.Errorf("a server panicked: %s", output)
		}
	}
}

func (s *storm) checkNoSandboxLeft() {
	var left map[int][]string
	defer func() {
		for pid, args := range left {
			s.t.Logf("left behind: %d %.300q", pid, strings.Join(args, " "))
			signalAll([]int{pid}, os.Kill)
		}
	}()
	rig.Eventually(s.t, "the sandboxes to end", func() bool {
		left = s.census()
		for _, pid := range s.liveServers() {
			delete(left, pid)
		}
		return len(left) == 0
	})
	if soak { // a runner that starts clears away the folders of those that crashed, or whose worktree is gone
		s.runner(s.World)
		rig.Eventually(s.t, "the sandboxes' folders to be removed", func() bool {
			live, _ := os.ReadDir(filepath.Join(s.State, "sandboxes", "live"))
			work, _ := os.ReadDir(filepath.Join(s.State, "sandboxes", "work"))
			return len(live)+len(work) == 0
		})
	}
}

// uncommitted describes what the checkout has that its commit has not.
func (s *storm) uncommitted() string {
	return s.Git("status", "--porcelain", "--ignored") + s.Git("diff", "HEAD") + s.Read("untracked")
}

// checkCheckout wants each acknowledged merge once, nothing of any other change, and the owner's work as it was.
func (s *storm) checkCheckout() {
	if now := s.uncommitted(); now != s.owners {
		s.t.Errorf("the checkout's uncommitted work was\n%s\nand is\n%s", s.owners, now)
	}
	for _, pattern := range []string{".git/*.lock", ".git/MERGE_*", ".git/refs/heads/*.lock"} {
		left, _ := filepath.Glob(s.Path(pattern))
		if left = slices.DeleteFunc(left, func(path string) bool { return strings.HasPrefix(filepath.Base(path), "operator") }); len(left) > 0 {
			s.t.Errorf("git was cut short in the checkout: %s", left)
		}
	}
	s.Git("fsck", "--no-dangling")
	history := s.Git("log", "--no-merges", "--name-only", "--format=") + "\n"
	merges := 0
	for _, c := range s.changes {
		merges += c.merges
		if got := readFiles(s.Path(c.name)); !maps.Equal(got, c.landed) {
			s.t.Errorf("the checkout has %q of %s, want %q", got, c.run, c.landed)
		}
		commits, notices := strings.Count(history, c.name+"/log\n"), s.count(`FROM events WHERE run_id = $1 AND `+saysMerged, c.run)
		if commits != c.merges || notices != c.merges {
			s.t.Errorf("%s was merged %d times, and has %d commits and %d notices", c.run, c.merges, commits, notices)
		}
	}
	if moves := strings.Count(s.Git("reflog", "main"), "operator merge"); moves != merges {
		s.t.Errorf("the checkout moved %d times for %d merges", moves, merges)
	}
}

func (s *storm) checkNoWorktreeLeft() {
	for _, c := range s.changes {
		if left, _ := filepath.Glob(c.worktree + "*"); len(left) > 0 {
			s.t.Errorf("%s has left %s", c.run, left)
		}
	}
	if list := s.Git("worktree", "list"); strings.Contains(list, "\n") {
		s.t.Errorf("git still has worktrees:\n%s", list)
	}
	if refs := s.Git("for-each-ref", "--format=%(refname)"); refs != "refs/heads/main" {
		s.t.Errorf("git still has:\n%s", refs)
	}
}
