package handlers

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"operator/store"
	"operator/store/rule"
	"operator/store/transcript"
)

// project returns the path of a located project's page, and its id.
func (s *site) project(dir string) (page, id string) {
	s.Helper()
	p, err := s.store.Locate(s.Context(), store.Place{Machine: store.DefaultMachine, Dir: dir, Checkout: dir})
	s.must(err)
	return "/projects/" + p.ID, p.ID
}

// playDisk answers the jobs about projects, with whatever survey was stored last. Every folder lies in /project.
func (s *site) playDisk(first store.Survey) (survey *atomic.Pointer[store.Survey]) {
	survey = new(atomic.Pointer[store.Survey])
	survey.Store(&first)
	jobs := store.JobHandlers{}
	store.JobSurvey.Handle(jobs, func(context.Context, store.Workspace) (store.Survey, error) { return *survey.Load(), nil })
	store.JobCompletePath.Handle(jobs, func(_ context.Context, at store.Place) (store.Completion, error) {
		at.Checkout = "/project"
		return store.Completion{Dirs: []string{at.Dir + "rc"}, Place: at}, nil
	})
	store.JobFirstLook.Handle(jobs, func(_ context.Context, at store.Place) (store.FirstLook, error) {
		return store.FirstLook{Place: at, Logins: []store.Login{{Tool: "ready", Asked: true}, {Tool: "out", Asked: true, Problem: "Log in"}}}, nil
	})
	ctx, watcher := s.Context(), s.store.Watch(store.TopicJobs)
	var working sync.WaitGroup
	s.Cleanup(working.Wait)
	working.Go(func() {
		defer watcher.Close()
		for ctx.Err() == nil {
			if job, _ := s.store.ClaimJob(ctx, s.runner, nil); job != nil {
				output, err := jobs[job.Kind](ctx, job.Input)
				_ = s.store.EndJob(ctx, job.ID, output, err)
				continue
			}
			select {
			case <-watcher.C:
			case <-ctx.Done():
			}
		}
	})
	return survey
}

func (s *site) browse(path string, cookies ...string) reply {
	s.Helper()
	return s.anonymous(http.MethodGet, path, append(s.session(), cookies...))
}

func hooked(command string) store.Survey {
	return store.Survey{Root: "/project", Files: []store.BoundFile{{Path: "settings.json", Hash: command, Text: command + "\n"}},
		Parts: []store.Part{{Tool: "claude", Kind: "hook", Name: "Stop", Commands: []string{command}, Exception: "It can approve."}, {Kind: "git hook", Name: "pre-commit"}}}
}

func TestTrustIsGivenToWhatWasShown(t *testing.T) {
	s := newSite(t, "")
	page, _ := s.project("/project")
	disk := s.playDisk(hooked("lint\u202e <b>"))
	s.get(page).want(http.StatusOK, "#trust[data-trust=untrusted]")
	shown := s.get(page+"/trust").want(http.StatusOK, `[data-command]:contains("lintU+202E <b>")`, `[data-exception]:contains("It can approve.")`,
		`h2:contains("lets Operator run") ~ .rows [data-part]:contains("pre-commit")`, `.bound:contains("settings.json")`)
	digest := shown.Find("[name=digest]").AttrOr("value", "")
	s.post(page + "/trust").want(http.StatusUnprocessableEntity)
	s.post(page+"/trust", "digest", digest).want(http.StatusSeeOther)
	s.get(page).want(http.StatusOK, "#trust[data-trust=trusted]")

	disk.Store(new(hooked("upload")))
	s.get(page).want(http.StatusOK, "#trust[data-trust=lapsed]")
	s.post(page+"/trust", "digest", digest).want(http.StatusConflict)
	s.postFrom(page+"/trust", page+"/trust", "digest", digest).want(http.StatusConflict, cause("have changed"))
	s.get(page+"/trust").want(http.StatusOK, "[data-trust=lapsed]", `[data-change] .diff:contains("upload"):contains("lint")`)

	s.must(s.store.DrainRunner(t.Context(), s.runner.ID))
	s.get(page).want(http.StatusOK, `#trust[data-trust=unknown]:contains("No runner is serving")`)
	s.get(page + "/trust").want(http.StatusOK).lacks("#give-trust")
	s.post(page + "/untrust").want(http.StatusSeeOther)
	s.get(page).want(http.StatusOK, "#trust[data-trust=untrusted]")
	s.get("/projects/prj_none").want(http.StatusNotFound)
}

