package handlers

import (
	"database/sql"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"operator/store"
	"operator/store/transcript"
)

func TestStartingARun(t *testing.T) {
	s := newSite(t, "")
	first := s.post("/runs", "prompt", "hello", "key", "k", "host", "box", "cwd", "/project").want(http.StatusSeeOther)
	turn := first.header.Get(turnHeader)
	s.get(first.header.Get("Location")).want(http.StatusOK, "[data-run-id][data-status=queued]", "[data-branch-id]",
		"[data-turn-id="+turn+"][data-status=queued][data-role=user]", `noscript:contains("refresh")`, `dd:contains("box:/project")`)
	if again := s.post("/runs", "prompt", "hello", "key", "k").header.Get(turnHeader); again != turn {
		t.Errorf("the same key made %s after %s", again, turn)
	}
	s.post("/runs", "prompt", "other", "key", "k").want(http.StatusConflict, `textarea[name=prompt]:contains("other")`)
	s.post("/runs", "prompt", " ").want(http.StatusUnprocessableEntity, cause("empty"))
	for field, value := range map[string]string{"tool": "nope", "kind": "nope", "permissions": "nope", "host": "nope", "timeout": "nope", "max_ops": "nope", "worktree": "nope", "dry_run": "true"} {
		s.post("/runs", "prompt", "my text", field, value).want(http.StatusUnprocessableEntity, `textarea:contains("my text")`, "input[name="+field+"][value="+value+"]")
	}
	s.post("/runs", "prompt", "x", "machine", "away", "worktree", "on").want(http.StatusServiceUnavailable, cause("No runner"))
	s.get("/runs/"+s.submit("x", "machine", "away")).want(http.StatusOK, `.reason:contains("Waiting for a runner")`)
	s.get("/runs/run_none").want(http.StatusNotFound)
	s.get(first.header.Get("Location") + "?before=x").want(http.StatusUnprocessableEntity)
}

func TestTwentyIdenticalPostsMakeOneTurn(t *testing.T) {
	s := newSite(t, "")
	run := s.submit("first")
	s.claim().end(store.Completed, "")
	for path, fields := range map[string][]string{"/runs": {"prompt", "again", "key", "k"}, "/runs/" + run + "/turns": {"prompt", "again"}} {
		var posts sync.WaitGroup
		turns := make([]string, 20)
		for i := range turns {
			posts.Go(func() { turns[i] = s.post(path, fields...).header.Get(turnHeader) })
		}
		posts.Wait()
		if turns[0] == "" || strings.Join(turns, "") != strings.Repeat(turns[0], 20) {
			t.Errorf("%s made the turns %q", path, turns)
		}
	}
}

func TestFollowUpsAndHousekeeping(t *testing.T) {
	s := newSite(t, "")
	run := "/runs/" + s.submit("first")
	live := s.claim()
	second := s.post(run+"/turns", "prompt", "second").want(http.StatusSeeOther)
	if got := second.header.Get("Location"); got != run {
		t.Errorf("a follow-up leads to %s", got)
	}
	waiting := "[data-turn-id=" + second.header.Get(turnHeader) + "]"
	s.anonymous("GET", run, append(s.session(), second.header.Values("Set-Cookie")...)).
		want(http.StatusOK, `[role=status]:contains("Follow-up accepted")`, waiting+"[data-status=queued]")
	s.post(run+"/turns", "prompt", "third").want(http.StatusConflict, `form[action="`+run+`/turns"] textarea:contains("third")`)
	htmx := s.request("POST", run+"/turns", "prompt", "third")
	htmx.Header.Set("HX-Request", "true")
	s.send(htmx).want(http.StatusConflict, cause("already waiting")).lacks("main")

	s.post(run + "/archive").want(http.StatusConflict)
	s.post(run + "/delete").want(http.StatusConflict)
	for range 2 {
		s.post(run+"/stop", "turn", second.header.Get(turnHeader)).want(http.StatusSeeOther)
	}
	s.get(run).want(http.StatusOK, waiting+"[data-status=cancelled]", "[data-run-id][data-status=running]")
	live.emit("", transcript.EventMessage, transcript.Body{Text: "an **answer**"})
	live.end(store.Failed, "")
	s.get(run).want(http.StatusOK, "input[name=retry_of][value="+live.turn.ID+"]").lacks("noscript")

	s.post(run+"/rename", "title", "Named").want(http.StatusSeeOther)
	if export := s.get(run + "/export").body; !strings.HasPrefix(export, "# Named\n") || !strings.Contains(export, "an **answer**") {
		t.Errorf("the export is %q", export)
	}
	s.post(run + "/archive").want(http.StatusSeeOther)
	s.get("/fleet").lacks("[data-run-id]")
	s.get("/fleet?archived=true").want(http.StatusOK, `[data-run-id]:contains("Named")`)
	s.post(run + "/delete").want(http.StatusSeeOther)
	s.post(run+"/turns", "prompt", "too late").want(http.StatusNotFound, `textarea:contains("too late")`)
}

