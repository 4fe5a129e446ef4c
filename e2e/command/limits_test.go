package command

import (
	"testing"

	"operator/e2e/rig"
	"operator/store"
	"operator/store/transcript"
)

func TestLimitIsWaitedOutOnlyWhenAsked(t *testing.T) {
	w := world(t)
	failed := reported(w, 1, "agent", "limit: 7200\nReply with exactly: the rest")
	equal(t, "the cause", w.RunState(failed.ID).Run.Cause, transcript.CauseLimit)
	w.Run("limits").Want(0, "demo", "to reset, until")

	p := w.Start("ctl", "continue", failed.ID)
	p.Expect("Waiting for the usage limit of demo")
	w.Run("limits", "try", "demo").Want(0, "goes ahead")
	p.Wait().Want(0, "the rest")
	w.Run("limits").Want(0, "No tool is waiting")

	w.Run("agent", "--wait-for-limits", "limit: 1\nReply with exactly: afterwards").Want(0, "afterwards", "usage limit")

	w.Write(".gitignore", "")
	w.Commit()
	w.Run("ticket", "new", "Long job", "--body", "limit: 7200").Want(0)
	run := reported(w, 1, "ticket", "work")
	equal(t, "the ticket's run", run.Status, store.Queued)
	w.Run("ticket", "list").Want(0, "to reset, until")
	w.Run("morning").Want(0, "Try now: operator limits try")
	w.Run("agent", "hello", "--fallback", "codx").Want(2, `no tool "codx"`)
	studio := w.Studio()
	w.Run("project", "set", "--fallback", "codx/large").Want(2, `no tool "codx"`)
	wantText(t, "the board", studio.Get("/tickets").Text(), "to reset, until")
	wantText(t, "a follow-up with a budget", studio.Post("/runs/"+failed.ID+"/turns", "prompt", "more", "budget", "1k").Text(), "leave out budget")
	wantText(t, "its page", studio.Get("/runs/"+run.ID).Body, "Try now")
	studio.Act("/limits/try", "run", run.ID)
	w.WaitStatus(run.ID, store.Completed)
}

func TestQuestionOutlastsTimeoutsWithoutHoldingASlot(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Speed(10), rig.Config("request_timeout = '1s'\n[llm]\nmax_concurrent = 1"))
	studio := w.Studio()
	asks := studio.Submit("write: a.txt hello", "request_timeout", "never")
	req := w.WaitRequest(asks)
	wantText(t, "the card", studio.Get("/runs/"+asks).Body, "Waits for you")
	busy := studio.Submit("slow: 600")
	w.WaitStatus(busy, store.Running)

	studio.Act("/requests/" + req.ID + "/allow")
	wantText(t, "the reason", w.WaitStatus(asks, store.Queued).Run.Reason, "Answered")
	equal(t, "it has written without a slot", w.Exists("a.txt"), false)
	studio.Act("/runs/" + busy + "/stop")
	w.WaitStatus(asks, store.Completed)
	equal(t, "the file", w.Read("a.txt"), "hello\n")
}
