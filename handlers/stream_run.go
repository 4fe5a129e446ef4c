package handlers

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"strings"

	"github.com/a-h/templ"

	"operator/store"
	"operator/store/transcript"
	"operator/views"
)

// script is a run's stream as scripts read it: one message for each event.
type script struct {
	*Server
	runID string
	until string
	// run is the state read before the latest events, and cards are the requests shown so far.
	run   store.Run
	cards map[string]bool
	// statusSent is true once the run's last status has gone out.
	statusSent bool
}

func (s *Server) runEvents(w http.ResponseWriter, r *http.Request) error {
	c := &script{Server: s, runID: id(r), until: r.FormValue("until"), cards: map[string]bool{}}
	if c.until != "" && c.until != "idle" && c.until != "input" {
		return store.Refuse(store.Invalid, "until must be idle or input, not %q.", c.until)
	}
	cursor := cmp.Or(r.Header.Get("Last-Event-ID"), r.FormValue("after"), "0")
	after, err := strconv.ParseInt(cursor, 10, 64)
	if err != nil || after < 0 {
		return store.Refuse(store.Invalid, "after must be the id of an event, not %q.", cursor)
	}
	log := s.store.Follow(c.runID, after, store.TopicState(c.runID))
	defer log.Close()
	if c.run, err = s.store.Run(r.Context(), c.runID); err != nil {
		return err
	}
	return s.serveStream(w, r, ": beat\n\n", func(ctx context.Context, out *stream) error { return c.follow(ctx, out, log) })
}

func (c *script) finished() bool {
	return c.until != "" && c.run.Status.Idle() || c.until == "input" && c.run.Status == store.AwaitingInput
}

// follow reads the state before the events, so that it never ends ahead of them.
func (c *script) follow(ctx context.Context, out *stream, log *store.Log) (err error) {
	for {
		if err := log.Read(ctx, c.run.LastSeq, func(events []transcript.Event) error { return c.send(ctx, out, events) }); err != nil {
			return err
		}
		if c.finished() {
			return c.finish(ctx, out)
		}
		select {
		case <-log.C:
		case <-ctx.Done():
			return ctx.Err()
		}
		if log.Changed()[store.TopicState(c.runID)] {
			if c.run, err = c.store.Run(ctx, c.runID); err != nil {
				return err
			}
		}
	}
}

func (c *script) send(ctx context.Context, out *stream, events []transcript.Event) error {
	ctx = views.WithBudget(ctx) // a batch is bounded as one page is
	var messages strings.Builder
	for i, e := range events {
		parts := []templ.Component{views.Apply(views.InPage, events[i:i+1])}
		// A replayed request may be long settled; only one that still waits gets a card.
		if e.Type == transcript.EventRequest && e.Request.State == transcript.StatePending {
			req, err := c.store.Request(ctx, e.Request.ID)
			if err != nil && store.CodeOf(err) != store.NotFound {
				return err
			}
			if req.State == transcript.StatePending {
				parts, c.cards[req.ID] = append(parts, views.Card(req)), true
			}
		}
		if c.finished() && e.Seq == c.run.LastSeq {
			parts, c.statusSent = append(parts, views.RunStatus(c.run)), true
		}
		html, err := views.Render(ctx, parts...)
		if err != nil {
			return err
		}
		messages.WriteString(message(strconv.FormatInt(e.Seq, 10), html))
	}
	return out.write(messages.String())
}

// finish tells a script why the stream ends, if the events that it was sent did not.
func (c *script) finish(ctx context.Context, out *stream) error {
	var parts []templ.Component
	if c.run.Status == store.AwaitingInput {
		state, err := c.store.RunState(ctx, c.runID)
		if err == nil {
			err = c.store.Unabridge(ctx, state.Requests)
		}
		if err != nil {
			return err
		}
		for _, req := range state.Requests {
			if !c.cards[req.ID] {
				parts = append(parts, views.Card(req))
			}
		}
	}
	if !c.statusSent {
		parts = append(parts, views.RunStatus(c.run))
	}
	html, err := views.Render(ctx, parts...)
	if err != nil || html == "" {
		return err
	}
	return out.write(message("", html))
}
