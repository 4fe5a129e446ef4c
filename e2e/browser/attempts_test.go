package browser

import "testing"

func TestAttemptsAreFollowedAndPickedInPlace(t *testing.T) {
	w, b := start(t)
	w.Commit()
	b.resize(1440, 860)
	b.visit("/fleet?new=agent&attempts=demo,demo&check=true")
	b.fill("#new-prompt", "write: work done")
	b.click("#new-run button.solid", "Start agent")
	b.seeCount("#attempts [data-status=awaiting_input]", "Answer", 2)

	first, second := b.attribute(`[data-attempt="1"]`, "data-run-id"), b.attribute(`[data-attempt="2"]`, "data-run-id")
	b.studio.Act("/requests/" + w.WaitRequest(second).ID + "/allow")
	b.see(`#attempts article:first-child[data-attempt="2"][data-check=passed][data-status=completed]`, "")
	b.see(`[data-path=work]`, "changed by 1 of 2")
	b.click(`[data-attempt="2"] button`, "Discard the others")
	b.click(".dialog:popover-open .danger", "")
	b.see(".dialog:popover-open .problem", "still active")
	b.screenshot("attempts-pick")
	b.studio.Act("/runs/" + first + "/stop")
	b.see(`[data-attempt="1"][data-status=cancelled]`, "")
	b.click(".dialog:popover-open .danger", "")
	b.see(`[data-attempt="1"][data-worktree=discarded]`, "")

	b.click(`[data-attempt="2"] a`, "Review")
	b.click("#p-scope button", "Agent review")
	b.choose("#p-ask-review select", "demo")
	b.click("#p-ask-review .solid", "")
	b.click(".comment summary", "Edit")
	b.fill(".comment textarea", "In my words.")
	b.screenshot("finding-edit")
	b.click(".comment button", "Save")
	b.see(".comment p", "In my words.")
	b.seeNo(".comment details[open]")
}
