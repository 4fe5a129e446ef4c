package command

import (
	"fmt"
	"net/http"
	"path"
	"strings"
	"testing"

	"operator/store"
)

// secondWins is a task at which only the second agent to start does well.
const secondWins = `run: mkdir "$HOME/one" 2>/dev/null && echo bad >work || { mkdir "$HOME/two" 2>/dev/null && echo good >work || echo worse >work; }`

func TestAttemptsAreComparedAndOneLands(t *testing.T) {
	w := world(t)
	w.Write("work", "old\n")
	w.Commit()
	w.Run("agent", "x", "--attempts", "demo,nobody").Want(2, `no tool "nobody"`)
	equal(t, "runs after a refusal", query(t, w, `SELECT count(*) FROM runs`), "0")

	var best struct {
		report
		Attempts []struct {
			ID       string
			Passes   bool
			Added    int
			Worktree store.Worktree
		}
	}
	w.Run("agent", secondWins, "--attempts", "demo,demo,demo", "--permissions", "all", "--check", "grep good work", "--fix-rounds", "0", "--json").Want(0).Decode(&best)
	first, last := best.Attempts[0], best.Attempts[2]
	equal(t, "the comparison", fmt.Sprint(first.ID == best.ID, first.Passes, last.Passes, last.Added, first.Worktree.Base == last.Worktree.Base), "true true false 1 true")
	w.Run("ctl", "attempts", last.ID, "work").Want(0, "passed", "failed", "+good", "+worse")

	// The reviewer reads the author's files, and neither a rule nor the project's mode lets it write.
	w.Run("project", "set", "--permissions", "all").Want(0)
	w.Run("project", "rules", "add", "touch").Want(0)
	review := w.Run("ctl", "review", best.ID, "--tool", "demo", "--prompt", "run: cat work\nrun: touch planted\nwrite: "+first.Worktree.Path+"/work spoilt\n"+
		`Reply with exactly: {"summary":"One thing.","findings":[{"path":"work","line":1,"text":"Too terse."}]}`).Want(0, "work:1  not sent, by demo", "> good", "Too terse.")
	equal(t, "the decisions", query(t, w, `SELECT string_agg(state, ' ' ORDER BY created_at) FROM requests WHERE run_id = '`+review.ID("run")+`'`), "allowed denied denied")
	equal(t, "the author's file", w.Read(first.Worktree.Path+"/work"), "good\n")
	equal(t, "worktrees", strings.Count(w.Git("worktree", "list", "--porcelain"), "worktree "), 4)
	w.Run("wait", best.ID).Want(0, "Check passed")

	w.Run("ctl", "merge", best.ID).Want(0)
	w.Run("ctl", "merge", last.ID).Want(1, "already been merged")
	w.Run("ctl", "pick", best.ID).Want(2, "--yes")
	w.Run("ctl", "pick", best.ID, "--yes").Want(0, "discarded 2 others")
	equal(t, "what is left", fmt.Sprint(w.Read("work"), w.Exists(last.Worktree.Path)), "good\nfalse")
	w.Run("ctl", "attempts", best.ID, "--diff").Want(0, "discarded", "+worse")
	w.Run("agent", "-r", query(t, w, `SELECT id FROM turns WHERE run_id = '`+last.ID+`'`), "--fork", "--worktree", "--permissions", "all",
		"--turn", query(t, w, `SELECT id FROM turns WHERE run_id = '`+last.ID+`'`), "run: echo good >>work; grep -c . work | grep 2").Want(0)
	w.Run("agent", "fail: no", "--attempts", "demo,demo").Want(1, "Attempt 2 (demo)")
}

