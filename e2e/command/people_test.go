package command

import (
	"net/http"
	"path"
	"strings"
	"testing"

	"operator/e2e/rig"
	"operator/store"
)

func TestTokensAndTheTrail(t *testing.T) {
	w := world(t)
	token := strings.TrimSuffix(w.Run("token", "create", "ci", "--role", "member", "--expires", "30d").Want(0).Stdout, "\n")
	w.Run("token", "create", "ci").Want(1, "already")
	w.Run("token", "create", "other", "--role", "admin").Want(2, "viewer, member or owner")
	if listed := w.Run("token", "list", "--json").Want(0, `"ci"`, `"owner"`).Stdout; strings.Contains(listed, token) {
		t.Error("the list shows the token")
	}
	s := w.Studio()
	post := func(status int, path string, fields ...string) rig.Response {
		t.Helper()
		req := s.Request(http.MethodPost, path, fields...)
		req.Header.Set("Authorization", "Bearer "+token)
		answer := s.Do(req)
		equal(t, "the status of "+path, answer.Status, status)
		return answer
	}

	// With a ticket in it, the studio would put its folder on the board by itself.
	post(http.StatusSeeOther, "/tickets/open", "project", w.Project)
	w.Write(".tickets/queue/FIX-a.md", "# Add a file\n\nwrite: a.txt one\n")
	w.Commit()

	// A runner launches the ticket and merges it, for whoever asked.
	post(http.StatusSeeOther, "/tickets/open", "project", w.Project)
	ticket := s.Get("/tickets").Find("[data-ticket-id]").AttrOr("data-ticket-id", "")
	w.Run("token", "sandbox", "on").Want(0, "kept inside")
	post(http.StatusForbidden, "/tickets/"+ticket+"/launch")
	w.Run("token", "sandbox", "off").Want(0, "whole authority")
	run := path.Base(post(http.StatusSeeOther, "/tickets/"+ticket+"/launch").Header.Get("Location"))
	equal(t, "whose run it is", w.WaitStatus(run, store.Completed).Run.Person, "ci")
	post(http.StatusSeeOther, "/runs/"+run+"/merge")
	w.Run("agent", "--permissions", "all", "--worktree", "Reply with exactly: hello").Want(0)
	w.Run("alert", "list").Want(0) // which changes nothing of a person's
	w.Run("token", "revoke", "ci").Want(0)
	post(http.StatusUnauthorized, "/runs/"+run+"/delete")
	s.Act("/runs/" + run + "/delete")

	var page store.TrailPage
	w.Run("trail", "--kind", "changes", "--json").Want(0).Decode(&page)
	var lines []string
	for _, e := range page.Entries {
		lines = append([]string{e.Who() + " " + e.Action}, lines...)
	}
	equal(t, "the trail", strings.Join(lines, "\n"), `owner (terminal) made a token
ci (script) put a project on the board
owner (terminal) set members' sandbox
owner (terminal) set members' sandbox
ci (script) launched a ticket
ci (script) asked to merge
ci (script) merged
owner (terminal) started
owner (terminal) revoked a token
owner (script) deleted`)
	w.Run("trail", run, "--limit", "1").Want(0, "deleted", "--before")
	w.Run("trail", "run_none").Want(2)
}
