package browser

import (
	"testing"

	"operator/store"
)

func TestAViewerWatchesUntilRevoked(t *testing.T) {
	w, owner := start(t)
	owner.visit("/people")
	owner.fill("#new-token [name=name]", "wall")
	owner.click("#new-token button", "Make the token")
	token := owner.attribute("#token", "data-token")
	owner.screenshot("token")
	owner.click("main a", "Done")
	owner.see("[data-person=wall][data-role=viewer]", "")

	run := owner.studio.Submit("write: a.txt one\nReply with exactly: all written")
	viewer := newProfile(t, owner.studio)
	viewer.open("/runs/" + run)
	viewer.fill("[name=token]", token)
	viewer.click("button", "Sign in")
	viewer.waitLive()
	viewer.see(".card .asked", "a.txt")
	viewer.click("#dock-toggle", "")
	viewer.see("#d-welcome", "As a viewer")
	viewer.screenshot("viewer")
	owner.studio.Act("/requests/" + w.WaitRequest(run).ID + "/allow")
	w.WaitStatus(run, store.Completed)
	viewer.see("#p-head[data-status=completed]", "")
	viewer.see("#p-log", "all written")
	viewer.seeNo("main form, main textarea")

	owner.click("[data-person=wall] > button", "Revoke")
	owner.click("#revoke-wall .danger", "Revoke")
	viewer.see("h1", "Sign in")
	owner.seeNo("[data-person=wall]")
}
