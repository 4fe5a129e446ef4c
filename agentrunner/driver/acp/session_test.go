package acp_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/acp"
	"operator/agentrunner/driver/drivertest"
	"operator/agentrunner/driver/wire"
	"operator/store/transcript"
)

func send(t *testing.T, s *drivertest.Session, in driver.Input) drivertest.Outcome {
	t.Helper()
	s.Send(in)
	out := s.End()
	if out.Err != nil {
		t.Fatalf("the turn %q failed: %v", in.Text, out.Err)
	}
	return out
}

func offered(t *testing.T, s *drivertest.Session) transcript.Menu {
	t.Helper()
	event := drivertest.Await(s, func(event driver.Event) bool {
		_, gone := event.(driver.Gone)
		_, offered := event.(driver.Offered)
		return gone || offered
	})
	if gone, ok := event.(driver.Gone); ok {
		t.Fatal(gone.Err)
	}
	return event.(driver.Offered).Menu
}

func names(choices []transcript.Choice) (all []string) {
	for _, choice := range choices {
		all = append(all, choice.Name)
	}
	return all
}

// steerAtFirstCard has a message join the turn while its first card waits, which is then allowed.
func steerAtFirstCard(t *testing.T, a *drivertest.Agent, s *drivertest.Session, prompt, message string) drivertest.Outcome {
	t.Helper()
	a.Decide = func(ctx context.Context, _ transcript.Ask) driver.Decision {
		if err := s.Driven.Send(ctx, driver.Input{ID: "steer", Text: message, Steer: true}); err != nil {
			t.Error(err)
		}
		return driver.Decision{Allow: true}
	}
	out := send(t, s, driver.Input{Text: prompt})
	a.Decide = nil
	drivertest.Equal(t, "cards", len(out.Requests), 1)
	drivertest.Equal(t, "delivered", drivertest.Events[driver.Delivered](out), []driver.Delivered{{ID: "steer"}})
	drivertest.Equal(t, "unknown messages", drivertest.Events[driver.Unknown](out), nil)
	return out
}

// stopAtFirstCard stops a turn while its first card waits, and a message with it.
func stopAtFirstCard(t *testing.T, a *drivertest.Agent, s *drivertest.Session) {
	t.Helper()
	a.Decide = func(ctx context.Context, _ transcript.Ask) driver.Decision {
		if err := s.Driven.Send(ctx, driver.Input{Text: "run: touch undelivered", Steer: true}); err != nil {
			t.Error(err)
		}
		s.Stop()
		return driver.Decision{Allow: true}
	}
	out := s.Turn("run: touch stopped")
	a.Decide = nil
	if !errors.Is(out.Err, context.Canceled) || len(drivertest.Events[driver.Delivered](out)) > 0 {
		t.Fatalf("a stopped turn gave %v and %+v", out.Err, out.Events)
	}
	drivertest.Equal(t, "files", a.Read("stopped")+a.Read("undelivered"), "<missing><missing>")
}

