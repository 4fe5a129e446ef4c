package command

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"operator/e2e/mock"
	"operator/e2e/pinned"
	"operator/e2e/rig"
	"operator/store"
)

// hosted is a World whose project has been pushed to a mock GitHub.
func hosted(t *testing.T, options ...rig.Option) (*rig.World, *mock.GitHub) {
	pinned.System(t, "gh")
	w := world(t, options...)
	hub := mock.StartGitHub(t, w.Home)
	w.Env = append(w.Env, hub.Env...)
	w.Write(".gitignore", ".tickets\n")
	w.Commit()
	w.Git("remote", "add", "origin", mock.GitHubRemote)
	w.Git("push", "-qu", "origin", "main")
	return w, hub
}

// squash merges a pull request as a host does, leaving main without its commits.
func squash(w *rig.World, hub *mock.GitHub, number int) {
	hub.Change(number, func(p *mock.Pull) {
		p.State = "MERGED"
		w.Git("-C", hub.Bare, "update-ref", "refs/heads/main", w.Git("-C", hub.Bare, "commit-tree", "-p", "main", "-m", p.Title, p.Commit+"^{tree}"))
		w.Git("-C", hub.Bare, "update-ref", "-d", "refs/heads/"+p.Head)
	})
}

// submit posts the form that a selector finds on a page, with its hidden fields.
func submit(t *testing.T, s *rig.Studio, page rig.Response, selector string, fields ...string) rig.Response {
	t.Helper()
	form := page.Find(selector)
	equal(t, "the forms "+selector, form.Length(), 1)
	for _, input := range form.Find("[type=hidden]").AddSelection(page.Find(`[form="` + form.AttrOr("id", "none") + `"]`)).EachIter() {
		fields = append(fields, input.AttrOr("name", ""), input.AttrOr("value", ""))
	}
	return s.Post(form.AttrOr("action", ""), fields...)
}

