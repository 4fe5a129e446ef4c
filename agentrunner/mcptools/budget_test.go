package mcptools_test

import (
	"fmt"
	"testing"

	"operator/store"
)

func TestATicketCanOnlyTightenItsBudget(t *testing.T) {
	c := newConversation(t)
	project := c.state(call[store.Submission](c, "start_agent", `{"prompt":"first"}`).RunID).Run.ProjectID
	c.ok(c.store.SetDefaults(t.Context(), project, store.Defaults{Terms: store.Terms{Budget: store.Budget{USD: 5}}}))
	wanted := map[string]string{"$2": "$2", "2.50": "$2.50", "$50, 1M tokens": "$5, 1M tokens", "none": "$5", "two weeks": "$5"}
	for typed := range wanted {
		c.write(fmt.Sprintf(".tickets/queue/INV-%x.md", typed), fmt.Sprintf("---\ntitle: %q\nbudget: %s\n---\nLook.\n", typed, typed))
	}
	tickets := call[[]store.Ticket](c, "list_tickets", "{}")
	equal(c, "the tickets", len(tickets), len(wanted))
	for _, ticket := range tickets {
		run := call[store.Submission](c, "launch_ticket", `{"ticket":%q}`, ticket.ID).RunID
		equal(c, "the budget with "+ticket.Title, c.state(run).Budgets[0].Budget().String(), wanted[ticket.Title])
	}
}

func TestNoToolLeadsAroundABudget(t *testing.T) {
	c := newConversation(t)
	other := call[store.Submission](c, "start_agent", `{"prompt":"unlimited"}`).RunID
	c.runID = call[store.Submission](c, "start_agent", `{"prompt":"the caller"}`).RunID
	call[store.Schedule](c, "create_schedule", `{"name":"tidy","every":"6h","prompt":"history"}`)
	ticket := call[store.Ticket](c, "create_ticket", `{"type":"INV","title":"Wanted"}`)
	limit := store.BudgetChange{Budget: store.Budget{Tokens: 100}}
	_, err := c.store.SetRunBudget(t.Context(), c.runID, limit)
	c.ok(err)
	_, err = c.store.SetDailyBudget(t.Context(), c.state(c.runID).Run.ProjectID, limit)
	c.ok(err)
	c.admit()

	for tool, input := range map[string]string{"start_agent": `{"prompt":"a"}`, "start_flow": `{"prompt":"b"}`, "launch_ticket": `{"ticket":"` + ticket.ID + `"}`} {
		equal(c, "the budget of "+tool, c.state(call[store.Submission](c, tool, "%s", input).RunID).Budgets[0].RunID, c.runID)
	}
	call[store.Submission](c, "follow_up", `{"run":%q,"prompt":"more"}`, call[store.Submission](c, "start_agent", `{"prompt":"c"}`).RunID)
	for tool, input := range map[string]string{
		"start_agent":      fmt.Sprintf(`{"prompt":"elsewhere","cwd":%q}`, t.TempDir()),
		"follow_up":        `{"run":"` + other + `","prompt":"more"}`,
		"create_schedule":  `{"every":"6h","prompt":"history"}`,
		"trigger_schedule": `{"schedule":"tidy"}`,
	} {
		_, err := c.try(tool, "%s", input)
		c.contains(fmt.Sprint(tool, err), "would not count towards it")
	}
}
