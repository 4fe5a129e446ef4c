package command

import (
	"testing"

	"operator/store"
)

func TestAQueueOutlivesACrash(t *testing.T) {
	w := world(t)
	w.Write("notes.txt", "attached")
	w.Run("agent", "--attachment", "missing", "x").Want(2, "missing")
	w.Run("agent", "--delivery", "now", "x").Want(2, "needs -r")
	studio := w.Studio()
	run := studio.Submit(gated("a"), "permissions", "all")
	waitForFile(t, w, "log", "a")
	studio.Act("/runs/"+run+"/turns", "prompt", "Reply with exactly: never", "delivery", "queue")
	waiting := w.Start("agent", "-r", run, "--delivery", "queue", "--attachment", "notes.txt", "history")
	waiting.Expect("Follow-up accepted")
	studio.Kill()
	waiting.Wait().Want(130, "is held")
	w.Run("wait", run).Want(1, "interrupted")

	var queued []store.Turn
	if w.Run("ctl", "queue", run, "--json").Want(0).Decode(&queued); len(queued) != 2 {
		t.Fatalf("the queue is %+v", queued)
	}
	w.Run("ctl", "queue", run, "--withdraw").Want(2, "turn's id")
	w.Run("ctl", "queue", queued[0].ID, "--withdraw").Want(0, "1 ", "held", "history")
	w.Run("ctl", "queue", queued[1].ID, "--prompt", "run: cat $TMPDIR/operator-*/given/*-notes.txt > seen", "--send").Want(0)
	w.Studio()
	w.Run("ctl", "allow", w.WaitRequest(run).ID).Want(0)
	w.WaitStatus(run, store.Completed)
	equal(t, "what the agent read", w.Read("seen"), "attached")
}