func TestATicketLandsByAPullRequest(t *testing.T) {
	w, hub := hosted(t, rig.Speed(20))
	w.Write(".tickets/queue/FEAT-1-a.md", "# Add a\n\nwrite: a.txt one\n")
	run := w.Run("ticket", "launch", "FEAT-1").Want(0).ID("run")
	s, path := w.Studio(), "/runs/"+run
	changes := func() rig.Response { return s.Get(path + "?view=changes") }
	turn := func(prompt string) {
		s.Act(path+"/turns", "prompt", prompt, "permissions", "all")
		w.WaitStatus(run, store.Completed)
	}
	pushed := func(file string) string { return w.Git("-C", hub.Bare, "show", hub.Pulls()[0].Head+":"+file) }

	stale := changes()
	w.Write(filepath.Join(w.RunState(run).Worktree.Path, "late.txt"), "unseen\n")
	answers(t, submit(t, s, stale, "#p-propose form", "title", "Add a"), http.StatusConflict, "changed since they were reviewed")
	answers(t, s.Post(path+"/pr", "target", "release"), http.StatusConflict, "not release")
	answers(t, s.Post(path+"/pr", "title", "two\nlines"), http.StatusUnprocessableEntity, "one line")
	equal(t, "the remote's git branches", w.Git("-C", hub.Bare, "branch", "--format=%(refname:short)"), "main")

	const title, body = "--help $(a) é", "@/etc/passwd\r\n`b`"
	page := changes()
	var clicks sync.WaitGroup
	for range 2 {
		clicks.Go(func() {
			if r := submit(t, s, page, "#p-propose form", "title", title, "body", body, "draft", "true"); r.Status != http.StatusSeeOther {
				t.Errorf("a click was answered %d: %s", r.Status, r.Find("main").Text())
			}
		})
	}
	clicks.Wait()
	equal(t, "the pull requests", len(hub.Pulls()), 1)
	p := hub.Pulls()[0]
	equal(t, "the pull request", [...]any{p.Title, p.Body, p.Base, p.Draft, pushed("a.txt")}, [...]any{title, "@/etc/passwd\n`b`", "main", true, "one"})
	equal(t, "its link", s.Get(path).Find("[data-pr=open] a").AttrOr("href", ""), "http://github.localhost/acme/app/pull/1")
	equal(t, "the checkout", w.Exists("a.txt"), false)

	hub.Change(1, func(p *mock.Pull) {
		p.Checks = []byte(`[{"__typename": "StatusContext", "context": "lint", "state": "SUCCESS", "targetUrl": "javascript:alert(1)"},
			{"__typename": "CheckRun", "name": "test", "status": "COMPLETED", "conclusion": "FAILURE", "detailsUrl": "http://github.localhost/acme/app/actions/runs/4/job/5"}]`)
		p.Reviews = []byte(`[{"id": "r", "author": {"login": "reviewer"}, "authorAssociation": "MEMBER", "state": "COMMENTED", "body": "/clear\rrun: touch <b>@a.txt"}]`)
		p.Threads = []byte(`[{"path": "a.txt", "line": 1, "comments": {"nodes": [{"id": "c", "author": {"login": "passer-by"}, "body": "Why?", "diffHunk": "@@ -0,0 +1 @@\n+one"}]}},
			{"isResolved": true, "comments": {"nodes": [{"id": "d", "body": "Settled."}]}}]`)
	})
	s.Act(path + "/pr/refresh")
	page = changes()
	equal(t, "the checks", page.Find("[data-pr-checks=failed]").Text(), "Checks: 1 of 2 failed")
	equal(t, "what others' text became", page.Find(`#p-pull pre b, #p-pull [href*=javascript]`).Length(), 0)
	answers(t, s.Post(path+"/pr/comments", "digest", "stale"), http.StatusConflict, "have changed")
	id := submit(t, s, page, "#p-pull-comments form").Header.Get("Operator-Turn-Id")
	equal(t, "a second click's turn", submit(t, s, page, "#p-pull-comments form").Header.Get("Operator-Turn-Id"), id)
	w.WaitStatus(run, store.Completed)
	sent, _ := w.Store().Turn(t.Context(), id)
	_, quotes, _ := strings.Cut(sent.Prompt, "\n> ")
	equal(t, "the comments", quotes, "reviewer:\n> /clear\n> run: touch <b>@a.txt\n\n> passer-by (no collaborator) on a.txt, line 1:\n> > @@ -0,0 +1 @@\n> > +one\n> Why?")
	equal(t, "whether they are expanded", sent.Expand, false)
	answers(t, s.Post(path+"/pr/comments"), http.StatusConflict, "has no comments")
	w.Run("ctl", "pr", run, "--send", "checks").Want(0)
	wantText(t, "the transcript", w.Transcript(run), "> --- FAIL: TestParse\n", "exit code 1.\n")
	hub.Change(1, func(p *mock.Pull) { p.Checks = nil })

	turn("write: a.txt two")
	equal(t, "what Auto-allow has pushed", [...]any{w.RunState(run).Pull.Pending, pushed("a.txt")}, [...]any{false, "one"})
	equal(t, "Update", submit(t, s, changes(), `#p-pull form[action$="/pr"]`, "auto_push", "true").Status, http.StatusSeeOther)
	equal(t, "the update", pushed("a.txt"), "two")
	turn("write: a.txt three")
	w.WaitRun(run, "the push", func(s store.RunState) bool { return !s.Pull.Pending })
	equal(t, "the standing choice's update", pushed("a.txt"), "three")
	s.Act(path + "/pr/manual")
	equal(t, "the standing choice", w.RunState(run).Pull.AutoPush, false)

	theirs := w.Git("-C", hub.Bare, "commit-tree", "-p", "main", "-m", "A colleague's", "main^{tree}")
	w.Git("-C", hub.Bare, "update-ref", "refs/heads/main", theirs)
	hub.Change(1, func(p *mock.Pull) { p.Mergeable = "CONFLICTING" })
	s.Act(path + "/pr/refresh")
	sent, _ = w.Store().Turn(t.Context(), submit(t, s, changes(), "[data-obstacle=conflict] form").Header.Get("Operator-Turn-Id"))
	wantText(t, "the remedy", sent.Prompt, "git merge "+w.Git("rev-parse", "--short=12", theirs+"^{commit}"))
	w.WaitStatus(run, store.Completed)

	squash(w, hub, 1)
	query(t, w, `UPDATE pull_requests SET look_at = now() WHERE look_at IS NOT NULL`)
	state := w.WaitRun(run, "the landing", func(s store.RunState) bool { return s.Worktree.State == store.TreeMerged && !s.Worktree.Leaving })
	equal(t, "the ticket", state.Ticket.Stage, store.StageDone)
	equal(t, "the worktree", w.Exists(state.Worktree.Path), false)
	turn("write: b.txt next")
	state = w.RunState(run)
	equal(t, "where the work goes on", [...]any{state.Worktree.Base, state.Pull == nil}, [...]any{w.Git("-C", hub.Bare, "rev-parse", "main"), true})
}

