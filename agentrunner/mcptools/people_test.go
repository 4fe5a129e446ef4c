package mcptools_test

import (
	"testing"

	"operator/store"
)

func TestTheTrailNamesTheAgent(t *testing.T) {
	c := newConversation(t)
	c.runID = call[store.Submission](c, "start_agent", `{"prompt":"the caller"}`).RunID
	c.admit()
	call[store.Submission](c, "start_agent", `{"prompt":"a helper"}`)
	call[store.Ticket](c, "create_ticket", `{"type":"INV","title":"Wanted"}`)
	page, err := c.store.WholeTrail(t.Context(), store.TrailFilter{Kind: store.TrailChanges, Limit: 3})
	c.ok(err)
	for i, action := range []string{"put a project on the board", "wrote a ticket", "started"} {
		e := page.Entries[i]
		equal(c, "the entry", e.Who()+" "+e.Action+" "+e.ViaID, "an agent, for owner "+action+" "+c.runID)
	}
}
