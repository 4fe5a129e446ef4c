package handlers

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/aymanbagabas/go-udiff"

	"operator/store"
)

func TestReview(t *testing.T) {
	s := newSite(t, "")
	runID := s.submit("change it")
	turn := s.claim()
	turn.end(store.Completed, "done")
	db, err := sql.Open("postgres", s.database)
	s.must(err)
	defer db.Close()
	_, err = db.Exec(`INSERT INTO worktrees (run_id, repo, subdir, path, git_branch, base) VALUES ($1, '/project', '', '/tree', 'work', 'abc')`, runID)
	s.must(err)
	run, page := "/runs/"+runID, "/runs/"+runID+"?view=changes"
	s.get("/inbox").want(http.StatusOK, `#waiting[data-count="0"]`).lacks("[data-review-of]")

	var base string
	for n := 1; n <= 60; n++ {
		base += fmt.Sprintf("step(%d, a < b)\n", n)
	}
	const path = "src/<a b>/main.go"
	save := func(side, text string) {
		s.must(s.store.SaveChangeSets(t.Context(), runID, store.ChangeSet{Scope: store.ChangesInAll, Old: "base", New: side, Tree: side, Files: []store.Change{
			{Path: path, Status: "modified", Diff: udiff.Unified("a", "b", base, text)},
			{Path: "logo.png", Status: "added", Summary: "Binary."},
			{Path: "notes", Status: "added", Diff: udiff.Unified("a", "b", "", "-- x\n\u202e<script>\n")}}}))
	}
	first := strings.Replace(base, "step(30, a < b)\n", "step(30, a < limit)\nretry()\nlog()\n", 1)
	save("one", first)
	shown := s.get(page).want(http.StatusOK, `#p-tree summary:contains("src/<a b>/")`, `.unseen:contains("U+202E")`, "#p-thread", `.gap [value="1-26"]`)
	shown.lacks("#p-changes script")
	if marks := shown.Find(".del mark").Text() + ">" + shown.Find(".add mark").Text(); marks != "b>limit" {
		t.Errorf("the marked words are %q", marks)
	}
	s.get("/inbox").want(http.StatusOK, `#waiting[data-count="1"]`, "[data-review-of="+runID+"]")
	s.get("/fleet?only=needs-you").want(http.StatusOK, `[data-awaits-review][data-status=completed]:contains("Awaits review")`)

	// Without JavaScript a line's link leads to the form, and a refusal keeps what was typed.
	link, digest := shown.Find(`.add[data-n="31"] a`).AttrOr("href", ""), shown.Find(".diffed").AttrOr("data-digest", "")
	s.get(run+strings.TrimSuffix(link, "#line")).want(http.StatusOK, `#line[data-n="31"]`, `#p-comment [name=line][value="31"]`, "#p-comment [value='"+digest+"']")
	comment := func(text string, fields ...string) reply {
		return s.post(run+"/comments", append(fields, "path", path, "text", text)...)
	}
	moved := comment("Why twice?", "line", "31", "end_line", "32", "key", "k").want(http.StatusSeeOther).header.Get(commentHeader)
	if again := comment("Why twice?", "line", "31", "end_line", "32", "key", "k").header.Get(commentHeader); again != moved {
		t.Errorf("a double click made %s and %s", moved, again)
	}
	gone := comment("Name the <limit>.", "line", "30").want(http.StatusSeeOther).header.Get(commentHeader)
	removed := comment("Keep this.", "line", "30", "side", "old").want(http.StatusSeeOther).header.Get(commentHeader)
	comment("x", "line", "5", "side", "old").want(http.StatusUnprocessableEntity, cause("no line 5"))
	comment("x", "line", "31", "end_line", "30").want(http.StatusUnprocessableEntity)
	comment(" ", "line", "31").want(http.StatusUnprocessableEntity, cause("empty"))
	s.post(run+"/comments", "path", "other", "line", "1", "text", "x").want(http.StatusNotFound)
	ref := store.FileRef{RunID: runID, Path: path, Read: func(context.Context, store.FileAt) (string, error) { return first, nil }}
	far, err := s.store.AddComment(t.Context(), store.NewComment{FileRef: ref, Author: "codex", Line: 52, Text: "And here."})
	s.must(err)
	s.post(run+"/viewed", "path", path, "digest", digest).want(http.StatusSeeOther)
	s.post(run+"/viewed", "path", "notes").want(http.StatusSeeOther)
	s.get(page).want(http.StatusOK, `pre:has(.add[data-n="32"]:last-child) + #`+moved, `pre:contains("step(50,") + #`+far+`:contains("by codex")`,
		`#p-scope:contains("2 viewed") button:contains("Send 4 comments")`)

	save("two", "package main\n\n"+strings.Replace(first, "a < limit", "a < maxSteps", 1))
	s.get(page).want(http.StatusOK, `pre:has(.add[data-n="34"]:last-child) + #`+moved, "#"+gone+`[data-outdated] pre:contains("a < limit")`,
		"pre + #"+removed+":not([data-outdated])", "#"+far+`:not([data-outdated]):contains("line 54")`, `#p-scope:contains("1 viewed")`, "[data-viewed][data-path=notes]")
	comment("x", "line", "31", "digest", digest).want(http.StatusConflict, cause("has changed"))
	s.post(run+"/reviewed", "tree", "one").want(http.StatusConflict)
	s.post(run + "/comments/" + removed + "/delete").want(http.StatusSeeOther)

	send := func() reply {
		return s.post(run+"/comments/send", "prompt", "Nearly.", "key", "s", "tree", "two").want(http.StatusSeeOther)
	}
	turnID := send().header.Get(turnHeader)
	sent, err := s.store.Turn(t.Context(), send().header.Get(turnHeader))
	s.must(err)
	if want := "Nearly.\n\nAddress these review comments. Paths are from the root of the repository.\n\n" +
		path + ":30 (these lines have changed since)\n> step(30, a < limit)\n\nName the <limit>.\n\n" +
		path + ":33-34\n> retry()\n> log()\n\nWhy twice?\n\n" + path + ":54\n> step(50, a < b)\n\nAnd here."; sent.ID != turnID || sent.Prompt != want {
		t.Errorf("%s, after %s, says:\n%s", sent.ID, turnID, sent.Prompt)
	}
	s.post(run+"/comments/send").want(http.StatusUnprocessableEntity, cause("nothing to send"))
	s.get(page+"&changes=review").want(http.StatusOK, `.empty:contains("since your last review")`, "#p-elsewhere #"+moved+"[data-sent]")
	s.get("/inbox").want(http.StatusOK, `#waiting[data-count="0"]`)

	late := comment("One more.", "line", "1").want(http.StatusSeeOther).header.Get(commentHeader)
	s.must(s.store.Withdraw(t.Context(), runID, s.post(run+"/comments/send").want(http.StatusSeeOther).header.Get(turnHeader)))
	s.get(page).want(http.StatusOK, "#"+late+":not([data-sent])")
}
