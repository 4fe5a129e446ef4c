package session

import (
	"context"
	"sync/atomic"
	"time"

	"operator/agentrunner/driver"
	"operator/store"
	"operator/store/pace"
	"operator/store/transcript"
)

// commandPatience is how long a command may go on after the agent has asked for a further one, with its budget used up.
// An agent that goes on beside a command may have left it running for good.
const commandPatience = time.Minute

// purse is what a turn knows of its budgets. One that is used up ends the turn at a boundary: when
// the agent asks for anything, or a call ends, with no granted call under way. A reply may finish.
type purse struct {
	limited, usedUp atomic.Bool
}

// spent records the turn's usage. Under a budget the agent's next step waits for the verdict. The recorder is locked.
func (t *turn) spent(usage transcript.Usage) {
	t.note(func(n *notes) { n.spent = t.earlier.Plus(usage) })
	for _, m := range t.messages {
		m.metered = true
	}
	if t.purse.limited.Load() || len(t.Budgets) > 0 {
		t.saveNotes()
	}
}

func (t *turn) saveUsage(usage transcript.Usage) (*store.Ending, error) {
	budgets, stop, err := t.service.store.SaveUsage(t.service.life, t.Turn, usage)
	if err == nil {
		t.purse.limited.Store(len(budgets) > 0)
		t.purse.usedUp.Store(stop != nil)
	}
	return stop, err
}

// atBoundary ends the turn if a budget is used up and no granted call is under way, or in any case with force.
// It reports whether a budget is used up. The recorder is locked.
func (t *turn) atBoundary(force bool) bool {
	if !t.purse.usedUp.Load() || t.asking.Err() != nil {
		return false
	}
	for _, c := range t.calls {
		if c.granted && !c.ended && !c.delegates && !force {
			return true
		}
	}
	stop, err := t.saveUsage(transcript.Usage{}) // it may have been raised since
	if store.Report(t.service.life, "read a turn's budgets", err); stop != nil {
		t.End(*stop)
	}
	return stop != nil || err != nil
}

// goesOn cuts a reply during which the agent reports its usage, since nothing says that such a one will end.
func (t *turn) goesOn(e driver.Delta) {
	if m := t.messages[e.ID]; m != nil && m.metered {
		t.atBoundary(false)
	}
}

// awaitBudget holds a request up while a budget is used up, which lasts until the turn ends or the budget is raised.
func (t *turn) awaitBudget(ctx context.Context, ask transcript.Ask) error {
	const lookEvery = 100 * time.Millisecond
	for began := time.Now(); t.purse.usedUp.Load(); {
		t.mu.Lock()
		c := t.waiting(ask)
		held := (c == nil || !c.granted) && t.atBoundary(time.Since(began) > pace.Of(commandPatience))
		if t.mu.Unlock(); !held {
			break
		}
		if !store.Sleep(ctx, lookEvery) {
			return ctx.Err()
		}
	}
	return nil
}

// granted notes that a request's call is under way.
func (t *turn) granted(ask transcript.Ask) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if c := t.waiting(ask); c != nil {
		c.granted = true
	}
}

// priced reports whether a budget in dollars needs the turn's cost as it grows.
func (t *turn) priced() bool {
	for _, a := range t.Budgets {
		if a.USD > 0 {
			return true
		}
	}
	return false
}
