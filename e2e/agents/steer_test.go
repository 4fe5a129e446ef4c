package agents

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"path/filepath"
	"testing"

	"operator/e2e/rig"
	"operator/store"
	"operator/store/transcript"
)

func TestSteeringWithAttachments(t *testing.T) {
	t.Parallel()
	var picture bytes.Buffer
	if err := png.Encode(&picture, image.NewGray(image.Rect(0, 0, 8, 8))); err != nil {
		t.Fatal(err)
	}
	tools := withGemini("codex", "claude")
	w := newWorld(t, "[llm]\nmax_concurrent = 32", tools...)
	studio := w.Studio()
	for _, tool := range tools {
		scenario(t, w, studio, tool, "open session", func(u *user) { isSteered(u, picture.Bytes()) })
	}
	scenario(t, w, studio, "demo", "command line", func(u *user) {
		r := u.start(lines("run: touch first", "run: touch second"))
		first := r.card("touch first")
		command := w.Start("agent", "-r", r.id, "--delivery", "now", "Reply with exactly: steered")
		r.waitUnderway()
		first.allow()
		contains(u, command.Wait().Want(0, "has reached the agent").Stdout, "steered")
		u.wantNoFile("second")
	})
}

// waitUnderway waits until the agent has been handed a message for its live turn.
func (r run) waitUnderway() {
	r.Helper()
	rig.Eventually(r, "the message to be taken", func() bool {
		turns := r.state().InFlight
		return len(turns) == 2 && turns[1].Delivery == store.DeliverUnderway
	})
}

// attach sends a message with one file.
func (r run) attach(prompt string, file store.Upload) {
	r.Helper()
	_, err := r.world.Store().AddTurn(r.Context(), store.NewTurn{RunID: r.id, Prompt: prompt, Delivery: store.DeliverNow, Attachments: []store.Upload{file}})
	r.check(err)
}

// copyOf returns the path of an attachment where the agent runs.
func (r run) copyOf(name string) string {
	r.Helper()
	copies, _ := filepath.Glob(r.world.Getenv("TMPDIR") + "/operator-*/given/*-" + name)
	equal(r, "the copies of "+name, len(copies), 1)
	return copies[0]
}

func isSteered(u *user, picture []byte) {
	shot, notes := u.tool+".png", u.tool+".txt"
	r := u.start("run: touch first", "kind", "operator")
	first := r.card("touch first")
	r.attach("Reply with exactly: seen", store.Upload{Name: shot, Data: picture})
	r.waitUnderway()
	first.allow()
	r.ends(store.Completed)
	equal(u, "the turns that ran", len(r.items(transcript.EventEnd)), 1)
	equal(u, "the arrivals", r.page().Find(".prompt [data-arrived]").Length(), 1)
	u.wantSent(r.copyOf(shot), "image/png")

	r.attach("Reply with exactly: noted", store.Upload{Name: notes, Data: []byte("the attached words")})
	r.ends(store.Completed)
	read := map[string]string{"claude": `call: Read {"file_path": %q}`, "gemini": `call: read_file {"file_path": %q}`, "codex": "run: cat %q"}[u.tool]
	contains(u, r.send(fmt.Sprintf(read, r.copyOf(notes))).answer(), "the attached words")
	if u.tool == "claude" {
		r.send(fmt.Sprintf(read, r.copyOf(shot))).ends(store.Completed)
		equal(u, "the images in results", r.page().Find(".call img").Length(), 1)
	}
}
