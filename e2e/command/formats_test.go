package command

import (
	"path/filepath"
	"testing"

	"operator/e2e/rig"
	"operator/store"
)

func TestFilesWrittenForOtherPrograms(t *testing.T) {
	w := world(t, rig.Tools("claude"))
	w.Write(".operator/playbooks/broken.playbook.yaml", "prompt: x\nmax-ops: many")
	w.Run("play", "broken", "--help").Want(2, "broken.playbook.yaml: line 2")
	w.Write(".operator/playbooks/tabs.playbook.yaml", `argument-hint: "[--tabs N] [--poll] [--max-wait TIME]"
model: claude-code/sonnet-4-6
steps: [{id: open, task: "Reply with exactly: opened {tabs} {poll} {max_wait}"}]`)
	w.Run("play", "tabs", "--help").Want(0, "--tabs", "--poll")
	w.Run("play", "tabs", "--tabs", "5", "--poll", "--max_wait=1m").Want(0, "opened 5 true 1m")
	equal(t, "whether the model was asked for by its full name", w.Mock.Saw(`"model":"claude-sonnet-4-6"`), true)

	w.Write(filepath.Join(w.ConfigDir, "tools", "plain.json"), `{"tool_name": "plain", "detection": {"program": "claude"}, "prompt_via": "stdin",
		"command_template": "claude -p --session-id {{session_id}}", "resume_template": "claude -p --resume {{session_id}}"}`)
	first := reported(w, 0, "agent", "plain", "Reply with exactly: one", "--permissions", "all")
	w.Run("agent", "-r", first.ID, "history", "--permissions", "all").Want(0, "1. Reply with exactly: one")
	equal(t, "whether the conversation had to be retold", w.Mock.Saw("taking over this conversation"), false)

	for _, title := range []string{"Zebra", "Mouse", "Apple"} {
		w.Run("ticket", "new", title).Want(0)
	}
	w.Write(".tickets/queue/INV-001-api-slow-login.md", "# Slow")
	var list []store.Ticket
	w.Run("ticket", "list", "--json").Want(0).Decode(&list)
	got := ""
	for _, ticket := range list {
		got += ticket.Title + " " + string(ticket.Permissions()) + ", "
	}
	equal(t, "the queue", got, "Zebra edits, Mouse edits, Apple edits, Slow ask, ")
}
