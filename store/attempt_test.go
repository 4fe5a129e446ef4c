package store

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"operator/store/transcript"
)

var withTree Preparer = func(_ context.Context, n CheckedRun) (PreparedRun, error) {
	return PreparedRun{NewRun: n.NewRun, Prepared: Prepared{Tree: &Tree{Base: "c0ffee", Path: "/copy"}}}, nil
}

func (f *fixture) withAttempts(n NewRun) PreparedRun {
	f.t.Helper()
	n.Prompt, n.Attempts = "fix", "claude, codex/mini,codex"
	p, err := withTree.WithAttempts(f.t.Context(), f.checked(n))
	f.ok(err)
	return p
}

// changeFile completes the next turn with a changed file, and returns its run.
func (f *fixture) changeFile() string {
	turn := f.claim()
	f.ok(f.SaveChangeSets(f.t.Context(), turn.RunID, ChangeSet{Scope: ChangesInAll, New: "new", Base: "c0ffee", Tree: turn.ID,
		Files: []Change{{Path: "src/a.go", Status: "modified", Added: 1, Diff: "@@ -1,1 +1,2 @@\n one\n+two\n"}}}))
	f.complete(turn, "done")
	return turn.RunID
}

func (f *fixture) wantInbox(count int) {
	f.t.Helper()
	got, err := f.InboxCount(f.t.Context())
	f.ok(err)
	want(f.t, "the inbox", got, count)
}

func TestAttemptsAreCheckedAsTheyAreAskedFor(t *testing.T) {
	f := &fixture{t: t}
	for words, n := range map[string]NewRun{
		"limit of 8": {Terms: Terms{Attempts: "a,a,a,a,a,a,a,a,a"}}, "as in claude": {Terms: Terms{Attempts: "3"}}, "for each": {Terms: Terms{Attempts: "a,,b"}},
		"own model": {Terms: Terms{Attempts: "a,b"}, Model: "m"}, "SSH": {Terms: Terms{Attempts: "a,b"}, Host: "h"}, "one agent": {Terms: Terms{Attempts: "a,b"}, Kind: KindTicket},
	} {
		n.Prompt = "fix"
		_, err := n.Check()
		f.refused(err, Invalid, words)
	}
	for n, several := range map[*NewRun]bool{{Worktree: true}: true, {}: false, {Worktree: true, Tool: "codex"}: false, {Worktree: true, Terms: Terms{Attempts: "none"}}: false} {
		p := PreparedRun{NewRun: *n}
		f.ok(p.Fit(Machine{}, Defaults{Tool: "claude", Terms: Terms{Attempts: "a,b"}}))
		want(t, fmt.Sprintf("the default's hold on %+v", n), p.Several(), several)
	}
}

func TestOnlyOneAttemptLandsAndOneIsAlwaysKept(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	p := f.withAttempts(NewRun{Key: "once"})
	together(3, func(int) {
		_, err := f.CreateRun(ctx, p)
		f.ok(err)
	})
	_, err := f.CreateRun(ctx, f.prepared(NewRun{Prompt: "fix", Key: "once"}))
	f.refused(err, Conflict, "key")
	first, second := f.changeFile(), f.changeFile()
	_, err = f.BeginPick(ctx, Pick{RunID: first})
	f.refused(err, Conflict, "still active")
	seen, _ := f.Attempts(ctx, first)
	ids := []string{first, second, f.changeFile()}
	want(t, "a further turn", f.tryClaim(f.runner), nil)
	want(t, "the second", f.state(second).Run.Agent(), "codex/mini")
	f.wantInbox(1)
	sidebar, err := f.Attention(ctx)
	f.ok(err)
	want(t, "the sidebar tells them apart", sidebar[0].Runs[0].Caption() != sidebar[0].Runs[1].Caption(), true)
	_, err = f.BeginPick(ctx, Pick{RunID: first, Seen: seen.Digest()})
	f.refused(err, Conflict, "changed since")

	var merging atomic.Int32
	together(3, func(i int) {
		if f.BeginClosingWorktree(ctx, ids[i], Landing{}) == nil {
			merging.Add(1)
		}
	})
	want(t, "merges", merging.Load(), 1)
	for _, id := range ids {
		f.ok(f.SetWorktreeBack(ctx, id, Setback{Problem: "conflict"}))
	}
	var picks atomic.Int32
	together(3, func(i int) {
		if _, err := f.BeginPick(ctx, Pick{RunID: ids[i]}); err == nil {
			picks.Add(1)
		}
	})
	left, _ := f.Attempts(ctx, first)
	want(t, "the picks and what is left", fmt.Sprint(picks.Load(), " ", left[0].Worktree.State, " ", left[1].Worktree.State), "1 open discarding")
}

