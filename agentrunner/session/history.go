package session

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"time"

	"operator/agentrunner/driver"
	"operator/store"
	"operator/store/transcript"
)

// clockSlack allows for the error in comparing the database's times with an agent's.
const clockSlack = time.Second

// retold is a turn of a session file, as far as it lies past an offset.
type retold struct {
	store.TerminalTurn
	// calls has the place in Items of each call under way.
	calls map[string]int
}

// turnsAfter gathers the turns of a history from an offset on. The first has no prompt if it began earlier.
func turnsAfter(history iter.Seq[driver.Past], offset int64) (turns []store.TerminalTurn) {
	var all []*retold
	calls := map[string]transcript.Call{}
	for past := range history {
		if call, ok := past.Event.(driver.ToolCall); ok {
			calls[call.ID] = call.Call
		}
		if past.Offset < offset {
			continue
		}
		if past.Prompt != "" || all == nil {
			all = append(all, &retold{calls: map[string]int{},
				TerminalTurn: store.TerminalTurn{Offset: past.Offset, At: past.At, Prompt: headAndTail(past.Prompt, maxMessage)}})
		}
		all[len(all)-1].add(past.Event, calls)
	}
	for _, turn := range all {
		if turn.Status == "" {
			turn.Status, turn.Reason = store.Cancelled, "The session's file had no answer to this when it was read."
			// The CLI's own commands have none.
			if len(turn.Items) == 0 && strings.HasPrefix(turn.Prompt, "/") {
				turn.Status, turn.Reason = store.Completed, ""
			}
		}
		turns = append(turns, turn.TerminalTurn)
	}
	return turns
}

// add takes an event. A turn is complete while its last is an answer.
func (t *retold) add(event driver.Event, calls map[string]transcript.Call) {
	item := func(typ transcript.EventType, body transcript.Body) {
		t.Items = append(t.Items, store.TerminalItem{Type: typ, Body: body})
	}
	shown := func(id string) transcript.Call {
		call, known := calls[id]
		if !known {
			return transcript.Call{Name: "Tool", Action: transcript.ActionOther}
		}
		for _, field := range []*string{&call.Target, &call.Diff, &call.Input} {
			*field = headAndTail(*field, maxToolOutput)
		}
		return call
	}
	switch e := event.(type) {
	case driver.MessageEnd:
		for text := e.Text; text != ""; {
			piece := head(text, maxMessage)
			item(transcript.EventMessage, transcript.Body{Text: piece, Thinking: e.Thinking})
			text = text[len(piece):]
		}
		if !e.Thinking {
			t.Outcome = store.Outcome{Status: store.Completed, Result: e.Text}
		}
	case driver.ToolCall:
		t.calls[e.ID], t.Outcome = len(t.Items), store.Outcome{}
		item(transcript.EventResult, transcript.Body{Call: shown(e.ID), Unfinished: true})
	case driver.ToolResult:
		body := transcript.Body{Call: shown(e.ID), Text: headAndTail(e.Output, maxToolOutput), Failed: e.Failed}
		if at, ok := t.calls[e.ID]; ok {
			t.Items[at].Body = body
		} else {
			item(transcript.EventResult, body)
		}
	case driver.Notice:
		item(transcript.EventNotice, transcript.Body{Text: headAndTail(e.Text, 4<<10)})
		if len(t.Items) == 1 && strings.HasPrefix(t.Prompt, "!") { // the output of a person's own command
			t.Status = store.Completed
		}
	case driver.TurnEnded:
		if t.Outcome = store.Stopped.Outcome(); !errors.Is(e.Err, context.Canceled) {
			t.Outcome = store.Outcome{Status: store.Failed, Cause: transcript.CauseError, Reason: headAndTail(e.Err.Error(), 4<<10)}
		}
	}
}

