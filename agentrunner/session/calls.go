package session

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"operator/agentrunner/driver"
	"operator/store"
	"operator/store/transcript"
)

const (
	maxToolOutput = 256 << 10
	// A call's output so far is written every outputPace. Once more than maxLiveOutput
	// is on show, it starts over with its last liveOutputTail.
	outputPace     = 100 * time.Millisecond
	maxLiveOutput  = 32 << 10
	liveOutputTail = 8 << 10
	// maxNested is where a subagent's steps go on under a new row, since a row is
	// read with all of them. Each counts as stepWeight more than its size.
	maxNested  = 512 << 10
	stepWeight = 4 << 10
	// rememberedCalls is how many calls of earlier turns a session can still name.
	rememberedCalls = 100
)

// place is where an item goes. The zero value is the top of the transcript.
type place struct {
	parent string
	// load is the weight of all that stands under the same top row.
	load *int
}

// call is one that is under way, or has ended and may have a subagent that goes on.
type call struct {
	// item is empty for a call of an earlier turn.
	item string
	// parent is the id of the call whose subagent made it.
	parent string
	// at is its own place, and inside that of its subagent's steps.
	at, inside place
	call       transcript.Call
	started    time.Time
	ended      bool
	// granted is true once its request was allowed, and delegates once its subagent has taken a step.
	granted, delegates bool

	// output is the end of what it has printed, of which the page has the first shown bytes.
	output  []byte
	shown   int
	restart bool
	timer   *time.Timer
}

// recall takes over the names of the latest calls of the turn before.
func (r *recorder) recall(earlier *recorder) {
	earlier.mu.Lock()
	defer earlier.mu.Unlock()
	ids := slices.SortedFunc(maps.Keys(earlier.calls), func(a, b string) int { return earlier.calls[b].started.Compare(earlier.calls[a].started) })
	for _, id := range ids[:min(len(ids), rememberedCalls)] {
		c := earlier.calls[id]
		r.calls[id] = &call{parent: c.parent, call: named(c.call), started: c.started, ended: c.ended}
	}
}

// named is enough of a call to tell which it was.
func named(c transcript.Call) transcript.Call {
	return transcript.Call{Name: c.Name, Action: c.Action, MCP: c.MCP, Target: transcript.Headline(c.Target, 200)}
}

// under returns the place for a step of the subagent that a call started. If that call's
// row is in an earlier turn or full, a new one goes on for it where the reader now is.
func (r *recorder) under(id string) place {
	if id == "" {
		return place{}
	}
	c := r.calls[id]
	if c == nil {
		c = &call{call: transcript.Call{Name: "Subagent", Action: transcript.ActionOther}, started: time.Now(), ended: true}
		r.calls[id] = c
	}
	if c.delegates = true; c.inside.parent == "" || *c.inside.load > maxNested {
		c.inside = place{r.write("", transcript.EventResult, transcript.Body{Call: named(c.call), Continued: true}), new(0)}
	}
	return c.inside
}

func (r *recorder) call(e driver.ToolCall) {
	for _, field := range []*string{&e.Call.Target, &e.Call.Diff, &e.Call.Input} {
		*field = headAndTail(*field, maxToolOutput)
	}
	c := r.calls[e.ID]
	if c == nil || c.ended || c.item == "" {
		c = &call{parent: e.Parent, started: time.Now()}
		r.calls[e.ID] = c
	} else if reflect.DeepEqual(c.call, e.Call) {
		return
	}
	c.call = e.Call
	r.showCall(c)
}

func (r *recorder) showCall(c *call) {
	if c.item == "" {
		c.at = r.under(c.parent)
	}
	if c.item = r.writeAt(c.at, c.item, transcript.EventCall, transcript.Body{Call: c.call}); c.inside.parent == "" {
		if c.inside = (place{c.item, c.at.load}); c.at.load == nil {
			c.inside.load = new(0)
		}
	}
	if c.shown > 0 { // the new row has none of it
		c.restart = true
		r.showOutputSoon(c)
	}
}

func (r *recorder) output(e driver.ToolOutput) {
	c := r.calls[e.ID]
	if c == nil || c.ended || e.Text == "" {
		return
	}
	if c.item == "" {
		r.showCall(c)
	}
	if c.output = append(c.output, e.Text...); len(c.output) > maxLiveOutput {
		c.output, c.restart = []byte(tail(string(c.output), liveOutputTail)), true
	}
	r.showOutputSoon(c)
}

// showOutputSoon paces a call's output, so that a flood costs little and a quick command nothing.
func (r *recorder) showOutputSoon(c *call) {
	if c.timer != nil {
		return
	}
	c.timer = time.AfterFunc(outputPace, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if c.timer = nil; c.ended {
			return
		}
		if c.restart {
			c.shown = 0
		}
		r.writeAt(c.at, c.item, transcript.EventOutput, transcript.Body{Text: string(c.output[c.shown:]), Restart: c.restart})
		c.shown, c.restart = len(c.output), false
	})
}

func (r *recorder) result(e driver.ToolResult) {
	c := r.calls[e.ID]
	if c == nil {
		c = &call{call: transcript.Call{Name: "Tool", Action: transcript.ActionOther}, started: time.Now()}
	}
	body := transcript.Body{Call: c.call, Text: headAndTail(e.Output, maxToolOutput), Failed: e.Failed, Duration: time.Since(c.started)}
	if s := r.turn.service; !e.Failed {
		store.Report(s.life, "look up runs", store.Persist(s.life, func() (err error) {
			body.Runs, err = s.store.NamedRuns(s.life, body.Text)
			return err
		}))
	}
	r.keepImages(&body, e.Images)
	if c.item == "" {
		c.at = r.under(c.parent)
	}
	r.writeAt(c.at, c.item, transcript.EventResult, body)
	c.call, c.item, c.output, c.ended = named(c.call), "", nil, true
	if c.call.Action != transcript.ActionOther {
		delete(r.calls, e.ID)
	}
}

// waiting returns the call that a request is about, or nil. Without
// an id, that is the only call under way that says the same.
func (r *recorder) waiting(ask transcript.Ask) (found *call) {
	if c := r.calls[ask.CallID]; c != nil && !c.ended {
		return c
	}
	for _, c := range r.calls {
		same := c.call.Target != "" && c.call.Target == ask.Call.Target && c.call.Action == ask.Call.Action
		if _, tool, found := strings.Cut(c.call.MCP, "/"); found && strings.EqualFold(strings.ReplaceAll(tool, "_", " "), ask.Call.Name) {
			same = true // Operator's own tools ask under their names in words
		}
		if c.item == "" || !same {
			continue
		}
		if found != nil {
			return nil
		}
		found = c
	}
	return found
}

// hold returns the item of the call that a request is about, if
// any, and a function that keeps the wait out of that call's duration.
func (r *recorder) hold(ask transcript.Ask) (item string, release func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := r.waiting(ask)
	if c == nil {
		return "", func() {}
	}
	if c.item == "" {
		r.showCall(c)
	}
	return c.item, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		c.started = time.Now()
	}
}