func TestAPrunedRunSaysWhyAndKeepsTheText(t *testing.T) {
	s := newSite(t, "")
	run := "/runs/" + s.submit("first")
	s.claim().end(store.Completed, "")
	db, err := sql.Open("postgres", s.database)
	s.must(err)
	defer db.Close()
	_, err = db.Exec(`UPDATE runs SET pruned = 'Retention removed its events.'`)
	s.must(err)
	s.get(run).want(http.StatusOK, `.hint:contains("can no longer be resumed")`, `button[disabled]:contains("Resume")`)
	s.post(run+"/turns", "prompt", "my text").want(http.StatusConflict, cause("can no longer be resumed"), `textarea:contains("my text")`)
	if export := s.get(run + "/export").body; !strings.Contains(export, "Retention removed") {
		t.Errorf("the export is %q", export)
	}
}

func TestDecisions(t *testing.T) {
	s := newSite(t, "")
	run := "/runs/" + s.submit("hello")
	a := s.claim()
	allowed, denied, automatic := a.ask(command("one")), a.ask(command("two")), a.ask(command("three"))
	question := a.ask(transcript.Ask{Kind: transcript.AskQuestion, Questions: []transcript.Question{{Text: "Which?", Multiple: true}, {Text: "Why?"}}})
	s.get("/inbox").want(http.StatusOK, `title:contains("(4) Inbox")`, "[data-request-id="+allowed+"][data-state=pending]")
	for range 2 {
		s.post("/requests/" + allowed + "/allow").want(http.StatusSeeOther)
		s.post("/requests/"+denied+"/deny", "reason", "not now").want(http.StatusSeeOther)
	}
	s.post("/requests/"+allowed+"/deny").want(http.StatusConflict, cause("already allowed"))
	s.post("/requests/" + denied + "/allow").want(http.StatusConflict)
	s.post("/requests/req_none/allow").want(http.StatusNotFound)
	s.post(run+"/permissions", "permissions", "all").want(http.StatusSeeOther)
	s.post("/requests/"+question+"/allow", "answer.1", "because").want(http.StatusUnprocessableEntity, `input[value="because"]`)
	s.post("/requests/"+question+"/allow", "answer.0", "A", "answer.0", "B", "answer.0", "", "answer.1", "because").want(http.StatusSeeOther)
	for _, page := range []string{run, "/inbox"} {
		s.get(page).want(http.StatusOK, `[data-request-id=`+allowed+`][data-state=allowed]:contains("script")`,
			`[data-request-id=`+denied+`][data-state=denied]:contains("not now")`, `[data-request-id=`+automatic+`]:contains("automatic")`).lacks("[data-state=pending]")
	}
	s.get("/requests/"+question).want(http.StatusOK, `dd:contains("A, B · because")`)
}

func TestPaging(t *testing.T) {
	s := newSite(t, "")
	run := s.submit("the oldest")
	a := s.claim()
	for i := range 120 {
		a.emit("", transcript.EventMessage, transcript.Body{Text: fmt.Sprint("message ", i, " needle")})
	}
	a.end(store.Completed, "")
	newest := s.get("/runs/"+run).want(http.StatusOK, `[data-role]:contains("message 119 ")`)
	newest.lacks("[data-role=user]")
	older := s.get(newest.Find("[data-older]").AttrOr("href", "")).want(http.StatusOK, "[data-role=user]")
	if n := newest.Find("[data-role=assistant]").Length() + older.Find("[data-role=assistant]").Length(); n != 120 {
		t.Errorf("the pages hold %d messages", n)
	}

	for range 50 {
		s.submit("filler", "tool", "plain")
	}
	first := s.get("/fleet")
	first.lacks("[data-run-id=" + run + "]")
	s.get(first.Find("[rel=next]").AttrOr("href", "")).want(http.StatusOK, "[data-run-id="+run+"]").lacks("[rel=next]")
	for _, filter := range []string{"/fleet?status=completed", "/fleet?tool=demo&kind=agent", "/?q=needle"} {
		s.get(filter).want(http.StatusOK, "[data-run-id="+run+"]").lacks(`[data-run-id]:contains("filler")`)
	}
	s.get("/fleet?status=nope").want(http.StatusUnprocessableEntity, cause("no status"))
}

