package store

import (
	"context"
	"fmt"
	"strings"
)

// Revision counts the changes to a run's state.
type Revision struct {
	RunID string `db:"id"`
	N     int64  `db:"revision"`
}

// StaleExports returns some of the runs that a runner serves whose directories are out of date.
func (s *Store) StaleExports(ctx context.Context, runnerID string) ([]Revision, error) {
	return list[Revision](ctx, s, `SELECT r.id, revision FROM runs r JOIN runners n USING (machine)
		WHERE n.id = $1 AND exported < revision AND (NOT pinned OR r.id = ANY(pinned_runs))
		ORDER BY updated_at DESC LIMIT 100`, runnerID)
}

// MarkExported records that a run's directory is up to date with a revision.
func (s *Store) MarkExported(ctx context.Context, r Revision) error {
	_, err := s.db.ExecContext(ctx, `UPDATE runs SET exported = $2 WHERE id = $1 AND exported < $2`, r.RunID, r.N)
	return err
}

// TurnEvents calls visit with each event of an ended turn, holding only a batch of them at a time.
func (s *Store) TurnEvents(ctx context.Context, turn Turn, visit func(Event) error) error {
	starts, err := list[int64](ctx, s, `SELECT seq - 1 FROM events WHERE item = $1 AND opens`, turn.ID)
	if len(starts) == 0 {
		return err
	}
	for after := starts[0]; ; {
		events, _, err := s.EventsAfter(ctx, turn.RunID, after)
		if len(events) == 0 {
			return err
		}
		for _, e := range events {
			if after = e.Seq; e.TurnID != turn.ID {
				continue
			}
			if err := visit(e); err != nil || e.Type == EventEnd {
				return err
			}
		}
	}
}

// Markdown writes items as a document, for people and for agents that take over a conversation.
func Markdown(items []Item) string {
	var doc strings.Builder
	for _, item := range items {
		switch item.Type {
		case EventPrompt:
			fmt.Fprintf(&doc, "## User\n\n%s\n\n## Agent\n\n", item.Text)
		case EventMessage, EventOpening:
			if !item.Thinking {
				fmt.Fprintf(&doc, "%s%s%s\n\n", item.Text, strings.Join(item.Blocks, ""), item.Tail)
			}
		case EventCall, EventResult:
			fmt.Fprintf(&doc, "**%s**\n\n", item.Call.Verb())
			for _, part := range [][2]string{{"", item.Call.Target}, {"diff", item.Call.Diff}, {"", item.Call.Input}, {"text", item.Text}} {
				if part[1] != "" {
					fence := "```"
					for strings.Contains(part[1], fence) {
						fence += fence
					}
					fmt.Fprintf(&doc, "%s%s\n%s\n%[1]s\n\n", fence, part[0], strings.TrimRight(part[1], "\n"))
				}
			}
		case EventRequest:
			r := item.Request
			fmt.Fprintf(&doc, "> Request %s: %s\n\n", r.State, strings.TrimSpace(r.Summary+" "+Headline(r.Reason+strings.Join(r.Answers, "; "), 2000)))
		case EventNotice:
			fmt.Fprintf(&doc, "> %s\n\n", Headline(item.Text, 2000))
		case EventEnd:
			fmt.Fprintf(&doc, "> %s\n\n", strings.TrimSpace(item.Status.Label()+". "+Headline(item.Reason, 2000)))
		}
	}
	return doc.String()
}
