package agentrunner

import (
	"context"
	"strings"
	"time"

	"operator/agentrunner/agent"
	"operator/agentrunner/gate"
	"operator/store"
)

// Ask implements agent.Host. The runner only says which mode would grant a
// request; the store applies the turn's mode, which may change while it waits.
func (t *turn) Ask(ctx context.Context, req agent.Request) (agent.Decision, error) {
	n := store.NewRequest{Ask: store.Ask{Kind: store.RequestKind(req.Kind), Call: storeCall(req.Call), Plan: req.Plan}, Passes: store.ModeAll}
	for _, q := range req.Questions {
		question := store.Question{Header: q.Header, Text: q.Text, Multiple: q.Multiple}
		for _, option := range q.Options {
			question.Options = append(question.Options, store.Option(option))
		}
		n.Ask.Questions = append(n.Ask.Questions, question)
	}
	switch req.Call.Action {
	case agent.ActionCommand:
		n.Listed = t.runner.allow.Match(req.Call.Target)
	case agent.ActionEdit:
		protected := []string{t.runner.config.ConfigDir}
		if state := t.runner.config.StateDir; !strings.HasPrefix(t.dir, state+"/") { // worktrees and the scratch folder are inside it
			protected = append(protected, state)
		}
		if t.Run.Host == "" && gate.Editable(t.dir, req.Call.Paths, protected...) {
			n.Passes = store.ModeEdits
		}
	}
	defer t.restartClock(req.Call)
	return t.ask(ctx, n)
}

// askForOperator gates one of Operator's own MCP tools.
func (t *turn) askForOperator(ctx context.Context, call store.Call, passes store.Mode) (agent.Decision, error) {
	return t.ask(ctx, store.NewRequest{Ask: store.Ask{Kind: store.AskPermission, Call: call}, Passes: passes})
}

func (t *turn) ask(ctx context.Context, n store.NewRequest) (agent.Decision, error) {
	st, life := t.runner.store, t.runner.life
	n.ID, n.Timeout = store.NewID("req"), t.runner.config.RequestTimeout
	watcher := st.Watch(store.TopicState(t.Run.ID))
	defer watcher.Close()
	t.runner.writer.flush()

	var req store.Request
	err := persist(ctx, func() (err error) {
		req, err = st.OpenRequest(life, t.Turn, n)
		return err
	})
	for err == nil && req.State == store.StatePending {
		if !await(ctx, watcher.C, min(max(req.Left, 10*time.Millisecond), backstop)) {
			report(life, "withdraw a request", st.WithdrawRequest(life, req))
			return agent.Decision{}, ctx.Err()
		}
		err = persist(ctx, func() error {
			if req.Left <= 0 {
				if err := st.ExpireRequests(life, t.Run.ID); err != nil {
					return err
				}
			}
			current, err := st.Request(life, n.ID)
			if err == nil {
				req = current
			}
			return err
		})
	}
	switch {
	case err != nil:
		return agent.Decision{}, err
	case !req.TurnGoesOn:
		// The turn is being ended. An answer, even an earlier Allow, would let the agent go on meanwhile.
		<-ctx.Done()
		return agent.Decision{}, ctx.Err()
	case req.State == store.StateExpired:
		t.expired.Store(true)
		return agent.Decision{Message: "The request expired without an answer."}, nil
	}
	return agent.Decision{Allow: req.State == store.StateAllowed, Message: req.Reason, Answers: req.Answers}, ctx.Err()
}

func storeCall(c agent.Call) store.Call {
	return store.Call{Name: c.Name, Action: store.Action(c.Action), Target: c.Target, Dir: c.Dir, Paths: c.Paths, Diff: c.Diff, Input: c.Input}
}