func TestTicketFollowsItsAttempts(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	board := Board{Machine: DefaultMachine, Dir: "/project"}
	f.ok(f.SyncTickets(ctx, board, func([]Ticket) ([]Ticket, error) { return []Ticket{{Name: "a.md", Folder: FolderQueue}}, nil }))
	ticket := func(stage Stage) Ticket {
		t.Helper()
		tickets, err := f.Tickets(ctx, board)
		f.ok(err)
		want(t, "the stage", tickets[0].Stage, stage)
		return tickets[0]
	}
	launch := func(key string) []string {
		id, p := ticket(StageQueue).ID, f.withAttempts(NewRun{Kind: KindTicket, Worktree: true, Permissions: ModeEdits, Key: key})
		sub, err := f.StartTicket(ctx, id, p)
		f.ok(err)
		ids := []string{f.changeFile()}
		again, err := f.StartTicket(ctx, id, p)
		f.ok(err)
		want(t, "a repeated launch", again, sub)
		ticket(StageInProgress)
		f.wantInbox(0)
		return append(ids, f.changeFile(), f.changeFile())
	}
	discard := func(id string) {
		f.ok(f.BeginClosingWorktree(ctx, id, Landing{Discard: true}))
		f.ok(f.WorktreeDiscarded(ctx, id))
	}
	ids := launch("first")
	discard(ids[0])
	f.ok(f.DeleteRun(ctx, ids[0]))
	want(t, "the ticket's run", ticket(StageReview).RunID, ids[1])
	f.wantInbox(1)
	together(2, func(i int) { discard(ids[i+1]) })

	ids = launch("second")
	f.ok(f.BeginClosingWorktree(ctx, ids[1], Landing{}))
	f.ok(f.WorktreeMerged(ctx, ids[1], Landed{Commit: "beef"}))
	want(t, "the ticket's run", ticket(StageDone).RunID, ids[1])
	f.wantInbox(1)
	f.refused(f.BeginClosingWorktree(ctx, ids[0], Landing{}), Conflict, "already been merged")
	f.refused(f.DeleteRun(ctx, ids[1]), Conflict, "discard them first")
	f.ok(f.BeginClosingWorktree(ctx, ids[0], Landing{Also: true}))
	f.ok(f.WorktreeMerged(ctx, ids[0], Landed{Commit: "cafe"}))
	discard(ids[2])
	want(t, "the ticket's run", ticket(StageDone).RunID, ids[1])
	f.wantInbox(0)
}

func TestFindingsBecomeCommentsWhereverTheyPoint(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	f.create(NewRun{Prompt: "fix", Worktree: true})
	author := f.changeFile()
	before := f.state(author).Run
	ask := func() Submission {
		sub, err := f.StartReview(ctx, NewReview{RunID: author, Tool: "codex/mini"}, withTree)
		f.ok(err)
		return sub
	}
	want(t, "a second click", ask(), ask())
	f.ok(f.EndTurn(ctx, f.claim(), Outcome{Status: Completed, Result: "Looks fine", Violations: "no JSON"}))
	turn := f.claim()
	f.complete(turn, `{"summary":"Two\u0000 things","findings":[{"path":"b/src/a.go","line":2,"text":"placed"},{"path":"/copy/src/a.go","line":1e30,"text":"far"},
		{"path":"a.go","line":1.0,"text":"short"},{"path":"../gone\u0000.go","line":3,"text":"elsewhere"},{"path":"","line":-1,"text":"general"},{"path":"a.go","line":1,"text":" "}]}`)
	want(t, "the copy", f.state(turn.RunID).Worktree.State, TreeDiscarding)
	want(t, "the author's last event", f.state(author).Run.LastSeq, before.LastSeq)
	f.wantInbox(1)

	f.ok(f.SaveChangeSets(ctx, author, ChangeSet{Scope: ChangesInAll, New: "later", Base: "c0ffee", Files: []Change{{Path: "src/a.go", Diff: "@@ -1,1 +1,3 @@\n+zero\n one\n+two\n"}}}))
	r, err := f.ChangeReview(ctx, author, ChangesInAll)
	f.ok(err)
	var got string
	for _, c := range r.Unsent() {
		got += fmt.Sprintln(c.Author, c.Where(), c.Text, c.Unplaced(), c.Outdated)
	}
	want(t, "the comments", got, "codex/mini In general general true false\ncodex/mini ../gone\uFFFD.go:3 elsewhere true false\n"+
		"codex/mini src/a.go:2 short false false\ncodex/mini src/a.go:3 placed false false\ncodex/mini src/a.go:1073741824 far true false\n")
	f.ok(f.EditComment(ctx, author, r.Comments[3].ID, "mine now"))

	failing := ask()
	for range 2 {
		f.ok(f.EndTurn(ctx, f.claim(), Outcome{Status: Completed, Violations: "no JSON"}))
	}
	f.wantStatus(failing.RunID, Failed)
	_, err = f.SendComments(ctx, NewTurn{RunID: author}, "")
	f.ok(err)
	want(t, "the edit is sent", strings.Contains(f.claim().Prompt, "src/a.go:3\n> two\n\nmine now"), true)
	f.refused(f.EditComment(ctx, author, r.Comments[3].ID, "again"), Conflict, "sent")
}

func TestAReviewThatEndsWaitsForItsAuthorBeforeTheLedger(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	f.create(NewRun{Prompt: "fix", Worktree: true})
	author := f.changeFile()
	_, err := f.StartReview(ctx, NewReview{RunID: author, Tool: "demo"}, withTree)
	f.ok(err)
	turn, ended := f.claim(), make(chan error)
	f.spend(turn, 1, nil)
	f.ok(f.changeRun(ctx, author, func(tx *txn, _ Run) error {
		go func() {
			ended <- f.EndTurn(ctx, turn, Outcome{Status: Completed, Value: `{"findings":[]}`, Usage: transcript.Usage{InputTokens: 2}})
		}()
		for tx.err == nil && !tx.exists(`SELECT FROM pg_locks WHERE NOT granted AND transactionid = pg_current_xact_id()::xid`) {
		}
		tx.exec(`SELECT FROM spending FOR UPDATE NOWAIT`)
		return nil
	}))
	f.ok(<-ended)
}
