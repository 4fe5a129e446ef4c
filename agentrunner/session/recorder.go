package session

import (
	"cmp"
	"fmt"
	"sync"
	"unicode/utf8"

	"operator/agentrunner/driver"
	"operator/store"
	"operator/store/transcript"
)

const (
	// maxMessage is where a message goes on in a new one, which bounds every event and page.
	maxMessage = 256 << 10
	// eventOverhead counts toward a turn's limit, so that a flood of empty events ends too.
	eventOverhead = 100
)

// maxTurnOutput is a variable so that a test can reach it quickly.
var maxTurnOutput = 256 << 20

var errFlood = store.Ending{Status: store.Failed, Cause: transcript.CauseFlood,
	Reason: "The agent's output passed the limit of 256 MiB for one turn, so it was ended."}

// recorder turns what a driver reports into the events of the run's log.
type recorder struct {
	turn *turn

	mu       sync.Mutex
	entries  int64
	stored   int
	messages map[string]*message
	calls    map[string]*call
	// explained is true once the turn has said that its sandbox stopped a write.
	explained bool
}

type message struct {
	// item is empty between the parts of a message that was too long for one.
	item     string
	at       place
	thinking bool
	split    bool
	blocks   blockSplitter
	// metered is true if the agent has reported its usage since the message began.
	metered bool
}

func newRecorder(t *turn) *recorder {
	r := &recorder{turn: t, messages: map[string]*message{}, calls: map[string]*call{}}
	if t.session != nil {
		r.recall(t.session.last.recorder)
	}
	return r
}

// Emit records an event of the turn.
func (r *recorder) Emit(event driver.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch e := event.(type) {
	case driver.SessionStarted:
		r.turn.sessionStarted(e)
	case driver.Delta:
		r.delta(e)
		r.turn.goesOn(e)
	case driver.MessageEnd:
		r.endMessage(e)
	case driver.ToolCall:
		r.call(e)
	case driver.ToolOutput:
		r.output(e)
	case driver.Planned:
		s := r.turn.service
		store.Report(s.life, "record a to-do list", s.store.SaveTodos(s.life, r.turn.Turn, e.Todos))
	case driver.Unknown:
		r.write("", transcript.EventUnknown, transcript.Body{Kind: transcript.Headline(e.Kind, 100), Text: headAndTail(e.Raw, 16<<10)})
	case driver.ToolResult:
		r.result(e)
		r.explainStop(e.Output)
		r.turn.atBoundary(false)
	case driver.Delivered:
		r.turn.delivered(e.ID)
	case driver.Spent:
		r.turn.spent(e.Usage)
	case driver.Instructed:
		r.turn.note(func(n *notes) { n.instructed(e, r.turn.workspace.Root) })
	case driver.Notice:
		r.write("", transcript.EventNotice, transcript.Body{Text: headAndTail(e.Text, 4<<10), Warning: e.Warning})
	}
}

func (r *recorder) delta(e driver.Delta) {
	m := r.messages[e.ID]
	if m == nil {
		m = &message{thinking: e.Thinking}
		r.messages[e.ID] = m
	}
	for text := e.Text; text != ""; {
		if m.item == "" {
			m.at = r.under(e.Parent)
			m.item = r.writeAt(m.at, "", transcript.EventOpening, transcript.Body{Thinking: m.thinking})
		}
		piece := head(text, maxMessage-len(m.blocks.text))
		text = text[len(piece):]
		block, tail := m.blocks.add(piece)
		for _, part := range []struct {
			typ  transcript.EventType
			text string
		}{{transcript.EventDelta, piece[:len(piece)-len(tail)]}, {transcript.EventBlock, block}, {transcript.EventDelta, tail}} {
			if part.text != "" {
				r.writeAt(m.at, m.item, part.typ, transcript.Body{Text: part.text, Thinking: m.thinking})
			}
		}
		if text != "" {
			r.writeAt(m.at, m.item, transcript.EventMessage, transcript.Body{Text: string(m.blocks.text), Thinking: m.thinking})
			*m = message{thinking: m.thinking, split: true}
		}
	}
}

func (r *recorder) endMessage(e driver.MessageEnd) {
	if r.messages[e.ID] == nil && len(e.Text) > maxMessage {
		r.delta(driver.Delta(e))
	}
	m := cmp.Or(r.messages[e.ID], &message{thinking: e.Thinking})
	delete(r.messages, e.ID)
	text := e.Text
	if text == "" || m.split || len(text) > maxMessage {
		text = string(m.blocks.text)
	}
	if text != "" {
		if m.item == "" {
			m.at = r.under(e.Parent)
		}
		r.writeAt(m.at, m.item, transcript.EventMessage, transcript.Body{Text: text, Thinking: m.thinking})
	}
}

// write records an event about an item, or opens a new item if that is empty, and returns the item.
func (r *recorder) write(item string, typ transcript.EventType, body transcript.Body) string {
	return r.writeAt(place{}, item, typ, body)
}

func (r *recorder) writeAt(at place, item string, typ transcript.EventType, body transcript.Body) string {
	t := r.turn.Turn
	r.entries++
	event := transcript.Event{RunID: t.RunID, BranchID: t.BranchID, TurnID: t.ID, Item: item, Parent: at.parent, Type: typ, Body: body}
	if item == "" {
		event.Item, event.Opens = fmt.Sprintf("%s-%d", t.ID, r.entries), true
	}
	if repeats := typ == transcript.EventBlock || typ == transcript.EventOutput || typ == transcript.EventMessage && !event.Opens; !repeats {
		r.stored += sizeOf(event)
		if at.load != nil {
			*at.load += sizeOf(event) - eventOverhead
		}
	}
	if at.load != nil && event.Opens {
		*at.load += stepWeight
	}
	if r.stored > maxTurnOutput {
		r.turn.End(errFlood)
	} else {
		r.turn.service.writer.add(store.Entry{Event: event, N: r.entries})
	}
	return event.Item
}

func sizeOf(e transcript.Event) int {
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

// tail returns about the last limit bytes of text, without cutting a character.
func tail(text string, limit int) string { return text[len(head(text, max(len(text)-limit, 0))):] }

// headAndTail shortens text to about limit bytes, and says so where it cut.
func headAndTail(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	start := head(text, limit/2)
	end := tail(text, limit/2)
	return fmt.Sprintf("%s\n\n[%d bytes left out: the limit is %d KiB]\n\n%s", start, len(text)-len(start)-len(end), limit>>10, end)
}
