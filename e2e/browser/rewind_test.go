package browser

import (
	"testing"

	"operator/store"
)

func TestRewindEditAndUndo(t *testing.T) {
	w, b := start(t)
	w.Write("a", "1\n")
	w.Commit()
	run := b.studio.Submit("write: a 2", "permissions", "all")
	w.WaitStatus(run, store.Completed)
	b.visit("/runs/" + run)

	b.click("#main .turn-actions a", "Edit and resend")
	b.see("[data-path=a][data-action=restore]", "")
	b.fill("#main textarea[name=prompt]", "run: cat a >b")
	b.reload()
	b.seeValue("#main textarea[name=prompt]", "run: cat a >b")
	b.click("#main button", "Edit and resend")
	b.seeCount("#main .turn-end", "Completed", 2)
	b.see("[data-rewound]", "write: a 2")
	contains(t, w.Read("b"), "1")

	b.click("[data-rewind-id] a", "Undo")
	b.click("#main button", "Undo the rewind")
	b.see("[data-rewound]", "run: cat")
	b.seeCount("[data-rewound]", "", 1)
	contains(t, w.Read("a"), "2")

	b.waitLive()
	b.studio.Act("/runs/"+run+"/rewind", "turn", b.attribute("[data-turn-id]", "data-turn-id"), "confirm", "true")
	b.see("[data-rewound]", "write: a 2")
}