func TestDemoInAnOpenSession(t *testing.T) {
	a := demoAgent(t)
	s := a.Open()
	menu := offered(t, s)
	drivertest.Equal(t, "menu", [][]string{names(menu.Commands), names(menu.Models), names(menu.Efforts)},
		[][]string{{"compact", "status"}, {"demo-small", "demo-large"}, {"low", "high"}})
	drivertest.Equal(t, "abilities", menu.Plan && menu.Steer && menu.Images, true)
	drivertest.Equal(t, "what an unused session leaves", wire.Find(a.Home, ".operator/demo/*"), "")
	drivertest.Equal(t, "steering no turn", s.Driven.Send(t.Context(), driver.Input{Steer: true}), driver.ErrNotSteered)

	chosen := transcript.Settings{Model: "demo-large", Effort: "high", Plan: true}
	drivertest.Equal(t, "settings", send(t, s, driver.Input{Text: "/status", Expand: true, Settings: chosen}).Text, "Model demo-large, effort high, mode plan.")
	drivertest.Equal(t, "settings", send(t, s, driver.Input{Text: "/status", Expand: true}).Text, "Model demo-small, effort low, mode default.")
	drivertest.Contains(t, s.Turn("/status").Text, "scripted demo")
	drivertest.Contains(t, send(t, s, driver.Input{Text: "/nothing", Expand: true}).Events, "no command /nothing")
	drivertest.Contains(t, send(t, s, driver.Input{Text: "/compact", Expand: true}).Events, wire.Compacted)
	s.Send(driver.Input{Text: "hello", Settings: transcript.Settings{Effort: "heroic"}})
	drivertest.Contains(t, s.End().Err, "did not take the effort heroic", "low, high")

	image := driver.Attachment{Path: "a.png", Image: &driver.Image{MediaType: "image/png", Data: []byte("123")}}
	s.Send(driver.Input{Text: "todo: [x] Look; [>] Fix; Test\nrun: echo one; until [ -e go ]; do sleep 0.01; done; echo two", Attachments: []driver.Attachment{image}})
	drivertest.Equal(t, "live output", drivertest.Await[driver.ToolOutput](s, nil).Text, "one\n")
	if err := s.Driven.Send(t.Context(), driver.Input{ID: "late", Text: "Reply with exactly: heard", Steer: true}); err != nil {
		t.Fatal(err)
	}
	a.Write("go", "")
	out := s.End()
	drivertest.Equal(t, "a message that no call follows", out.Text, "heard")
	drivertest.Equal(t, "more output", drivertest.Events[driver.ToolOutput](out)[1].Text, "two\n")
	drivertest.Equal(t, "to do", drivertest.Events[driver.Planned](out)[0].Todos,
		[]transcript.Todo{{Text: "Look", Status: transcript.Completed}, {Text: "Fix", Status: transcript.Running}, {Text: "Test", Status: transcript.Pending}})
	drivertest.Equal(t, "context", drivertest.Events[driver.Metered](out)[0].Meter.Size, 1<<20)
	var said strings.Builder
	for _, delta := range drivertest.Events[driver.Delta](out) {
		said.WriteString(delta.Text)
	}
	drivertest.Contains(t, said.String(), "image/png of 3 bytes")

	out = steerAtFirstCard(t, a, s, "write: a x\nwrite: b x", "Reply with exactly: steered")
	drivertest.Equal(t, "after steering", []string{out.Text, a.Read("a"), a.Read("b")}, []string{"steered", "x\n", "<missing>"})
	stopAtFirstCard(t, a, s)
	drivertest.Equal(t, "after Stop", strings.Contains(s.Turn("history").Text, "undelivered"), false)
}

func TestAnAgentThatMayNotAsk(t *testing.T) {
	wrote := update(`{"sessionUpdate":"tool_call","toolCallId":"c","title":"bash","kind":"execute","status":"pending"}`) +
		update(`{"sessionUpdate":"tool_call_update","toolCallId":"c","status":"in_progress","rawInput":{"command":"touch a","workdir":"sub"}}`) +
		update(`{"sessionUpdate":"tool_call_update","toolCallId":"c","status":"completed","title":"Done","content":[{"type":"content","content":{"type":"image","mimeType":"image/png","data":"MTIz"}}]}`)
	out := drivertest.Replay(t, acp.Driver{}, "other", []byte(opening+wrote+ending))
	notices := drivertest.Events[driver.Notice](out)
	drivertest.Contains(t, notices, "cannot make other ask", "did this without asking", "Run touch a")
	drivertest.Equal(t, "warnings", notices[0].Warning && notices[1].Warning, true)
	drivertest.Equal(t, "call", drivertest.Events[driver.ToolCall](out)[1].Call,
		transcript.Call{Name: "execute", Action: transcript.ActionCommand, Target: "touch a", Dir: "/project/sub"})
	drivertest.Equal(t, "images", drivertest.Events[driver.ToolResult](out)[0].Images, []driver.Image{{MediaType: "image/png", Data: []byte("123")}})
}