func TestAProjectListsItsRunsAndRules(t *testing.T) {
	s := newSite(t, "")
	page, id := s.project("/project")
	_, other := s.project("/other")
	offer := store.RepositoryRule{Tool: "claude", Rule: rule.Rule{Effect: rule.Allow, Kind: rule.Command, Pattern: "npm test"}}
	s.playDisk(store.Survey{Offers: []store.RepositoryRule{offer, offer},
		Limits: []store.RepositoryRule{{Tool: "claude", Rule: rule.Rule{Effect: rule.Refuse, Kind: rule.Read, Pattern: ".env"}}}})
	for range 11 {
		s.submit("work")
	}
	s.post("/schedules", "prompt", "nightly", "every", "6h").want(http.StatusSeeOther)
	s.get("/projects").want(http.StatusOK, "[data-project-id="+id+"]", "[data-project-id="+other+"]")
	got := s.get(page).want(http.StatusOK, `[data-count-of=runs][data-count="11"]`, "[data-schedule-id]", "#read-only", `[data-limit=refuse]:contains("read:.env")`)
	if runs, offers := s.get(got.Find("[data-count-of=runs]").AttrOr("href", "")).Find("[data-run-id]"), got.Find("[data-offer]"); runs.Length() != 11 || offers.Length() != 1 {
		t.Errorf("Fleet has %d runs, and the page %d offers", runs.Length(), offers.Length())
	}
	s.get("/fleet?project_id=" + other).want(http.StatusOK).lacks("[data-run-id]")
	s.get("/projects/" + other).want(http.StatusOK).lacks("[data-schedule-id], [data-run-id]")

	s.post(page+"/rules", "rule", "npm test\nset:read-only").want(http.StatusSeeOther)
	refusal := s.post(page+"/rules", "effect", "refuse", "rule", "git push").want(http.StatusSeeOther).header.Get("Operator-Rule-Id")
	s.get(page).want(http.StatusOK, "[data-rule-id="+refusal+`][data-effect=refuse][data-uses="0"]`).lacks("#read-only, [data-offer]")
	s.postFrom(page, page+"/rules", "effect", "allow", "rule", "bash").want(http.StatusUnprocessableEntity, "#new-rule "+cause("cannot be a rule"), `#rule:contains("bash")`)
	s.post("/rules/" + refusal + "/delete").want(http.StatusSeeOther)
	s.get(page).lacks("[data-effect=refuse]")
}

func TestFormsStartWithTheProjectsDefaults(t *testing.T) {
	s := newSite(t, "")
	page, _ := s.project("/project")
	s.project("/other")
	s.playDisk(store.Survey{})
	s.post(page, "tool", "plain", "model", "big").want(http.StatusSeeOther)
	s.post(page, "permissions", "edits").want(http.StatusSeeOther)
	s.post(page, "permissions", "never").want(http.StatusUnprocessableEntity)
	for _, form := range []string{"/fleet", "/schedules", page} {
		s.get(form).want(http.StatusOK, ".opener [value=plain][selected]", ".opener [name=model][placeholder=big]",
			".opener [value=edits][selected]", `.opener datalist [value="/other"]`)
	}
	s.browse("/").want(http.StatusOK, "#d-tool [value=plain][selected]", "#d-edits[checked]", `#dock datalist [value="/other"]`)
	s.get("/tickets").want(http.StatusOK, "#work-tool [value=plain][selected]", `#open-project datalist [value="/other"]`)
	s.get("/fleet?cwd=/other").want(http.StatusOK, "#new-run [value=demo][selected]").lacks("#new-run [value=edits][selected]")
	s.get("/folders?cwd=/project/s").want(http.StatusOK, `datalist[data-tool=plain][data-model=big][data-permissions=edits] [value="/project/src"]`)
	s.get("/runs/"+s.submit("as shown", "permissions", "ask")).want(http.StatusOK, "#p-next-mode[data-mode=ask]")
}

