package session

import (
	"fmt"
	"strings"
	"testing"

	"operator/agentrunner/driver"
	"operator/store"
	"operator/store/transcript"
)

func shell(line string) transcript.Call {
	return transcript.Call{Name: "Bash", Action: transcript.ActionCommand, Target: line}
}

// shape writes calls and messages in a line, with decisions in brackets and a subagent's steps in braces.
func shape(nodes []*transcript.Node) string {
	var parts []string
	for _, n := range nodes {
		switch n.Type {
		case transcript.EventCall, transcript.EventResult:
			parts = append(parts, strings.NewReplacer("[]", "", "{}", "").Replace(n.Call.Target+"["+shape(n.Decisions)+"]{"+shape(n.Steps)+"}"))
		case transcript.EventRequest:
			parts = append(parts, string(n.Request.State))
		case transcript.EventMessage:
			parts = append(parts, n.Text)
		case transcript.EventEnd:
			parts = append(parts, "|")
		}
	}
	return strings.Join(parts, " ")
}

func (s stage) transcriptOf(run string) []transcript.Item {
	items, err := s.store.Items(s.t.Context(), run, "")
	ok(s.t, err)
	return items
}

func TestDecisionsAndSubagentsStandUnderTheirCall(t *testing.T) {
	s := newStage(t)
	run, agent, turn := s.begin()
	ok(t, s.store.SetPermissions(t.Context(), run, store.ModeAll))
	ask := func(id, line string) {
		_, err := agent.Ask(t.Context(), transcript.Ask{Kind: transcript.AskPermission, CallID: id, Call: shell(line)})
		ok(t, err)
	}
	for _, id := range []string{"a", "b"} {
		agent.Emit(driver.ToolCall{ID: id, Call: transcript.Call{Name: "Agent", Action: transcript.ActionOther, Target: id}})
	}
	agent.Emit(driver.ToolCall{ID: "1", Parent: "b", Call: shell("ls")})
	agent.Emit(driver.ToolCall{ID: "2", Parent: "a", Call: shell("ls")})
	agent.Emit(driver.ToolCall{ID: "3", Call: shell("pwd")})
	ask("2", "ls")
	ask("", "pwd")
	ask("", "ls") // which could be either
	agent.Emit(driver.ToolCall{ID: "4", Call: transcript.Call{MCP: "operator/start_agent", Target: "start"}})
	_, err := agent.Ask(t.Context(), transcript.Ask{Kind: transcript.AskPermission, Call: transcript.Call{Name: "Start agent"}})
	ok(t, err)
	agent.Emit(driver.Delta{ID: "m", Parent: "a", Text: "found"})
	agent.Emit(driver.MessageEnd{ID: "m"})
	agent.Emit(driver.ToolResult{ID: "b"})
	agent.Emit(driver.MessageEnd{ID: "n", Parent: "b", Text: "later"})
	agent.Emit(driver.Planned{Todos: []transcript.Todo{{Text: "look", Status: store.Completed}, {Text: "mend\x00", Status: store.Running}}})
	agent.end("done")
	branch := turn.wait().BranchID
	if got := transcript.Progress(s.state(run).Todos[branch]); got != "1 of 2 done · mend\uFFFD" {
		t.Errorf("the to-do list is at %q", got)
	}

	s.queue(store.NewTurn{RunID: run, Permissions: store.ModeAll})
	turn = s.claim()
	<-agent.sent
	ask("3", "pwd")
	agent.Emit(driver.ToolResult{ID: "1"})
	agent.Emit(driver.MessageEnd{ID: "o", Parent: "b", Text: "again"})
	for range maxNested/stepWeight + 1 {
		agent.Emit(driver.MessageEnd{ID: "p", Parent: "a", Text: "x"})
	}
	agent.end("done")
	turn.wait()
	want := "a{ls[allowed] found} b{ls later} pwd[allowed] allowed start[allowed] | pwd[allowed] b{ls again} a{" + strings.Repeat("x ", maxNested/stepWeight-1) + "x} a{x} |"
	if got := shape(transcript.Nest(s.transcriptOf(run))); got != want {
		t.Errorf("the transcript is\n%s\nwant\n%s", got, want)
	}
}

func TestOutputStreamsWithinBounds(t *testing.T) {
	s := newStage(t)
	run, agent, turn := s.begin()
	stored := func() (bytes int) {
		events, _, err := s.store.EventsAfter(t.Context(), run, 0)
		ok(t, err)
		for _, e := range events {
			if e.Type == transcript.EventOutput {
				bytes += len(e.Text)
			}
		}
		return bytes
	}
	shows := func(end string) {
		s.until("the output "+end, func() bool {
			items := s.transcriptOf(run)
			return strings.HasSuffix(items[len(items)-1].Tail, end)
		})
	}
	agent.Emit(driver.ToolCall{ID: "1", Call: shell("make")})
	agent.Emit(driver.ToolOutput{ID: "1", Text: "one "})
	shows("one ")
	agent.Emit(driver.ToolCall{ID: "1", Call: shell("make all")})
	agent.Emit(driver.ToolOutput{ID: "1", Text: "two"})
	shows("one two")
	for round := range 3 {
		for range 10_000 {
			agent.Emit(driver.ToolOutput{ID: "1", Text: strings.Repeat("é", 100)})
		}
		agent.Emit(driver.ToolOutput{ID: "1", Text: fmt.Sprint("round ", round)})
		shows(fmt.Sprint("éround ", round))
		s.until("the earlier output to be dropped", func() bool { return stored() <= maxLiveOutput })
	}
	turn.stop(store.Stopped)
	turn.wait()
	if call := s.transcriptOf(run)[1]; !call.Unfinished || !strings.HasSuffix(call.Text, "round 2") || strings.Contains(call.Text, "\uFFFD") || stored() > 0 {
		t.Errorf("a stopped call kept %.100q, and %d bytes in pieces", call.Text, stored())
	}
}