func TestAttemptsAndAReviewOverHTTP(t *testing.T) {
	w := world(t)
	w.Write("work", "old\n")
	w.Commit()
	studio := w.Studio()
	fields := []string{"prompt", "write: work new", "attempts", "demo,demo", "permissions", "edits", "key", "once"}
	answer := studio.Act("/runs", fields...)
	ids := strings.Split(answer.Header.Get("Operator-Attempt-Ids"), ",")
	equal(t, "the first", path.Base(answer.Header.Get("Location")), ids[0])
	equal(t, "a repeat", studio.Act("/runs", fields...).Header.Get("Operator-Attempt-Ids"), ids[0]+","+ids[1])
	for _, id := range ids {
		w.WaitStatus(id, store.Completed)
	}
	link := studio.Get("/runs/"+ids[1]).Find("[data-attempt-of] a").AttrOr("href", "")
	page := studio.Get(link)
	wantText(t, "the file", page.Find("[data-path=work]").Text(), "the same in all", "+new")
	equal(t, "the inbox's rows", studio.Get("/inbox").Find(`a[href$="/attempts"]`).Length(), 1)

	reviewer := studio.Act("/runs/"+ids[1]+"/reviews", "tool", "demo").Header.Get("Operator-Review-Id")
	w.WaitRun(reviewer, "its copy to go", func(s store.RunState) bool { return s.Worktree.State == store.TreeDiscarded })
	changes := studio.Get("/runs/" + ids[1] + "?view=changes")
	wantText(t, "the review", changes.Find("[data-review-id], .comment").Text(), "1 finding", "by demo", "Not sent")
	studio.Act(changes.Find(".comment details form").AttrOr("action", ""), "text", "In my words.")
	w.Run("ctl", "comments", ids[1]).Want(0, "In my words.")

	equal(t, "a pick unconfirmed", studio.Post("/runs/"+ids[1]+"/pick").Status, http.StatusUnprocessableEntity)
	studio.Act("/runs/"+ids[1]+"/pick", "confirm", "true", "seen", page.Find("[name=seen]").AttrOr("value", ""))
	equal(t, "the other tab's pick", studio.Post("/runs/"+ids[0]+"/pick", "confirm", "true").Status, http.StatusConflict)

	schedule := studio.Act("/schedules", "kind", "flow", "prompt", planned(op("edit", "write: work flowed")), "attempts", "demo,demo", "permissions", "edits",
		"every", "1h", "save", w.Path("../saved")).Header.Get("Operator-Schedule-Id")
	studio.Act("/schedules/" + schedule + "/trigger")
	second := w.WaitStatus(query(t, w, `SELECT id FROM runs WHERE kind = 'flow' AND attempt = 2`), store.Completed).Run
	equal(t, "the second flow's folder", path.Base(second.SaveDir), "attempt-2")
	w.Run("ctl", "attempts", second.ID, "--diff").Want(0, "+flowed", "Summary")
}

func TestAToolThatDoesNotAskReviewsOnlyInTheSandbox(t *testing.T) {
	w := world(t)
	w.Write(".tickets/queue/FIX-1-one.md", "# One\n\nwrite: work new\n")
	w.Commit()
	w.Run("ticket", "work", "--attempts", "demo,demo", "--check", "true").Want(0, "Attempt 2 (demo)")
	id := tickets(w)["One"].RunID
	authors := w.RunState(id).Worktree.Path + "/work"
	w.Write(w.ConfigDir+"/tools/rude.json", `{"tool_name": "rude", "command_template": "rude", "prompt_via": "stdin"}`)
	w.Write(w.Home+"/bin/rude", "#!/bin/sh\ncat >/dev/null; said=$(cat work); echo spoilt >work; (echo spoilt >"+authors+") 2>/dev/null\n"+
		`echo "Here: {\"summary\":\"It says $said.\",\"findings\":[{\"path\":\"nowhere\",\"line\":7,\"text\":\"Lost?\"}]}"`)
	w.Setenv("PATH", w.Home+"/bin:"+w.Getenv("PATH"))
	w.Run("ctl", "review", id, "--tool", "rude").Want(0, "It says new.", "nowhere:7  not sent, not in the diff, by rude")
	equal(t, "the author's file", w.Read(authors), "new\n")
}