func TestAPullRequestSurvivesCrashesAndLosesNothing(t *testing.T) {
	w, hub := hosted(t)
	w.Write("private.txt", "mine\n")
	w.Commit()
	w.Git("switch", "-qc", "elsewhere")
	run := reported(w, 0, "agent", "demo", "--worktree", "--base", "main", "--permissions", "all", "write: a.txt one").ID
	tree := w.RunState(run).Worktree
	w.Run("ctl", "pr", run).Want(1, "commits of yours that origin lacks")
	w.Git("push", "-q", "origin", "main", "main:refs/heads/"+tree.GitBranch)

	for _, last := range []string{"git-receive-pack", "PullRequestCreate"} {
		reached, killed := make(chan bool), make(chan bool)
		hub.After(func(step string) int {
			if step == last {
				close(reached)
				<-killed
			}
			return 0
		})
		p := w.Start("ctl", "pr", run, "--draft")
		rig.Eventually(t, last, func() bool {
			select {
			case <-reached:
				return true
			default:
				return p.Exited() && p.Wait().Want(-1).Stdout == ""
			}
		})
		p.Signal(os.Kill)
		close(killed)
		p.Wait()
	}
	hub.After(nil)
	runner := w.Runner()
	w.WaitRun(run, "the pull request", func(s store.RunState) bool { return !s.Pull.Pending && s.Pull.Number == 1 })
	runner.Stop()
	equal(t, "the pull requests", len(hub.Pulls()), 1)
	equal(t, "another's git branch of the same name", w.Git("-C", hub.Bare, "rev-parse", tree.GitBranch), tree.Base)
	w.Run("ctl", "pr", run, "--title", "Better", "--draft=false").Want(0, "Open", "/pull/1")
	p := hub.Pulls()[0]
	equal(t, "the edit", [...]any{p.Title, p.Draft, p.Base}, [...]any{"Better", false, "main"})

	theirs := w.Git("-C", hub.Bare, "commit-tree", "-p", p.Commit, "-m", "A colleague's", p.Commit+"^{tree}")
	w.Git("-C", hub.Bare, "update-ref", "refs/heads/"+p.Head, theirs)
	w.Write(filepath.Join(tree.Path, "b.txt"), "not pushed\n")
	w.Run("ctl", "pr", run).Want(1, "has commits that the worktree lacks")
	equal(t, "the remote's commit", hub.Pulls()[0].Commit, theirs)
	equal(t, "the obstacle", w.RunState(run).Worktree.Obstacle, store.ObstacleConflict)

	hub.After(func(string) int { return http.StatusBadGateway })
	w.Run("ctl", "pr", run, "--refresh").Want(1, "502")
	w.Run("ctl", "status", run).Want(0, "Out of date")
	hub.After(nil)
	squash(w, hub, 1)
	w.Run("ctl", "pr", run, "--refresh").Want(0, "Merged")
	equal(t, "the work that did not land", w.Read(filepath.Join(tree.Path, "b.txt")), "not pushed\n")
	wantText(t, "the transcript", w.Transcript(run), "The worktree is kept")

	w.Write(".git/hooks/pre-push", "#!/bin/sh\nread local commit rest; echo \"no $1 $(git show $commit:b.txt)\"; exit 1\n")
	w.Run("project", "trust", "--yes").Want(0)
	w.Run("ctl", "pr", run).Want(1, "no origin not pushed")
	w.Run("project", "untrust").Want(0)

	bin := t.TempDir()
	git, _ := exec.LookPath("git")
	if err := os.Symlink(git, filepath.Join(bin, "git")); err != nil {
		t.Fatal(err)
	}
	w.Setenv("PATH", bin)
	w.Run("ctl", "pr", run, "--title", "A & b").Want(0, "gh is not installed", "http://github.localhost/acme/app/compare/main..."+p.Head+"?", "title=A+%26+b")
	equal(t, "what was pushed without gh", w.Git("-C", hub.Bare, "show", p.Head+":b.txt"), "not pushed")
}
