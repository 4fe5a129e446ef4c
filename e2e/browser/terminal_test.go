package browser

import (
	"testing"

	"operator/store"
	"operator/store/transcript"
)

func TestAPromptMovesBelowTheTerminalsTurns(t *testing.T) {
	w, b := start(t)
	id := b.studio.Submit("run: touch ours")
	w.WaitRequest(id)
	b.visit("/runs/" + id)
	state := w.WaitStatus(id, store.AwaitingInput)
	growth := store.Growth{Data: []byte("\n"), Turns: []store.TerminalTurn{{Prompt: "theirs", Outcome: store.Outcome{Status: store.Completed},
		Items: []store.TerminalItem{{Type: transcript.EventMessage, Body: transcript.Body{Text: "Done there."}}}}}}
	for range 2 { // as after a commit that was never confirmed
		if err := w.Store().Grow(t.Context(), state.Branches[0], state.InFlight[0].Hold(), growth); err != nil {
			t.Fatal(err)
		}
	}
	const inOrder = `/^In a terminal\s*theirs\|run: touch ours$/.test([...document.querySelectorAll('#main .prompt')].map(p => p.textContent.trim()).join('|'))`
	b.until(inOrder)
	b.reload()
	b.until(inOrder)
}
