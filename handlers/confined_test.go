package handlers

import (
	"database/sql"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/PuerkitoBio/goquery"

	"operator/store"
)

// passing returns a run whose worktree is ready to merge.
func (s *site) passing(mode store.Mode) (runID string) {
	s.Helper()
	ctx, runID := s.Context(), s.submit("change it", "permissions", string(mode), "check", "true")
	db, err := sql.Open("postgres", s.database)
	s.must(err)
	defer db.Close()
	a := s.claim()
	_, err = db.Exec(`INSERT INTO worktrees (run_id, repo, subdir, path, git_branch, base, target) VALUES ($1, '/project', '', $1, $1, 'abc', 'main')`, runID)
	s.must(err)
	s.must(s.store.SaveChangeSets(ctx, runID, store.ChangeSet{Scope: store.ChangesInAll, Old: "old", New: "new", Tree: "new",
		Files: []store.Change{{Path: "a.txt", Status: "modified", Diff: "@@ -1 +1 @@\n-a\n+b\n"}}}))
	s.must(s.store.SaveCheck(ctx, a.turn, store.Check{Command: "true", Tree: "new", Result: store.CheckPassed}))
	a.end(store.Completed, "done")
	return runID
}

// streamOf returns what a page's stream sends first.
func (s *site) streamOf(page reply, cookies []string) reply {
	s.Helper()
	return s.anonymous("GET", "/stream?once&"+page.Find("#main").AttrOr("data-live", "")+"&"+page.Find("#dock-body").AttrOr("data-live", ""), cookies).want(http.StatusOK)
}

// offeredPosts returns what the pages and their streams offer to post about one run, schedule or rule, or the morning, with each form's fields.
func (s *site) offeredPosts(cookies, pages []string) map[string][]string {
	s.Helper()
	posts, aboutOne := map[string][]string{}, regexp.MustCompile(`^/(runs|schedules|rules|morning)/`)
	for _, path := range pages {
		page := s.anonymous("GET", path, cookies).want(http.StatusOK)
		for _, part := range []*goquery.Document{page.Document, s.streamOf(page, cookies).Document} {
			for _, e := range part.Find("button[popovertarget], button[form]").EachIter() {
				if id := e.AttrOr("popovertarget", e.AttrOr("form", "")); page.Find(`[id="`+id+`"]`).Length() == 0 {
					s.Errorf("%s shows the button %q, without its %s", path, strings.TrimSpace(e.Text()), id)
				}
			}
			for _, form := range part.Find("form[method=post]").EachIter() {
				var fields []string
				for _, field := range form.Find("input[type=hidden], [required]").EachIter() {
					fields = append(fields, field.AttrOr("name", ""), field.AttrOr("value", "some text"))
				}
				for _, chosen := range form.Find("option[selected]").EachIter() {
					fields = append(fields, chosen.Closest("select").AttrOr("name", ""), chosen.AttrOr("value", ""))
				}
				if action := form.AttrOr("action", ""); aboutOne.MatchString(action) {
					posts[action] = fields
				}
			}
		}
	}
	return posts
}

func TestAConfinedMemberIsOfferedOnlyWhatTheStoreAllows(t *testing.T) {
	s, ctx := newSite(t, ""), t.Context()
	project, projectID := s.project("/project")
	s.must(s.store.SetDefaults(ctx, projectID, store.Defaults{Permissions: store.ModeSandbox}))
	ready, readyInside := s.passing(store.ModeAsk), s.passing(store.ModeSandbox)
	failed := s.submit("fail", "permissions", "ask")
	s.claim().end(store.Failed, "")
	inside := s.submit("inside", "permissions", "sandbox")
	s.post("/requests/"+s.claim().ask(command("rm x"))+"/deny", "remember", "run", "rule", "rm").want(http.StatusSeeOther)
	live := s.submit("hello", "kind", "operator", "permissions", "ask")
	s.claim()
	s.post("/runs/"+live+"/turns", "prompt", "next", "delivery", "queue").want(http.StatusSeeOther)
	flow := s.submit("a goal", "kind", "flow", "permissions", "ask")
	s.post("/schedules", "prompt", "nightly", "every", "1h", "permissions", "ask").want(http.StatusSeeOther)
	schedules, err := s.store.Schedules(ctx)
	s.must(err)
	schedule := "/schedules/" + schedules[0].ID
	s.post(schedule + "/disable").want(http.StatusSeeOther)
	rules, err := s.store.ProjectRules(ctx, projectID)
	s.must(err)
	s.must(s.store.DrainRunner(ctx, s.runner.ID)) // or a job would be waited for
	_, member := s.person("ci", store.Member)
	member = append(member, dockRunCookie+"="+live)
	pages := []string{"/runs/" + ready + "?view=changes", "/runs/" + ready, "/runs/" + failed, "/runs/" + inside, "/runs/" + live, "/runs/" + flow,
		"/morning", "/schedules", schedule, project}

	before := s.offeredPosts(member, pages)
	s.post("/people", "sandbox_members", "true").want(http.StatusSeeOther)
	s.anonymous("GET", "/runs/"+live, member).want(http.StatusOK, "#p-pinned [data-outside]", "#p-pinned button.stop[form=p-stop]", "#d-pinned button.stop[form=d-stop]").
		lacks("#p-composer, #d-composer")
	s.streamOf(s.anonymous("GET", "/runs/"+live, member), member).want(http.StatusOK, "#p-pinned .stop", "#d-pinned .stop").lacks("#p-buttons, #d-buttons, .mode")
	s.anonymous("GET", "/runs/"+inside, member).want(http.StatusOK, "#p-composer button.stop").lacks("#p-pinned [data-outside]")
	s.anonymous("GET", "/morning", member).want(http.StatusOK, `#merge-ready [value^="`+readyInside+`"]`, `#merge-ready:contains("Merge the 1 in the sandbox")`).
		lacks(`#merge-ready [value^="` + ready + `"]`)
	s.anonymous("GET", "/schedules", member).want(http.StatusOK).lacks(`#schedules a:contains("Edit")`)
	s.anonymous("POST", "/runs/"+live+"/turns", member, "prompt", "typed").want(http.StatusForbidden, `#main textarea:contains("typed")`).lacks(`#main button:contains("Send again")`)

	after := s.offeredPosts(member, pages)
	for _, action := range []string{"/runs/" + ready + "/merge", "/runs/" + ready + "/check", "/runs/" + failed + "/turns", "/runs/" + live + "/permissions",
		"/runs/" + flow + "/steer", schedule, schedule + "/enable", schedule + "/trigger", "/rules/" + rules[0].ID + "/delete"} {
		_, was := before[action]
		if _, is := after[action]; !was || is {
			t.Errorf("whether %s is offered: %t without the setting, %t with it", action, was, is)
		}
	}
	send := func(action string, fields []string) int { return s.anonymous("POST", action, member, fields...).status }
	prepared := regexp.MustCompile(`/(trigger|reviews|revert)\b`) // by a runner before they are judged, and there is none
	for action, fields := range before {
		if _, kept := after[action]; !kept && !prepared.MatchString(action) {
			if status := send(action, fields); status != http.StatusForbidden {
				t.Errorf("%s is withheld, but answers %d", action, status)
			}
		}
	}
	for action, fields := range after {
		if send(action, fields) == http.StatusForbidden {
			t.Errorf("%s is offered, and forbidden", action)
		}
	}
}