// fromTerminal leaves out of a file's new turns those that Operator made itself.
//
// A turn that began while one of Operator's was live is that turn, however late its lines were
// written. But after a crash the end on record is only when that was noticed, and a person may
// have gone on in a terminal before. Then Operator's part ends with the turn that has its prompt.
func fromTerminal(turns []store.TerminalTurn, spans []store.Span) []store.TerminalTurn {
	ours := make([]bool, len(turns))
	for _, span := range spans {
		var within []int
		for i, turn := range turns {
			// A fork's file begins with its parent's turns.
			if turn.Prompt != "" && !turn.At.After(span.To) && (span == spans[0] || turn.At.After(span.From.Add(-clockSlack))) {
				within = append(within, i)
			}
		}
		switch {
		case span.Role == transcript.RoleTerminal:
			continue
		case span.Status == store.Interrupted:
			within = within[:1+slices.IndexFunc(within, func(i int) bool { return !ours[i] && isPrompt(turns[i], span) })]
		}
		for _, i := range within {
			ours[i] = true
		}
	}
	var others []store.TerminalTurn
	for i, turn := range turns {
		if !ours[i] && (turn.Prompt != "" || endsInTerminal(spans)) {
			others = append(others, turn)
		}
	}
	return others
}

// isPrompt allows for what Operator adds to a prompt, and for an agent that saves a command as what it stands for.
func isPrompt(turn store.TerminalTurn, span store.Span) bool {
	typed, _, _ := strings.Cut(span.Prompt, transcript.ContextRule)
	typed = strings.TrimSpace(typed)
	return turn.At.After(span.From.Add(-clockSlack)) && span.Role != transcript.RoleOwn &&
		(strings.HasPrefix(typed, "/") || strings.Contains(turn.Prompt, head(typed, 1<<10)))
}

func endsInTerminal(spans []store.Span) bool {
	return len(spans) > 0 && spans[len(spans)-1].Role == transcript.RoleTerminal
}

// sessionFile is a branch's session file, as its tool finds and reads it.
type sessionFile struct {
	store  *store.Store
	keeper driver.Keeper
	spec   driver.Spec
	run    store.Run
	branch store.Branch
}

// grow stores the whole lines that data has beyond the branch's snapshot, which it must
// extend, and records the terminal's turns among them. It returns the branch as it is then.
func (f sessionFile) grow(ctx context.Context, hold store.Hold, data []byte) (branch store.Branch, wentOn bool, err error) {
	branch = f.branch
	if data = data[:bytes.LastIndexByte(data, '\n')+1]; int64(len(data)) <= branch.SnapshotSize {
		return branch, false, nil
	}
	growth := store.Growth{Data: data[branch.SnapshotSize:], Hash: hashOf(data)}
	err = store.Persist(ctx, func() (err error) {
		if growth.Turns, err = f.terminalTurns(ctx, data); err != nil {
			return err
		}
		return f.store.Grow(ctx, branch, hold, growth)
	})
	if err == nil {
		branch.SnapshotSize, branch.SnapshotHash = int64(len(data)), growth.Hash
	}
	return branch, err == nil && growth.Turns != nil, err
}

func (f sessionFile) terminalTurns(ctx context.Context, data []byte) ([]store.TerminalTurn, error) {
	historian, ok := f.keeper.(driver.Historian)
	// A flow reads its branches' turns as its ops' answers.
	if !ok || f.run.Kind.IsFlow() || f.branch.SnapshotGone {
		return nil, nil
	}
	// The tail is nearly always a few lines of Operator's own, and shows that by itself.
	tail := turnsAfter(historian.History(f.spec, bytes.NewReader(data[f.branch.SnapshotSize:])), 0)
	if tail == nil {
		return nil, nil
	}
	spans, err := f.store.Spans(ctx, f.branch.ID)
	if err != nil || fromTerminal(tail, spans) == nil {
		return nil, err
	}
	return fromTerminal(turnsAfter(historian.History(f.spec, bytes.NewReader(data)), f.branch.SnapshotSize), spans), nil
}
