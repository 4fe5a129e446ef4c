package codex

import (
	"cmp"
	"context"
	"slices"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/wire"
)

// turn is one of Operator's turns. It can take several of Codex's, since a message
// may come as one ends, and a question or a plan is answered after it.
type turn struct {
	// own is true for a turn that no message has started or joined.
	own bool
	// schema is the answer's, if Codex can be held to it.
	schema string
	// waiting are the messages that the model has not had yet.
	waiting []*message
	// starting is true from asking for one of Codex's turns until it has begun.
	starting bool
	// unanswered is true from a message's arrival until the model is next heard of.
	unanswered bool
	// cards counts the questions and plans that wait for a person. withdraw ends them.
	cards    int
	withdraw []context.CancelFunc

	// parts are those of an answer that is to be continued, and plan is one that has not been shown yet.
	parts  []string
	plan   string
	result driver.Result
	// err cuts the turn short.
	err error
	// stopped is set by Interrupt, and swept once its commands have been told to end.
	stopped, swept bool
	// ending counts the threads whose commands are being ended.
	ending int
}

// thread is Codex's word for a session. Each subagent has its own.
type thread struct {
	id string
	// live is the id of its turn in progress, and ended that of its last.
	live, ended string
	// total is its usage when that was last counted.
	total *tokens

	// name is a subagent's, and work the call that stands for it while it is at work.
	name string
	work *call
	// said is its last message.
	said string
	// stopping is true if its work is to end as soon as it has begun.
	stopping bool
}

// Interrupt implements driver.Session.
func (c *client) Interrupt(ctx context.Context) error {
	return c.locked(ctx, func() error {
		t := c.turn
		if t == nil || t.stopped {
			return nil
		}
		t.stopped = true
		c.cutShort(context.Canceled)
		for _, th := range c.threads {
			// A turn of their own is nothing but the subagents' work.
			if th.work != nil && (t.own || !th.work.task) {
				c.interrupt(th)
			}
		}
		c.nudge()
		return nil
	})
}

// cutShort makes the turn end with an error.
func (c *client) cutShort(err error) {
	c.turn.err = cmp.Or(c.turn.err, err)
	if c.root != nil {
		c.interrupt(c.root)
	}
}

func (c *client) interrupt(th *thread) {
	if th.stopping = th != c.root; th.live != "" {
		c.rpc.Post("turn/interrupt", turnParams{ThreadID: th.id, TurnID: th.live})
	}
}

// begin makes sure that there is a turn for what the agent does unasked.
func (c *client) begin(why string) {
	if c.turn != nil || !c.spec.Lasting {
		return
	}
	c.turn = &turn{own: true}
	<-c.lock
	defer func() { c.lock <- struct{}{} }()
	c.host.Emit(driver.TurnBegan{Why: why})
}

func (c *client) turnStarted(n notification) {
	th := c.thread(n.ThreadID)
	th.live = n.Turn.ID
	if th != c.root {
		c.startWork(th)
	} else if c.begin("The agent went on by itself."); c.turn != nil {
		c.turn.starting = false
	}
	if th.stopping || th == c.root && (c.turn == nil || c.turn.err != nil) {
		c.interrupt(th)
	}
}

func (c *client) turnCompleted(n notification) {
	th, t := c.thread(n.ThreadID), c.turn
	th.live, th.ended = "", n.Turn.ID
	var err error
	if n.Turn.Status != "completed" {
		n.Turn.Error.Message = cmp.Or(n.Turn.Error.Message, "the turn ended as "+n.Turn.Status)
		err = c.failure(n.Turn.Error)
	}
	if th != c.root {
		c.endWork(th, err)
		return
	} else if t == nil {
		return
	}
	t.result.Position, t.err = n.Turn.ID, cmp.Or(t.err, err)
	if t.err != nil {
		return
	}
	if t.plan != "" {
		c.proposePlan()
	}
	// Codex stores a message that comes at the last moment, and leaves it unanswered.
	if t.unanswered {
		t.unanswered = false
		c.say("")
	}
}

// advance sends what waits, and ends the turn if nothing is left of it.
func (c *client) advance() {
	c.deliver()
	if t := c.turn; t != nil && !c.goesOn(t) {
		if t.stopped && !t.swept {
			t.swept = true
			c.sweep(t)
		}
		if t.ending == 0 {
			c.end(t)
		}
	}
	if c.atWork(anyone) {
		c.begin("A subagent went on in the background.")
	}
}

func (c *client) goesOn(t *turn) bool {
	switch {
	case t.starting || c.root != nil && c.root.live != "":
		return true
	case t.err != nil:
		return t.stopped && c.atWork(func(th *thread) bool { return th.stopping })
	case t.own && (len(c.pending) > 0 || c.atWork(anyone)):
		return true
	}
	return len(t.waiting)+t.cards > 0
}

func anyone(*thread) bool { return true }

// atWork reports whether one of some subagents is at work.
func (c *client) atWork(which func(*thread) bool) bool {
	return slices.ContainsFunc(c.calls, func(open *call) bool { return open.subagent != nil && which(open.subagent) })
}

func (c *client) end(t *turn) {
	for _, withdraw := range t.withdraw {
		withdraw()
	}
	c.leaveCalls(t)
	c.turn = nil
	c.host.Emit(driver.TurnEnded{Result: t.result, Err: t.err})
}

// answered adds a message of the session's own thread to the turn's answer.
func (t *turn) answered(it item) {
	switch {
	case it.Delivery == "async" || it.Phase == "commentary" && len(t.parts) > 0:
		t.result.Text = cmp.Or(t.result.Text, it.Text)
	case t.schema != "":
		t.result.Text = it.Text
	default:
		t.parts = append(t.parts, it.Text)
		if t.result.Text = wire.Paragraphs(t.parts...); it.Phase != "partial_answer" {
			t.parts = nil
		}
	}
}