// This agent starts in a mode that does not ask, goes back to it, and can delete a session.
func TestTheModeThatAsksIsChosenAndKept(t *testing.T) {
	const modes = `[{"type":"select","id":"m","name":"Mode","category":"mode","currentValue":"auto","options":[{"value":"auto","name":"A"},{"value":"default","name":"D"}]}]`
	a := drivertest.New(t, acp.Driver{}, "other", `read -r line; echo '{"id":1,"result":{"protocolVersion":1,"agentCapabilities":{"sessionCapabilities":{"delete":{}}}}}'
read -r line; echo '{"id":2,"result":{"sessionId":"s","configOptions":`+modes+`}}'
echo '`+update(`{"sessionUpdate":"available_commands_update","availableCommands":[]}`)+`'
read -r line; echo "$line" > third; echo '{"id":3,"result":{}}'
read -r line || exit; echo '`+update(`{"sessionUpdate":"config_option_update","configOptions":`+modes+`}`)+`'
read -r line; echo "$line" > again; echo '{"id":4,"error":{"code":429,"message":"You have exhausted your capacity on this model. Your quota will reset after 3h2m1s."}}'`)
	s := a.Open()
	drivertest.Await[driver.Offered](s, nil)
	s.Close()
	drivertest.Contains(t, a.Read("third"), "session/delete")

	out := a.Try("hello")
	for _, file := range []string{"third", "again"} {
		drivertest.Contains(t, a.Read(file), "session/set_config_option", `"configId":"m"`, `"value":"default"`)
	}
	drivertest.Contains(t, drivertest.Events[driver.Notice](out), "switched to auto mode")
	if spent, ok := errors.AsType[driver.SpentError](out.Err); !ok || time.Until(spent.ResetsAt) < 3*time.Hour {
		t.Errorf("a spent account gave %v", out.Err)
	}
}

func TestWhatElseAnAgentSends(t *testing.T) {
	cost := func(total string) string {
		return update(`{"sessionUpdate":"usage_update","size":9,"used":1,"cost":{"currency":"USD","amount":` + total + `}}`)
	}
	a := drivertest.New(t, acp.Driver{}, "other", `read -r line; echo '{"id":1,"result":{"protocolVersion":1,"agentCapabilities":{"loadSession":true}}}'
read -r line; echo '{"id":2,"result":{"sessionId":"s"}}'
read -r line; echo '{"id":0,"method":"elicitation/create","params":{"mode":"form","message":"Which?","requestedSchema":{"properties":{"n":{"type":"integer"}}}}}'
read -r line; echo "$line" > filled; cat updates; echo '`+ending+`'`)
	a.Decide = func(context.Context, transcript.Ask) driver.Decision {
		return driver.Decision{Allow: true, Answers: []string{"7"}}
	}
	a.Write("updates", cost("1.5")+update(`{"sessionUpdate":"notice","severity":"warning","title":"Mind the gap"}`)+
		update(`{"sessionUpdate":"novel"}`)+update(`{"sessionUpdate":"session_info_update","title":"t"}`))
	out := a.Run("hello")
	drivertest.Contains(t, a.Read("filled"), `"action":"accept"`, `"n":7`)
	drivertest.Contains(t, drivertest.Events[driver.Notice](out), "{Mind the gap true}")
	unknown := drivertest.Events[driver.Unknown](out)
	drivertest.Equal(t, "unknown", []any{len(unknown), unknown[0].Kind}, []any{1, "novel"})

	a.Write("updates", cost("2"))
	drivertest.Equal(t, "each turn's cost, across processes", []float64{*out.Usage.CostUSD, *a.Run("again").Usage.CostUSD}, []float64{1.5, 0.5})
}
