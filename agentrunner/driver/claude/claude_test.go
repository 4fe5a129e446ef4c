package claude_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/claude"
	"operator/agentrunner/driver/drivertest"
	"operator/store/transcript"
)

func pinned(t *testing.T) *drivertest.Agent {
	t.Parallel()
	return drivertest.Pinned(t, claude.Driver{}, "claude")
}

// The agent withdraws the first request only after it has the answer to the second.
func TestRequestsWaitTogether(t *testing.T) {
	const script = `ask() { echo '{"type":"control_request","request_id":"'$1'","request":{"subtype":"can_use_tool","tool_name":"Bash","input":{"command":"'$1'"}}}'; }
ask first; ask second; read -r initialize; read -r gate; read -r prompt; read -r answer; echo "$answer" > answer
echo '{"type":"control_cancel_request","request_id":"first"}'
until [ -e withdrawn ]; do sleep 0.01; done
echo '{"type":"result","subtype":"success"}'; :`
	a := drivertest.New(t, claude.Driver{}, "claude", script)
	var asked sync.WaitGroup
	asked.Add(2)
	a.Decide = func(ctx context.Context, request transcript.Ask) driver.Decision {
		asked.Done()
		asked.Wait()
		if request.Call.Target == "first" {
			<-ctx.Done()
			a.Write("withdrawn", "")
		}
		return driver.Decision{Allow: true}
	}
	a.Run("hello")
	drivertest.Contains(t, a.Read("answer"), `"request_id":"second"`, `"updatedInput":{"command":"second"}`)
}

func TestBrokenAgent(t *testing.T) {
	out := drivertest.New(t, claude.Driver{}, "claude", "echo out of memory >&2; exit 7; :").Try("hello")
	drivertest.Contains(t, out.Err, "claude ended before finishing", "7", "out of memory")

	out = drivertest.New(t, claude.Driver{}, "claude", "cat /dev/zero; :").Try("hello")
	if !errors.Is(out.Err, driver.ErrLineTooLong) {
		t.Errorf("an endless line gave %v", out.Err)
	}
}

const noisy = "Update available!\n\x00\xff\n{broken\n" + `{"type":"novel"}
{"type":"assistant","message":"of another shape"}
{"type":"stream_event","event":{"delta":{"thinking":"hm"}}}
{"type":"assistant","message":{"content":[{"type":"thinking","thinking":"hmm"}]}}
{"type":"stream_event","parent_tool_use_id":"t","event":{"delta":{"text":"a subagent"}}}
{"type":"stream_event","event":{"delta":{"text":"a\u0000"}}}
{"type":"assistant","message":{"content":"a\u0000b"}}
{"type":"control_request","request_id":"r","request":{"subtype":"novel"}}
{"type":"result","subtype":"success"}`

func TestNoiseIsSkipped(t *testing.T) {
	out := drivertest.Replay(t, claude.Driver{}, "claude", []byte(noisy))
	drivertest.Equal(t, "answer", out.Result, driver.Result{Text: "a\x00b"})
	drivertest.Equal(t, "events", out.Events[:5], []driver.Event{
		driver.Unknown{Kind: "novel", Raw: `{"type":"novel"}`},
		driver.Delta{ID: "m1", Text: "hm", Thinking: true}, driver.MessageEnd{ID: "m1", Text: "hmm", Thinking: true},
		driver.Delta{ID: "m2", Text: "a\x00"}, driver.MessageEnd{ID: "m2", Text: "a\x00b"},
	})
	drivertest.Contains(t, out.Events[5:], "control_request/novel")
}

// Only a subscription has allowances, and the pinned CLI has a key.
func TestASpentAccountEndsTheTurnAtOnce(t *testing.T) {
	const limits = `{"type":"rate_limit_event","rate_limit_info":{"status":"allowed_warning","rateLimitType":"seven_day","utilization":0.75}}
{"type":"rate_limit_event","rate_limit_info":{"status":"rejected","rateLimitType":"five_hour","resetsAt":4102444800}}
`
	reset := time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, end := range []string{
		`{"type":"result","subtype":"success","is_error":true,"api_error_status":429}`,
		`{"type":"system","subtype":"api_retry","error_status":429,"attempt":1}` + "\n" + `{"type":"result","subtype":"error_during_execution"}`,
	} {
		out := drivertest.Replay(t, claude.Driver{}, "claude", []byte(limits+end))
		spent, _ := errors.AsType[driver.SpentError](out.Err)
		drivertest.Equal(t, "the reset", spent.ResetsAt, reset)
		drivertest.Equal(t, "limits", drivertest.Events[driver.Limited](out)[1].Limits,
			[]transcript.Limit{{Window: "5 hours", Percent: new(100.0), ResetsAt: reset}, {Window: "7 days", Percent: new(75.0)}})
	}
}

func FuzzOutput(f *testing.F) {
	f.Add([]byte(noisy))
	f.Add([]byte(`{"type":"control_request","request":{"subtype":"can_use_tool","tool_name":"Edit","input":{"file_path":"a","old_string":"x"}}}`))
	f.Add([]byte(`{"type":"control_request","request":{"subtype":"can_use_tool","tool_name":"AskUserQuestion","input":null}}`))
	f.Fuzz(func(t *testing.T, output []byte) {
		for _, request := range drivertest.Replay(t, claude.Driver{}, "claude", output).Requests {
			if request.Call.Action == transcript.ActionEdit && len(request.Call.Paths) == 0 {
				t.Errorf("an edit names no path: %+v", request)
			}
		}
	})
}
