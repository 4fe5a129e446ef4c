package agentrunner

import (
	"cmp"
	"fmt"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"operator/agentrunner/agent"
	"operator/store"
)

const (
	maxToolOutput = 256 << 10
	// maxMessage is where a message goes on in a new one, which bounds every event and page.
	maxMessage = 256 << 10
	// eventOverhead counts toward a turn's limit, so that a flood of empty events ends too.
	eventOverhead = 100
)

// maxTurnOutput is a variable so that a test can reach it quickly.
var maxTurnOutput = 256 << 20

var errFlood = ending{store.Failed, "The agent's output passed the limit of 256 MiB for one turn, so it was ended."}

// recorder turns what a driver reports into the events of the run's log.
type recorder struct {
	turn *turn

	mu       sync.Mutex
	entries  int64
	stored   int
	messages map[string]*message
	calls    map[string]*call
}

type message struct {
	// item is empty between the parts of a message that was too long for one.
	item     string
	thinking bool
	split    bool
	blocks   blockSplitter
}

type call struct {
	item    string
	call    store.Call
	started time.Time
}

func newRecorder(t *turn) *recorder {
	return &recorder{turn: t, messages: map[string]*message{}, calls: map[string]*call{}}
}

// Emit implements agent.Host.
func (r *recorder) Emit(event agent.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch e := event.(type) {
	case agent.SessionStarted:
		r.turn.sessionStarted(e)
	case agent.Delta:
		r.delta(e)
	case agent.MessageEnd:
		r.endMessage(e)
	case agent.ToolCall:
		c := r.calls[e.ID]
		if c == nil {
			c = &call{started: time.Now()}
			r.calls[e.ID] = c
		}
		c.call = storeCall(e.Call)
		for _, field := range []*string{&c.call.Target, &c.call.Diff, &c.call.Input} {
			*field = headAndTail(*field, maxToolOutput)
		}
		c.item = r.write(c.item, store.EventCall, store.Body{Call: c.call})
	case agent.ToolResult:
		r.result(e)
	case agent.Notice:
		r.write("", store.EventNotice, store.Body{Text: headAndTail(e.Text, 4<<10)})
	}
}

func (r *recorder) delta(e agent.Delta) {
	m := r.messages[e.ID]
	if m == nil {
		m = &message{thinking: e.Thinking}
		r.messages[e.ID] = m
	}
	for text := e.Text; text != ""; {
		if m.item == "" {
			m.item = r.write("", store.EventOpening, store.Body{Thinking: m.thinking})
		}
		piece := head(text, maxMessage-len(m.blocks.text))
		text = text[len(piece):]
		block, tail := m.blocks.add(piece)
		for _, part := range []struct {
			typ  store.EventType
			text string
		}{{store.EventDelta, piece[:len(piece)-len(tail)]}, {store.EventBlock, block}, {store.EventDelta, tail}} {
			if part.text != "" {
				r.write(m.item, part.typ, store.Body{Text: part.text, Thinking: m.thinking})
			}
		}
		if text != "" {
			r.write(m.item, store.EventMessage, store.Body{Text: string(m.blocks.text), Thinking: m.thinking})
			*m = message{thinking: m.thinking, split: true}
		}
	}
}

func (r *recorder) endMessage(e agent.MessageEnd) {
	if r.messages[e.ID] == nil && len(e.Text) > maxMessage {
		r.delta(agent.Delta(e))
	}
	m := cmp.Or(r.messages[e.ID], &message{thinking: e.Thinking})
	delete(r.messages, e.ID)
	text := e.Text
	if text == "" || m.split || len(text) > maxMessage {
		text = string(m.blocks.text)
	}
	if text != "" {
		r.write(m.item, store.EventMessage, store.Body{Text: text, Thinking: m.thinking})
	}
}

func (r *recorder) result(e agent.ToolResult) {
	c := cmp.Or(r.calls[e.ID], &call{call: store.Call{Name: "Tool", Action: store.ActionOther}, started: time.Now()})
	delete(r.calls, e.ID)
	body := store.Body{Call: c.call, Text: headAndTail(e.Output, maxToolOutput), Failed: e.Failed, Duration: time.Since(c.started)}
	if runner := r.turn.runner; !e.Failed {
		report(runner.life, "look up runs", persist(runner.life, func() (err error) {
			body.Runs, err = runner.store.NamedRuns(runner.life, body.Text)
			return err
		}))
	}
	r.write(c.item, store.EventResult, body)
}

// restartClock keeps the wait for a card out of a call's duration.
func (r *recorder) restartClock(asked agent.Call) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.calls {
		if c.call.Target == asked.Target {
			c.started = time.Now()
		}
	}
}

// write records an event about an item, or opens a new item if that is empty, and returns the item.
func (r *recorder) write(item string, typ store.EventType, body store.Body) string {
	t := r.turn.Turn
	r.entries++
	event := store.Event{RunID: t.RunID, BranchID: t.BranchID, TurnID: t.ID, Item: item, Type: typ, Body: body}
	if item == "" {
		event.Item, event.Opens = fmt.Sprintf("%s-%d", t.ID, r.entries), true
	}
	if repeats := typ == store.EventBlock || typ == store.EventMessage && !event.Opens; !repeats {
		r.stored += sizeOf(event)
	}
	if r.stored > maxTurnOutput {
		r.turn.end(errFlood)
	} else {
		r.turn.runner.writer.add(store.Entry{Event: event, N: r.entries})
	}
	return event.Item
}

func sizeOf(e store.Event) int {
	return eventOverhead + len(e.Text) + len(e.Call.Target) + len(e.Call.Diff) + len(e.Call.Input)
}

// head returns at most limit bytes of text, without cutting a character.
func head(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	for back := 1; back < utf8.UTFMax && limit > 0 && !utf8.RuneStart(text[limit]); back++ {
		limit--
	}
	return text[:limit]
}

// headAndTail shortens text to about limit bytes, and says so where it cut.
func headAndTail(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	start := head(text, limit/2)
	end := strings.TrimPrefix(text, head(text, len(text)-limit/2))
	return fmt.Sprintf("%s\n\n[%d bytes left out: the limit is %d KiB]\n\n%s", start, len(text)-len(start)-len(end), limit>>10, end)
}
