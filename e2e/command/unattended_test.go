package command

import (
	"path/filepath"
	"strings"
	"testing"

	"operator/e2e/rig"
	"operator/store"
)

func tickets(w *rig.World) map[string]store.Ticket {
	var list []store.Ticket
	w.Run("ticket", "list", "--json").Want(0).Decode(&list)
	byTitle := map[string]store.Ticket{}
	for _, t := range list {
		byTitle[t.Title] = t
	}
	return byTitle
}

func TestWorkTheQueueThenReview(t *testing.T) {
	w := world(t)
	w.Commit()
	w.Run("ticket", "new", "Low", "--priority", "low", "--body", "write: shared.txt low").Want(0, ".tickets/queue/")
	w.Run("ticket", "new", "Urgent", "--type", "fix", "--priority", "P0", "--body", "write: shared.txt urgent").Want(0)
	w.Run("ticket", "new", "Ponder", "--type", "spike").Want(0)
	w.Run("ticket", "new", "Odd", "--type", "epic").Want(2)
	w.Write(".tickets/queue/broken.md", "---\npriority: [\n---\n# Broken\n")
	w.Run("ticket", "list").Want(0, "broken.md", "Cannot be launched")

	w.Setenv("OPERATOR_MAX_CONCURRENT", "1")
	if log := w.Run("ticket", "work").Want(0).Stderr; strings.Index(log, "[Urgent] Completed") > strings.Index(log, "[Low] Completed") {
		t.Errorf("the urgent ticket was not first:\n%s", log)
	}
	board := tickets(w)
	equal(t, "the stages", [3]store.Stage{board["Urgent"].Stage, board["Low"].Stage, board["Ponder"].Stage},
		[3]store.Stage{store.StageReview, store.StageReview, store.StageQueue})
	w.Run("ticket", "launch", "urgent").Want(1, "not in the queue")
	w.Run("ticket", "done", "urgent").Want(1, "waits for review")
	w.Run("ticket", "work").Want(0, "no autonomous ticket")

	w.Run("ctl", "merge", board["Urgent"].RunID).Want(0)
	w.Run("ctl", "merge", board["Low"].RunID).Want(1, "shared.txt")
	w.Run("ctl", "changes", board["Low"].RunID).Want(0, "+low")
	w.Run("ctl", "discard", board["Low"].RunID, "--yes").Want(0)
	equal(t, "the merged file", strings.TrimSpace(w.Read("shared.txt")), "urgent")
	equal(t, "whether the files moved", w.Exists(".tickets/completed/"+board["Urgent"].Name) && w.Exists(".tickets/queue/"+board["Low"].Name), true)
}

func TestPairedTicketEndsWhenMarkedDone(t *testing.T) {
	w := world(t)
	const name = "20300101-0900-inv-my-app-café.md"
	w.Write(".tickets/queue/"+name, "\ufeff# Why\r\n\r\nReply with exactly: because\r\n")
	w.Run("ticket", "launch", "nothing-like-it").Want(2, "No ticket")
	equal(t, "the reply", w.Run("ticket", "launch", ".tickets/queue/"+name).Want(0).Stdout, "because\n")
	equal(t, "the stage", tickets(w)["Why"].Stage, store.StageWaiting)
	w.Run("ticket", "done", "café", "--requeue").Want(0, "is in queue")
	w.Run("wait", reported(w, 0, "ticket", "launch", "café", "--background").ID).Want(0)
	w.Run("ticket", "done", "café").Want(0)
	equal(t, "whether the file moved", w.Exists(filepath.Join(".tickets/completed", name)), true)
}

func TestScheduleCommands(t *testing.T) {
	w := world(t)
	w.Run("schedule", "create", "--cron", "61 * * * *", "hi").Want(2, "61")
	w.Run("schedule", "create", "--at", "2001-01-01 00:00", "hi").Want(2, "past")
	w.Run("schedule", "create", "hi").Want(2, "cron")
	w.Run("schedule", "create", "--name", "triage", "--cron", "0 9 * * 1-5", "--zone", "Asia/Tokyo", "demo", "Reply with exactly: triaged").
		Want(0, "every weekday at 09:00", "09:00:00 JST", "no runner is serving local")
	w.Run("schedule", "disable", "triage").Want(0, "disabled")
	w.Run("schedule", "list").Want(0, "triage", "disabled")

	run := w.Run("schedule", "trigger", "triage").Want(0, "stays queued").ID("run")
	w.Run("schedule", "trigger", "triage").Want(1, "still active")
	w.Runner()
	w.Run("wait", run).Want(0)
	w.Run("schedule", "runs", "triage").Want(0, run, "completed", "skipped")
	equal(t, "the warnings", w.Run("schedule", "enable", "triage").Want(0, "JST").Stderr, "")
	w.Run("schedule", "delete", "triage").Want(0)
	w.Run("schedule", "get", "triage").Want(2)
}

func TestThreeProcessesFireAScheduleOnce(t *testing.T) {
	w := world(t)
	w.Run("schedule", "create", "--name", "tick", "--every", "1h", "--permissions", "all", "run: echo fired >> log").Want(0)
	runners := []*rig.Process{w.Runner(), w.Runner(), w.Runner()}
	query(t, w, `UPDATE schedules SET next_at = now() - interval '5 hours 30 minutes'`)
	waitForFile(t, w, "log", "fired")
	w.Run("wait", w.Run("schedule", "runs", "tick").ID("run")).Want(0)
	for _, runner := range runners {
		runner.Stop().Want(0)
	}
	equal(t, "the firings", query(t, w, `SELECT count(*) FROM firings`), "1")
	equal(t, "the log", w.Read("log"), "fired\n")
	equal(t, "whether the next time is ahead", query(t, w, `SELECT next_at > now() FROM schedules`), "true")
}
