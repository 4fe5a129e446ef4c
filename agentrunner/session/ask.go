package session

import (
	"cmp"
	"context"
	"slices"
	"time"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/wire"
	"operator/agentrunner/gate"
	"operator/store"
	"operator/store/rule"
	"operator/store/transcript"
)

// Ask gates a request of the agent. The runner only says which mode would grant a
// request; the store applies the turn's mode, which may change while it waits.
func (t *turn) Ask(ctx context.Context, req transcript.Ask) (driver.Decision, error) {
	if err := t.awaitBudget(ctx, req); err != nil {
		return driver.Decision{}, err
	}
	decision, err := t.ask(ctx, req, t.judge)
	if decision.Allow && req.Kind == transcript.AskPermission {
		t.granted(req)
	} else if decision.Allow && req.Kind == transcript.AskPlan {
		t.approved.Store(true)
	}
	if decision.Allow && t.awaitPoint(ctx) != nil {
		return driver.Decision{}, ctx.Err()
	}
	if decision.Allow && t.confined() {
		t.hosts.grant(req.Call)
	}
	return decision, err
}

// judge applies the policy, with the rules as they are now.
func (t *turn) judge(ask transcript.Ask) (n store.NewRequest, err error) {
	policy := t.policy
	if policy.Rules, err = t.service.store.RulesFor(t.service.life, t.Run.ID); err != nil {
		return n, err
	}
	n = store.NewRequest{Ask: ask, Passes: store.ModeAll}
	if t.reviews() {
		n.Ruling = t.judgeReviewer(ask.Call, policy)
		return n, nil
	}
	contained := t.confined() && gate.Contained(ask.Call, policy, t.Worktree != nil)
	v := gate.Decide(ask.Call, policy)
	if v.Effect != rule.Refuse && t.editsUnplanned(ask.Call) {
		v = gate.Verdict{Effect: rule.Ask, By: "plan mode"}
	}
	switch v.Effect {
	case rule.Allow, rule.Refuse:
		n.Ruling = store.Ruling(v)
	case rule.Ask:
		if n.Passes, n.Ask.HeldBy = store.ModeAsk, v.By; contained && v.By == "" {
			n.Passes = store.ModeSandbox
		}
	default:
		if contained {
			n.Passes = store.ModeSandbox
		} else if n.Ask.Rules = gate.Suggest(ask.Call, policy); gate.Editable(ask.Call, policy) {
			n.Passes = store.ModeEdits
		} else if t.readsAttachment(ask.Call) {
			n.Ruling = store.Ruling{Effect: rule.Allow, By: "attaching the file"}
		}
	}
	return n, nil
}

// editsUnplanned reports whether a call edits the workspace while the agent should only plan. Agents keep their plans' own files elsewhere.
func (t *turn) editsUnplanned(call transcript.Call) bool {
	return t.Turn.Plan && !t.approved.Load() && call.Action == transcript.ActionEdit &&
		slices.ContainsFunc(call.Paths, func(path string) bool { return wire.Below([]string{t.place.Root}, wire.Abs(t.dir, path)) })
}

// askForOperator gates one of Operator's own MCP tools, which a rule can refuse but not grant.
func (t *turn) askForOperator(ctx context.Context, call transcript.Call, passes store.Mode) (driver.Decision, error) {
	shown := call
	shown.MCP = "" // or its card would offer to remember a grant
	return t.ask(ctx, transcript.Ask{Kind: transcript.AskPermission, Call: shown}, func(ask transcript.Ask) (store.NewRequest, error) {
		n := store.NewRequest{Ask: ask, Passes: passes, Timeout: t.toolPatience()}
		rules, err := t.service.store.RulesFor(t.service.life, t.Run.ID)
		if v := gate.Decide(call, gate.Policy{Rules: rules}); v.Effect == rule.Refuse {
			n.Ruling = store.Ruling(v)
		}
		return n, err
	})
}

// ask opens a request and waits for its end. It has it judged again whenever the rules change.
func (t *turn) ask(ctx context.Context, ask transcript.Ask, judge func(transcript.Ask) (store.NewRequest, error)) (driver.Decision, error) {
	st, life, id := t.service.store, t.service.life, store.NewID("req")
	watcher := st.Watch(store.TopicState(t.Run.ID), store.TopicProjects)
	defer watcher.Close()
	item, release := t.hold(ask)
	defer release()
	t.service.writer.flush()

	var req store.Request
	err := store.Persist(ctx, func() error {
		n, err := judge(ask)
		if n.ID, n.CallItem, n.Timeout = id, item, cmp.Or(n.Timeout, t.patience()); err == nil {
			req, err = st.OpenRequest(life, t.Turn, n)
		}
		return err
	})
	if req.State == transcript.StatePending && t.Run.Terms.RequestTimeout != 0 { // or the turn's timeout would cut that short
		defer t.timeout.pause()()
	}
	for err == nil && req.State == transcript.StatePending {
		if !watcher.Await(ctx, min(max(req.Left, 10*time.Millisecond), store.Backstop)) {
			store.Report(life, "withdraw a request", st.WithdrawRequest(life, req))
			return driver.Decision{}, ctx.Err()
		}
		rulesChanged := watcher.Changed()[store.TopicProjects] && ask.Kind == transcript.AskPermission
		err = store.Persist(ctx, func() (err error) {
			if req.Left <= 0 {
				err = st.ExpireRequests(life, t.Run.ID)
			} else if rulesChanged {
				var n store.NewRequest
				if n, err = judge(ask); err == nil && (n.Ruling.Effect != "" || n.Passes != req.Passes) {
					err = st.Reconsider(life, req, n.Passes, n.Ruling)
				}
			}
			if err != nil {
				return err
			}
			current, err := st.Request(life, id)
			if err == nil {
				req = current
			}
			return err
		})
	}
	if err == nil {
		err = t.regainSlot(ctx, req)
	}
	switch {
	case err != nil:
		return driver.Decision{}, err
	case !req.TurnGoesOn:
		// The turn is being ended. An answer, even an earlier Allow, would let the agent go on meanwhile.
		<-ctx.Done()
		return driver.Decision{}, ctx.Err()
	case req.State == transcript.StateExpired:
		t.expired.Store(true)
		return driver.Decision{Message: "The request expired without an answer."}, nil
	case req.State == transcript.StateDenied && req.Automatic:
		return driver.Decision{Message: "It is forbidden by " + req.DecidedBy + "."}, nil
	}
	return driver.Decision{Allow: req.State == transcript.StateAllowed, Message: req.Reason, Answers: req.Answers}, ctx.Err()
}