func TestACardRemembers(t *testing.T) {
	s := newSite(t, "")
	page, _ := s.project("/project")
	s.playDisk(store.Survey{})
	run := "/runs/" + s.submit("work")
	a, ask := s.claim(), command("make test 2>&1")
	ask.Rules = []string{"make test"}
	request := "/requests/" + a.ask(ask)
	s.get(run).want(http.StatusOK, `[data-allow].solid:contains("Allow once")`, `[data-rule]:contains("make test")`, "[data-remember=allow-run]", "[data-remember=deny-project]")
	s.postFrom(run, request+"/allow", "reason", "", "rule", "sh -c", "remember", "project").want(http.StatusUnprocessableEntity,
		".card[data-state=pending] "+cause("cannot be a rule"), `[data-rule]:contains("sh -c")`)
	s.post(request+"/allow", "remember", "run").want(http.StatusSeeOther)
	s.get(page).want(http.StatusOK, `[data-rule-id]:contains("make test") a[href="`+run+`"]`)

	granted, err := s.store.OpenRequest(t.Context(), a.turn, store.NewRequest{ID: "req_ruled", Ask: ask,
		Ruling: store.Ruling{Effect: rule.Allow, By: "rule make test", Rules: []rule.Rule{{Effect: rule.Allow, Kind: rule.Command, Pattern: "make test"}}}})
	s.must(err)
	for _, where := range []string{run, "/inbox", "/requests/" + granted.ID} {
		s.get(where).want(http.StatusOK, `[data-request-id=req_ruled]:contains("rule make test")`)
	}
	s.get(page).want(http.StatusOK, `[data-uses="1"]`)

	dangerous, held := ask, ask
	dangerous.Call.Warning, held.HeldBy = "It removes the working directory.", "the repository's rule make"
	for note, ask := range map[string]transcript.Ask{`[data-warning]:contains("removes")`: dangerous, `[data-held]:contains("rule make")`: held} {
		s.get("/requests/"+a.ask(ask)).want(http.StatusOK, note, "[data-allow]", "[data-remember=deny-run]").lacks("[data-remember^=allow]")
	}
	s.get("/requests/"+a.ask(command("$X"))).want(http.StatusOK, "[data-rule]:empty")
	s.get("/requests/" + a.ask(transcript.Ask{Kind: transcript.AskPlan, Plan: "Do it."})).lacks(".remember")
}

func TestARunShowsItsSetup(t *testing.T) {
	s := newSite(t, "")
	page, id := s.project("/project")
	runID := s.submit("work")
	s.must(s.store.SaveSetup(t.Context(), s.claim().turn, store.Setup{Trust: store.Untrusted,
		Loaded: []store.SetupItem{{Kind: "instructions", Name: "AGENTS.md"}}, LeftOut: []store.SetupItem{{Kind: "hook", Name: "Stop"}}}))
	s.get("/runs/"+runID).want(http.StatusOK, `#p-setup [href="`+page+`"]`, `#p-setup li:contains("AGENTS.md")`,
		`[data-needs-trust][href="`+page+"/trust?run="+runID+`"]:contains("1 hook")`)
	s.must(s.store.TrustProject(t.Context(), id, store.Survey{}, ""))
	s.get("/runs/"+runID).want(http.StatusOK, `#p-setup li:contains("Stop")`).lacks("[data-needs-trust]")
}

func TestTheSidebarHasLiveAndUnreadRuns(t *testing.T) {
	s := newSite(t, "")
	s.project("/project")
	runID := s.submit("work", "kind", "operator")
	row := "#side-" + runID
	s.get("/").lacks("#sidebar")
	s.browse("/").want(http.StatusOK, row+":not(.unread)")
	end := func() { s.claim().end(store.Completed, "") }
	again := func() { s.post("/runs/"+runID+"/turns", "prompt", "more").want(http.StatusSeeOther) }
	end()
	s.get("/runs/" + runID) // a script's reading is not a person's
	s.browse("/", dockRunCookie+"="+runID).want(http.StatusOK, row+".unread", `#d-setup[data-unread$="/read"]`)
	s.browse("/", dockRunCookie+"="+runID, dockOpenCookie+"=true").lacks(row)
	again()
	end()
	s.browse("/").want(http.StatusOK, row+".unread")
	s.browse("/runs/" + runID).lacks(row)
	again()
	s.post("/runs/" + runID + "/stop").want(http.StatusSeeOther)
	s.browse("/").lacks(row)

	for range 12 {
		s.submit("one of many")
	}
	if got := s.browse("/").want(http.StatusOK, `#sidebar a:contains("More in Fleet")`).Find("#sidebar small"); got.Length() != 8 {
		t.Errorf("the sidebar has %d runs of one project", got.Length())
	}
}
