package command

import (
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"testing"

	"operator/e2e/rig"
	"operator/store"
)

// server answers each request with its port.
const server = `use IO::Socket::INET; $| = 1; print "listening\n";
my $s = IO::Socket::INET->new(LocalAddr => "127.0.0.1:$ENV{PORT}", Listen => 5) or die $!; $SIG{PIPE} = 'IGNORE';
while (my $c = $s->accept) { while (<$c>) { last if /^\r?$/ } print $c "HTTP/1.0 200 OK\r\n\r\n$ENV{PORT}" }`

// projectWith commits a project file whose set-up, check and service each run probe first.
func projectWith(w *rig.World, probe string) {
	w.Write(".gitignore", "deps/\n.env\n")
	w.Write(".worktreeinclude", ".env\n")
	w.Write(".env", "KEY=1\n")
	w.Write("server.pl", server)
	w.Write(".operator/project.toml", "\ufeff"+strings.ReplaceAll(`setup = "PROBE; mkdir deps && cp .env deps/lib && echo installed"`+"\r\n"+
		`check = "PROBE; cat deps/lib; grep good work"`+"\r\n[services.web]\r\n"+`run = "PROBE; exec perl server.pl"`+"\r\n", "PROBE", probe))
	w.Commit()
}

// serving starts a run's service, and returns it once its link answers with its port.
func serving(t *testing.T, w *rig.World, studio *rig.Studio, id string) store.Service {
	t.Helper()
	studio.Act("/runs/" + id + "/services/web/start")
	studio.Act("/runs/" + id + "/services/web/start")
	s := w.WaitRun(id, "a link", func(s store.RunState) bool { return s.Services[0].URL != "" && s.Services[0].Log != "" }).Services[0]
	href, _ := studio.Get("/runs/" + id).Find("[data-service=web][data-service-status=running] a").Attr("href")
	link, _ := url.Parse(href)
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://127.0.0.1:"+link.Port(), nil)
	req.Host, req.Close = link.Host, true
	resp, err := http.DefaultClient.Do(req)
	if err != nil || !strings.HasSuffix(link.Hostname(), ".localhost") {
		t.Fatal(href, err)
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	equal(t, "the service's answer", string(body), strconv.Itoa(s.Port))
	return s
}

func checkOnPage(studio *rig.Studio, id string) (result, text string) {
	found := studio.Get("/runs/" + id + "?view=changes").Find("#p-review #p-check")
	return found.AttrOr("data-check", ""), found.Text()
}

func TestSetupCheckAndServicesOfAWorktree(t *testing.T) {
	w := world(t)
	projectWith(w, ":")
	w.Git("branch", "operator")
	studio := w.Studio()
	stopped := func(id, why string) {
		t.Helper()
		w.WaitRun(id, why, func(s store.RunState) bool { return strings.Contains(s.Services[0].Reason, why) })
	}

	// Untrusted, none of the three runs.
	early := studio.Submit("write: work good", "worktree", "true", "permissions", "all")
	state := w.WaitStatus(early, store.Completed)
	wantText(t, "the transcript", w.Transcript(early), "was not set up", "Not checked. The project is not trusted")
	equal(t, "the result", state.Check.Result, store.NotChecked)
	equal(t, "an untrusted service", studio.Post("/runs/"+early+"/services/web/start").Status, http.StatusConflict)
	equal(t, "a base with no worktree", studio.Post("/runs", "prompt", "x", "base", "operator").Status, http.StatusUnprocessableEntity)
	w.Run("project", "trust", "--yes").Want(0)

	// A set-up that would call an agent's code is a request, as the automatic check always is.
	studio.Act("/runs/"+early+"/turns", "prompt", "Reply with exactly: ok")
	late := w.WaitRequest(early)
	equal(t, "the late request", late.Ask.Call.Name, "Set up")
	studio.Act("/requests/" + late.ID + "/deny")
	id := studio.Submit("write: work bad", "worktree", "true", "permissions", "edits", "base", "operator", "title", "Mend the login")
	card := w.WaitRequest(id)
	equal(t, "the request", card.Ask.Call.Name, "Check")
	equal(t, "a merge before the check is over", studio.Post("/runs/"+id+"/merge").Status, http.StatusConflict)
	studio.Act("/requests/" + card.ID + "/allow")
	state = w.WaitStatus(id, store.Completed)
	wantText(t, "the git branch", state.Worktree.GitBranch, "operator-mend-the-login-")
	wantText(t, "the transcript", w.Transcript(id), "**Set up**", "installed")
	result, text := checkOnPage(studio, id)
	equal(t, "data-check", result, "failed")
	wantText(t, "the check", text, "KEY=1", "exit status 1")
	w.Run("wait", id).Want(1, "Check failed")

	// A turn that changes nothing is not checked again. One that is asked for needs no card, and sees a person's edit.
	w.Run("agent", "-r", id, "Reply with exactly: ok").Want(1)
	equal(t, "the check after an idle turn", w.RunState(id).Check.TurnID, state.Check.TurnID)
	w.Write(state.Worktree.Path+"/work", "good\n")
	w.Run("ctl", "check", id).Want(0, "Check passed")
	studio.Act("/runs/"+id+"/check", "check", "exit 3")
	state = w.WaitStatus(id, store.Completed)
	equal(t, "the given check", state.Check.Reason, "exit status 3")
	studio.Act("/runs/"+id+"/check", "check", "sleep 600")
	rig.Eventually(t, "the check's process", func() bool { return w.Running("sleep 600") })
	studio.Act("/runs/" + id + "/stop")
	equal(t, "a stopped check", w.WaitStatus(id, store.Completed).Check.Result, store.NotChecked)

	if serving(t, w, studio, id).Port == serving(t, w, studio, early).Port {
		t.Error("two services have one port")
	}
	w.Run("ctl", "services", id, "--log", "web").Want(0, "listening")
	w.Run("ctl", "services", early, "--stop", "web").Want(0, "it was stopped")
	studio.Kill()
	w.WaitNoProcess()
	studio = studio.Restart()
	stopped(id, "its runner is gone")
	serving(t, w, studio, id)
	studio.Act("/runs/" + id + "/merge")
	equal(t, "a service after Merge", w.Running("perl server.pl") || w.Running("sleep 600"), false)
	equal(t, "keeping what the set-up made", strings.Contains(w.Transcript(id), "are kept in"), false)

	// An agent's change to a script that the file names lapses the trust.
	w.Run("agent", "-r", early, "write: server.pl exit", "--permissions", "all").Want(0, "Not checked", "server.pl")
	equal(t, "a lapsed service", studio.Post("/runs/"+early+"/services/web/start").Status, http.StatusConflict)
}

func TestAGivenCheckAFailedSetupAndAnIdleSchedule(t *testing.T) {
	w := world(t)
	w.Run("agent", "Reply with exactly: ok", "--check", "echo no good; false").Want(1, "no good", "Check failed")
	w.Write(".gitignore", "*.log\n")
	w.Commit()
	flow := reported(w, 0, "flow", planned(op("a", "write: a 1"), op("b", "write: b 2")), "--worktree", "--permissions", "edits", "--check", "cat a b && echo ran >>check.log")
	w.Run("ctl", "check", flow.ID).Want(0, "Check passed")
	state := w.WaitStatus(flow.ID, store.Completed)
	equal(t, "the flow's checks", w.Read(state.Worktree.Path+"/check.log"), "ran\nran\n")

	studio := w.Studio()
	w.Run("schedule", "create", "--name", "report", "--every", "24h", "--worktree", "--permissions", "all", "write: report.log all well").Want(0)
	id := w.Run("schedule", "trigger", "report").Want(0).ID("run")
	state = w.WaitRun(id, "its worktree's removal", func(s store.RunState) bool { return s.Worktree.Empty && !s.Worktree.Leaving })
	equal(t, "an unchanged worktree", w.Exists(state.Worktree.Path), false)
	wantText(t, "the transcript", w.Transcript(id), "are kept in", "report.log")

	w.Write(".operator/project.toml", `setup = "echo locked >>.gitignore"`)
	w.Commit()
	w.Run("project", "trust", "--yes").Want(0)
	id = w.Run("schedule", "trigger", "report").Want(0).ID("run")
	w.WaitRun(id, "the removal of a worktree that only its set-up changed", func(s store.RunState) bool { return s.Worktree.Empty && !s.Worktree.Leaving })
	wantText(t, "the transcript", w.Transcript(id), "are kept in", ".gitignore")

	w.Run("schedule", "edit", "report", "run: echo kept >forced.log; git add -f forced.log; git commit -qm forced").Want(0)
	state = w.WaitStatus(w.Run("schedule", "trigger", "report").Want(0).ID("run"), store.Completed)
	equal(t, "a worktree with a commit", state.Worktree.State, store.TreeOpen)

	w.Write(".operator/project.toml", `setup = "echo no compiler; exit 4"`)
	w.Commit()
	w.Run("project", "trust", "--yes").Want(0)
	id = studio.Submit("Reply with exactly: heron", "worktree", "true")
	wantText(t, "the reason", w.WaitStatus(id, store.Failed).Run.Reason, "set-up failed: exit status 4")
	w.Run("agent", "-r", id, "Reply with exactly: egret").Want(0, "goes on without", "egret")

	w.Setenv("OPERATOR_AGENT", "1")
	w.Run("agent", "x", "--check", "true").Want(2, "Only a person")
	w.Run("ctl", "check", id).Want(1, "Only a person")
}

func TestASandboxedRunsSetupCheckAndServicesAreConfined(t *testing.T) {
	w := world(t)
	outside := t.TempDir()
	w.Write(outside+"/secret", "SECRET")
	projectWith(w, "cat "+outside+"/secret || echo confined; touch "+outside+"/escaped")
	w.Run("project", "trust", "--yes").Want(0)
	studio := w.Studio()
	id := studio.Submit("write: work good", "worktree", "true", "permissions", "sandbox")
	state := w.WaitStatus(id, store.Completed)
	wantText(t, "the set-up", w.Transcript(id), "confined\n", "installed")
	equal(t, "the result", state.Check.Result, store.CheckPassed)
	wantText(t, "the check", state.Check.Output, "confined")
	studio.Act("/runs/" + id + "/check")
	wantText(t, "the check on request", w.WaitStatus(id, store.Completed).Check.Output, "confined")
	wantText(t, "the service", serving(t, w, studio, id).Log, "confined")
	lapsed := studio.Submit("write: work good\nwrite: server.pl exit", "worktree", "true", "permissions", "sandbox")
	equal(t, "a check that names no changed script", w.WaitStatus(lapsed, store.Completed).Check.Result, store.CheckPassed)
	if entries, _ := os.ReadDir(outside); len(entries) != 1 || strings.Contains(w.Transcript(id), "SECRET") {
		t.Fatal("a command got out:", entries, w.Transcript(id))
	}

	// One that runs outside ends before the run is in the sandbox again.
	studio.Act("/runs/" + id + "/services/web/stop")
	w.WaitRun(id, "the service's end", func(s store.RunState) bool { return s.Services[0].Status == store.Cancelled })
	studio.Act("/runs/"+id+"/permissions", "permissions", "ask")
	wantText(t, "the service outside", serving(t, w, studio, id).Log, "SECRET")
	studio.Act("/runs/"+id+"/turns", "prompt", "Reply with exactly: ok", "permissions", "sandbox")
	wantText(t, "its end", w.WaitStatus(id, store.Completed).Services[0].Reason, "entered the sandbox")
}
