package mcptools_test

import (
	"context"
	"testing"

	"operator/agentrunner/driver"
	"operator/store"
)

func TestOnlyAnAllowedLaunchMakesAProjectOfAListedFolder(t *testing.T) {
	c := newConversation(t)
	projects := func() int {
		projects, err := c.store.Boards(t.Context())
		c.ok(err)
		return len(projects)
	}
	c.write(".tickets/queue/INV-1-slow.md", "# Why is it slow?")
	equal(c, "the tickets elsewhere", len(call[[]store.Ticket](c, "list_tickets", `{"cwd":%q}`, t.TempDir())), 0)
	listed := call[[]store.Ticket](c, "list_tickets", "{}")[0]
	equal(c, "the stage", listed.Stage, store.StageQueue)

	c.decide = func(context.Context) (driver.Decision, error) { return driver.Decision{}, nil }
	_, err := c.try("launch_ticket", `{"ticket":%q}`, listed.ID)
	c.asked(store.ModeAsk, "Why is it slow?", c.dir)
	c.contains(err.Error(), "not allowed")
	equal(c, "the projects", projects(), 0)

	c.decide = allow
	run := call[store.Submission](c, "launch_ticket", `{"ticket":%q}`, listed.ID).RunID
	equal(c, "the ticket's run", call[[]store.Ticket](c, "list_tickets", "{}")[0].RunID, run)
	equal(c, "the projects", projects(), 1)
}
