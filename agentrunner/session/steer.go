package session

import (
	"context"
	"errors"

	"operator/agentrunner/driver"
	"operator/store"
)

// await passes on the messages that steer the turn, until the agent or ctx ends it.
func (t *turn) await(ctx context.Context) driver.TurnEnded {
	var changed <-chan struct{}
	if !t.Run.Kind.IsFlow() {
		watcher := t.service.store.Watch(store.TopicState(t.Run.ID))
		defer watcher.Close()
		changed = watcher.C
	}
	for tried := map[string]bool{}; ; {
		if changed != nil {
			t.steer(ctx, tried)
		}
		select {
		case end := <-t.ended:
			return end
		case <-ctx.Done():
			return t.interrupt(ctx)
		case <-changed:
		}
	}
}

// steer sends the messages that wait for the turn. The store has marked each before it goes,
// so one that a crash leaves in doubt is not sent again. tried holds those that the agent may have.
func (t *turn) steer(ctx context.Context, tried map[string]bool) {
	st, life := t.service.store, t.service.life
	var steers []store.Turn
	_ = store.Persist(ctx, func() (err error) { // whatever fails here ends the turn by other ways
		steers, err = st.TakeSteers(life, t.Turn)
		return err
	})
	why := ""
	for _, steer := range steers {
		if tried[steer.ID] {
			continue
		}
		if why == "" { // none overtakes one that was given back
			why = t.sendSteer(ctx, steer)
		}
		if tried[steer.ID] = why == ""; why != "" {
			store.Report(life, "queue a message", store.Persist(life, func() error { return st.NotSteered(life, t.Turn, steer.ID, why) }))
		}
	}
}

// sendSteer says why the agent has not had a message, if that is certain.
func (t *turn) sendSteer(ctx context.Context, steer store.Turn) (why string) {
	if t.cannotRead(steer.Attachments) {
		return t.tool.Name + " must start anew to read the file, so it waits for a turn of its own."
	}
	in := t.input(ctx, steer)
	in.Steer = true
	if err := t.addAttachments(ctx, &in, steer.Attachments); err != nil {
		return "It waits for a turn of its own: " + err.Error()
	}
	err := driver.ErrNotSteered
	if ctx.Err() == nil && len(t.ended) == 0 {
		err = t.session.agent.Send(ctx, in)
	}
	if errors.Is(err, driver.ErrNotSteered) || errors.Is(err, driver.ErrReopen) {
		return t.tool.Name + " did not take it during the turn, so it waits for the next."
	} else if err != nil && ctx.Err() == nil {
		t.Emit(driver.Notice{Text: "A message may not have reached the agent: " + err.Error(), Warning: true})
	}
	return ""
}

// delivered puts a message that steered the turn into the transcript, after all that the agent did before it.
func (t *turn) delivered(id string) {
	if s := t.service; id != t.Turn.ID {
		s.writer.flush()
		store.Report(s.life, "record a message's arrival", store.Persist(s.life, func() error { return s.store.Delivered(s.life, t.Turn, id) }))
	}
}
