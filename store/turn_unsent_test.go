package store

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"operator/store/transcript"
)

func TestAFollowUpThatWasStoredAsStoppedReadsAsWithdrawn(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	live := f.start("one")
	sub, err := f.AddTurn(ctx, NewTurn{RunID: live.RunID, Prompt: "two"})
	f.ok(err)
	f.ok(f.StopRun(ctx, live.RunID, sub.TurnID))
	f.sql(`UPDATE turns SET cause = 'stopped', reason = 'Turn stopped' WHERE id = $1`, sub.TurnID)
	f.sql(`UPDATE events SET body = CASE type WHEN 'prompt' THEN '{"text":"two\u0000","status":"cancelled","role":"prompt"}'
		ELSE '{"cause":"stopped","status":"cancelled","reason":"Turn stopped","role":"prompt"}' END WHERE turn_id = $1`, sub.TurnID)

	migration, err := os.ReadFile("../migrations/00006_unsent.sql")
	f.ok(err)
	f.sql(string(migration))
	page, err := f.Transcript(ctx, live.RunID, Page{})
	f.ok(err)
	prompt, end := page.Items[1], page.Items[2]
	want(t, "its prompt", fmt.Sprintln(prompt.Text, prompt.Cause, prompt.Unsent), "two\x00 withdrawn true\n")
	want(t, "its end", fmt.Sprintln(end.Status, end.Cause, end.Unsent), "cancelled withdrawn true\n")
	want(t, "what an agent is retold", strings.Join(strings.Fields(transcript.Markdown(page.Items)), " "), "## User one ## Agent")
}
