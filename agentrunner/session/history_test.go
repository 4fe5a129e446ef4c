package session

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"operator/agentrunner/driver"
	"operator/store"
	"operator/store/transcript"
)

func TestWhoseTurnsAFileHas(t *testing.T) {
	at := func(minute int) time.Time { return time.Unix(int64(minute)*60, 0) }
	turn := func(minute int, prompt string) store.TerminalTurn {
		return store.TerminalTurn{At: at(minute), Prompt: prompt}
	}
	span := func(from, to int, status store.Status, prompt string) store.Span {
		return store.Span{Role: transcript.RolePrompt, From: at(from), To: at(to), Status: status, Prompt: prompt}
	}
	type turns = []store.TerminalTurn
	first := span(10, 20, store.Completed, "")
	terminal := store.Span{Role: transcript.RoleTerminal, From: at(25), To: at(25)}
	for name, c := range map[string]struct {
		spans []store.Span
		file  turns
		want  string
	}{
		"late lines":                   {[]store.Span{first}, turns{{}, turn(30, "go on")}, "go on"},
		"a whole turn written late":    {[]store.Span{first}, turns{turn(11, "ours"), turn(21, "theirs")}, "theirs"},
		"the rest of a terminal's":     {[]store.Span{first, terminal}, turns{{}, turn(30, "next")}, "|next"},
		"a crash noticed late":         {[]store.Span{first, span(30, 90, store.Interrupted, "fix")}, turns{turn(31, "fix"), turn(40, "fix"), turn(50, "more")}, "fix|more"},
		"a crash before the prompt":    {[]store.Span{first, span(30, 90, store.Interrupted, "fix")}, turns{turn(40, "other"), turn(95, "fix")}, "other|fix"},
		"a crash, with added context":  {[]store.Span{span(10, 90, store.Interrupted, "fix"+transcript.ContextRule+"x")}, turns{turn(11, "fix and a transcript")}, ""},
		"a crash in a command":         {[]store.Span{span(10, 90, store.Interrupted, "/init")}, turns{turn(11, "Study this project"), turn(12, "b")}, "b"},
		"a crash in a fork's first":    {[]store.Span{span(10, 90, store.Interrupted, "fix")}, turns{turn(1, "fix"), turn(2, "parent"), turn(11, "fix"), turn(12, "b")}, "b"},
		"before a turn that had no go": {[]store.Span{first, span(30, 31, store.Failed, "")}, turns{turn(25, "between")}, "between"},
	} {
		var got []string
		for _, turn := range fromTerminal(c.file, c.spans) {
			got = append(got, turn.Prompt)
		}
		if strings.Join(got, "|") != c.want || c.want == "" && got != nil {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestATurnThatIsReadWhileItGoesOn(t *testing.T) {
	call := transcript.Call{Name: "Bash", Action: transcript.ActionCommand, Target: "make"}
	history := []driver.Past{
		{Offset: 0, Prompt: "build"},
		{Offset: 10, Event: driver.ToolCall{ID: "c", Call: call}},
		{Offset: 20, Event: driver.ToolResult{ID: "c", Output: "ok"}},
		{Offset: 30, Event: driver.MessageEnd{Text: "Built."}},
		{Offset: 40, Prompt: "again"},
		{Offset: 50, Event: driver.TurnEnded{Err: context.Canceled}},
	}
	if early := turnsAfter(slices.Values(history[:2]), 0); len(early) != 1 || early[0].Status == store.Completed || !early[0].Items[0].Unfinished {
		t.Errorf("its beginning is %+v", early)
	}
	rest := turnsAfter(slices.Values(history), 20)
	if len(rest) != 2 || rest[0].Prompt != "" || rest[0].Items[0].Call.Target != "make" || rest[0].Result != "Built." || rest[1].Cause != transcript.CauseStopped {
		t.Errorf("its rest is %+v", rest)
	}
}