func TestFlowControlsAndShows(t *testing.T) {
	s := newSite(t, "")
	run := "/runs/" + s.submit("goal", "kind", "flow", "dry_run", "true", "max_ops", "2")
	s.claim().end(store.Completed, `{"ops":[{"id":"a","task":"A"},{"id":"b","task":"B","depends_on":["a"]}]}`)
	s.post(run + "/pause").want(http.StatusConflict)
	for _, control := range []string{"continue", "pause", "steer", "unpause"} {
		s.post(run+"/"+control, "message", "be brief").want(http.StatusSeeOther)
	}
	s.claim().end(store.Completed, "<script>result</script>")
	s.get(run).want(http.StatusOK, "[data-op=a][data-status=completed]", "[data-op=b][data-status=queued]", `p:contains("Received by a")`)
	s.post(run+"/turns", "prompt", "more").want(http.StatusConflict)
	s.get(run+"/artifacts/a/a.md").want(http.StatusOK, `article:contains("<script>result")`)
	if raw := s.get(run + "/artifacts/a/a.md?raw=true"); !strings.HasPrefix(raw.header.Get("Content-Type"), "text/plain") {
		t.Errorf("a raw artifact is served as %s", raw.header.Get("Content-Type"))
	}
	s.get(run + "/artifacts/../../run.json").want(http.StatusNotFound)
	s.post(run+"/discard").want(http.StatusUnprocessableEntity, cause("confirm=true"))

	for _, show := range []string{"launch", "", "launch"} {
		checked, _ := store.NewRun{Kind: store.KindPlay, Playbook: "audit", Show: show}.Check()
		_, err := s.store.CreateRun(t.Context(), store.PreparedRun{NewRun: checked.NewRun, Prepared: store.Prepared{Goal: "x"}})
		s.must(err)
	}
	if shows := s.get("/fleet").Find("[data-show=launch]"); shows.Length() != 1 || shows.Find("[data-run-id]").Length() != 2 {
		t.Errorf("the show's runs are not in one group: %s", shows.Text())
	}
}

func TestPlayFieldsReachTheRunner(t *testing.T) {
	req := (&site{T: t, url: "http://localhost"}).request("POST", "/runs", "kind", "play", "playbook", "review", "show", "launch",
		"arg.base", "main", "args", "depth = 2\r\n\r\nfocus=a=b", "timeout", "90s", "max_concurrent", "3", "save", "~/out")
	n, err := newRun(req)
	if got := fmt.Sprintln(n.Playbook, n.Show, n.Args, n.Timeout, n.MaxConcurrent, n.SaveDir, err); got != "review launch map[base:main depth:2 focus:a=b] 1m30s 3 ~/out <nil>\n" {
		t.Error(got)
	}
}

func TestToolsRunnersAndSchedules(t *testing.T) {
	s := newSite(t, "")
	s.get("/tools").want(http.StatusOK, `[data-tool=demo][data-healthy=true]:contains("scripted")`, `[data-skipped]:contains("trailing comma")`,
		`[data-tool=plain][data-healthy=false]:contains("not gated"):contains("not on PATH"):contains("no cost")`)
	s.submit("hello")
	s.claim()
	machine, err := s.store.Machine(t.Context(), store.DefaultMachine)
	s.must(err)
	machine.Publisher = s.runner.ID
	s.must(s.store.PublishMachine(t.Context(), machine))
	s.get("/runners").want(http.StatusOK, `[data-runner-id=runner_1]:contains("1 live turn, cap 50"):contains("plain")`)

	s.post("/schedules", "prompt", "kept", "at", "2001-01-01 09:00").want(http.StatusUnprocessableEntity, cause("past"), `textarea:contains("kept")`)
	s.get("/schedules?new=agent&cron=0+9+*+*+*&zone=UTC").want(http.StatusOK, `#upcoming li:nth-child(3):contains("09:00")`)
	schedule := "/schedules/" + s.post("/schedules", "prompt", "nightly", "every", "6h").want(http.StatusSeeOther).header.Get("Operator-Schedule-Id")
	run := s.post(schedule + "/trigger").want(http.StatusSeeOther).header.Get("Location")
	s.post(schedule+"/trigger").want(http.StatusConflict, cause("still active"))
	s.post(schedule + "/disable").want(http.StatusSeeOther)
	s.get("/schedules").want(http.StatusOK, `[data-enabled=false] a[href="`+run+`"]`, `li:contains("Skipped")`)
	s.get(schedule+"?firings=1").want(http.StatusOK, `li:contains("Skipped")`, `[rel=next][href$="firings=101"]`).lacks(`a[href="` + run + `"]`)
	s.get(schedule).want(http.StatusOK, `.verbatim:contains("nightly")`, `a[href="`+run+`"]`).lacks("[rel=next]")
	s.post(schedule + "/delete").want(http.StatusSeeOther)
	s.get("/schedules").lacks("[data-schedule-id]")
}

func TestRunPageOpensTheBranchOfAWaitingFollowUp(t *testing.T) {
	s := newSite(t, "")
	run := "/runs/" + s.submit("first")
	main := s.claim()
	main.end(store.Completed, "")
	s.post(run+"/turns", "prompt", "another way", "fork", "true").want(http.StatusSeeOther)
	fork := s.claim().turn.BranchID
	s.post(run+"/turns", "prompt", "second", "branch", main.turn.BranchID).want(http.StatusSeeOther)
	s.post(run+"/turns", "prompt", "waits", "branch", fork).want(http.StatusSeeOther)
	s.get(run).want(http.StatusOK, `#p-head a[aria-current]:contains("fork 1")`, `.details-tab a[href*="`+fork+`"]`)
}
