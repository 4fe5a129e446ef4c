package session

import (
	"context"
	"fmt"
	"os"
	"path"
	"strings"
	"testing"

	"operator/agentrunner/catalog"
	"operator/agentrunner/driver"
	"operator/store"
	"operator/store/transcript"
)

var png = []byte("\x89PNG\r\n\x1a\n\x00")

func (s stage) steer(run, prompt string, files ...store.Upload) string {
	sub, err := s.store.AddTurn(s.t.Context(), store.NewTurn{RunID: run, Prompt: prompt, Delivery: store.DeliverNow, Attachments: files})
	ok(s.t, err)
	return sub.TurnID
}

func TestASteerJoinsTheTurnWithItsAttachments(t *testing.T) {
	s := newStage(t)
	run, agent, turn := s.begin()
	id := s.steer(run, "look", store.Upload{Name: "my $(shot) @x.png", Data: png})
	in := <-agent.sent
	copied := in.Attachments[0]
	data, err := os.ReadFile(copied.Path)
	if ok(t, err); !in.Steer || in.ID != id || string(data) != string(png) || copied.Image.MediaType != "image/png" ||
		!strings.HasSuffix(in.Text, copied.Path) || !strings.HasSuffix(copied.Path, "-my_shot_x.png") {
		t.Fatalf("the agent was sent %+v", in)
	}
	read, err := agent.Ask(t.Context(), transcript.Ask{Kind: transcript.AskPermission, Call: transcript.Call{Action: transcript.ActionRead, Target: copied.Path}})
	if ok(t, err); !read.Allow {
		t.Error("the attachment could not be read without a card")
	}
	for command, passes := range map[string]bool{"sed -n '1,200p' '%s'": true, "tail -n 5 %s": true, "cat %s\nrm x": false, "cat %s >x": false,
		"cat /etc/passwd %s": false, "sed -n '1,2w' %s": false, "cat %s/../mcp.json": false, "rm %s": false} {
		call := transcript.Call{Action: transcript.ActionCommand, Target: fmt.Sprintf(command, copied.Path)}
		if agent.Host.(*session).last.readsAttachment(call) != passes {
			t.Errorf("%q passes as a read: %t", command, !passes)
		}
	}
	agent.Emit(driver.ToolResult{ID: "c", Output: "before", Images: []driver.Image{{Data: png}, {MediaType: "image/png", Data: []byte("<svg/>")}}})
	agent.Emit(driver.Delivered{ID: id})
	agent.Emit(driver.MessageEnd{ID: "m", Text: "after"})
	agent.end("")
	turn.wait()
	items, err := s.store.Items(t.Context(), run, "")
	ok(t, err)
	var order []string
	for _, item := range items {
		if item.Text != "" {
			order = append(order, fmt.Sprint(strings.Fields(item.Text)[0], len(item.Attachments)))
		}
	}
	if got := strings.Join(order, " "); got != "first0 before1 look1 after0" || len(s.state(run).InFlight) > 0 || len(agent.sent) > 0 {
		t.Errorf("the transcript is %q, and %d turns are in flight", got, len(s.state(run).InFlight))
	}

	// The copy goes with its session, and the next session gets another.
	s.CloseAll("the test says so")
	s.until("the session to close", func() bool { return s.holds() == 0 })
	s.queue(store.NewTurn{RunID: run})
	turn, agent = s.claim(), <-s.opened
	in = <-agent.sent
	again := in.Text[strings.LastIndex(in.Text, "- ")+2:]
	if _, err := os.Stat(again); err != nil || again == copied.Path || path.Base(again) != path.Base(copied.Path) || in.Attachments != nil {
		t.Errorf("the new session was sent %+v: %v", in, err)
	}
	agent.end("")
	turn.wait()
}

func TestASteerThatIsNotTakenIsTheNextTurn(t *testing.T) {
	s := newStage(t)
	release := make(chan struct{})
	s.driverFor = func(*catalog.Tool) driver.Driver {
		return driverFunc(func(context.Context, driver.Host) (driver.Result, error) { <-release; return driver.Result{}, nil })
	}
	sub, err := s.store.SubmitRun(t.Context(), store.NewRun{Prompt: "first"})
	ok(t, err)
	turn := s.claim()
	id := s.steer(sub.RunID, "wait")
	s.until("the note", func() bool { return strings.Contains(s.state(sub.RunID).InFlight[1].Note, "did not take it") })
	close(release)
	turn.wait()
	if next := s.claim().wait(); next.ID != id || next.Status != store.Completed {
		t.Errorf("the next turn is %+v", next)
	}
}
