package command

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"operator/e2e/rig"
	"operator/store"
)

func answers(t *testing.T, r rig.Response, status int, text string) {
	t.Helper()
	if r.Status != status || !strings.Contains(r.Find("main").Text(), text) {
		t.Fatalf("got %d, want %d with %q: %s", r.Status, status, text, r.Find("main").Text())
	}
}

func TestTicketsAreReadEditedReopenedAndDeleted(t *testing.T) {
	w := world(t)
	const name = "INV-1-slow.md"
	w.Run("ticket", "list", "--cwd", t.TempDir()).Want(0, "No tickets")
	equal(t, "the boards", query(t, w, `SELECT count(*) FROM boards`), "0")
	w.Write(".tickets/queue/"+name, "# Slow\n\nThe **first** text.\n")
	s := w.Studio()
	page := "/tickets/" + tickets(w)["Slow"].ID
	read := s.Get(page)
	equal(t, "the rendered text", read.Find("#ticket strong").Text(), "first")
	version := read.Find("[name=version]").AttrOr("value", "")

	w.Write(".tickets/queue/"+name, "# Slow\n\nBy hand.\n")
	answers(t, s.Post(page, "text", "# Mine", "version", version), http.StatusConflict, "has changed")
	answers(t, s.Post(page, "text", "---\npriority: soon\n---\n# Mine"), http.StatusUnprocessableEntity, "priority")
	w.Run("ticket", "show", "slow").Want(0, "By hand.")
	s.Act(page, "text", "# Mine\r\n\r\nReply with exactly: ok", "version", version, "overwrite", "true")
	equal(t, "the file", w.Read(".tickets/queue/"+name), "# Mine\n\nReply with exactly: ok\n")
	w.Setenv("EDITOR", "perl -pi -e s/Mine/Ours/")
	w.Run("ticket", "edit", "slow").Want(0)
	equal(t, "the title", s.Get(page).Find("#ticket h2").First().Text(), "Ours")

	w.Run("ticket", "launch", "slow").Want(0)
	answers(t, s.Post(page+"/delete", "confirm", "true"), http.StatusConflict, "waits for you")
	w.Run("ticket", "delete", "slow", "--yes").Want(1, "waits for you")
	s.Act(page + "/done")
	s.Act(s.Get("/tickets").Find(`[data-stage=done] form:contains("Reopen")`).AttrOr("action", ""))
	equal(t, "the stage", tickets(w)["Ours"].Stage, store.StageQueue)

	w.Run("ticket", "forget").Want(1, "A runner was started in")
	answers(t, s.Post(page+"/delete"), http.StatusUnprocessableEntity, "confirm=true")
	w.Run("ticket", "delete", "slow").Want(2, "--yes")
	s.Act(page+"/delete", "confirm", "true")
	equal(t, "whether the file is there", w.Exists(".tickets/queue/"+name), false)
	answers(t, s.Get(page), http.StatusNotFound, "no ticket")
	w.Run("ticket", "forget").Want(0)
	equal(t, "the boards", query(t, w, `SELECT count(*) FROM boards`), "0")
}

func TestListingCreatesNoTables(t *testing.T) {
	w := world(t, rig.EmptyDatabase())
	w.Write(".tickets/queue/a.md", "# Mend the fence\n")
	w.Run("ticket", "list").Want(0, "queue", "Mend the fence")
	w.Run("ticket", "show", "a.md").Want(0, "# Mend the fence")
	w.Run("schedule", "list", "--json").Want(0, "[]")
	w.Run("schedule", "get", "tidy").Want(2, "stored nothing")
	w.Run("machine", "list").Want(0, "No machines")
	w.Run("tools", "--machine", "attic").Want(0, "No runner has served")
	for _, command := range []string{"token list", "token sandbox", "alert list", "alert events", "project budget", "ctl queue x", "ctl budget x", "ctl comments x", "ctl services x"} {
		w.Run(strings.Fields(command)...).Want(2, "stored nothing")
	}
	equal(t, "the tables", query(t, w, `SELECT count(*) FROM pg_tables WHERE schemaname = 'public'`), "0")
}

func TestTwoRunnersMakeOneMachine(t *testing.T) {
	w, elsewhere := world(t), t.TempDir()
	w.Commit()
	s := w.Studio()
	cmd := w.Command("runner")
	cmd.Dir, cmd.Env = elsewhere, append(cmd.Env, "PATH="+elsewhere+":"+w.Getenv("PATH"))
	second := w.StartCommand(cmd)
	second.Expect("Serving the machine")

	// Both runners learn of the tool by one recheck, and only the second has its program.
	if err := os.WriteFile(filepath.Join(elsewhere, "where"), []byte("#!/bin/sh\npwd\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	w.Write(filepath.Join(w.ConfigDir, "tools/where.json"), `{"tool_name": "where", "command_template": "where {{prompt_file}}"}`)
	var tools []store.Tool
	w.Run("tools", "--recheck", "--json").Want(0).Decode(&tools)
	where, _ := store.Machine{Tools: tools}.Tool("where")
	equal(t, "whether the tool is healthy", where.Healthy, true)
	equal(t, "the runners that know it", s.Get("/runners").Find(`[data-runner-id] .tag:contains("where")`).Length(), 2)
	for range 4 {
		run := s.Submit("go", "tool", "where", "permissions", "all", "cwd", ".")
		equal(t, "the folder", w.WaitStatus(run, store.Completed).Run.Dir, w.Project)
	}

	w.Run("schedule", "create", "--name", "tidy", "--every", "1h", "--worktree", "demo", "Tidy.").Want(0)
	w.Run("schedule", "edit", "tidy").Want(2, "what to change")
	var schedule store.Schedule
	w.Run("schedule", "edit", "tidy", "Sweep.", "--worktree=false", "--cron", "0 9 * * *", "--json").Want(0).Decode(&schedule)
	equal(t, "the schedule", [4]string{schedule.Name, schedule.Cron, schedule.Run.Prompt, schedule.Run.Dir}, [4]string{"tidy", "0 9 * * *", "Sweep.", w.Project})
	equal(t, "whether it has a worktree", schedule.Run.Worktree, false)

	s.Stop().Want(0)
	w.Run("machine", "list").Want(0, "served", filepath.Base(elsewhere))
	w.Run("machine", "remove", "local", "--yes").Want(1, "alive")
	second.Kill()
	w.Run("schedule", "list").Want(0, "no runner; due")
	w.Run("machine", "remove", "local").Want(2, "1 schedule is disabled", "--yes")
	w.Run("machine", "remove", "local", "--yes").Want(0, "Removed local")
	w.Run("machine", "list").Want(0, "No machines")
}
