package text

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"operator/agentrunner/catalog"
	"operator/agentrunner/driver"
	"operator/agentrunner/driver/drivertest"
	"operator/agentrunner/proc"
	"operator/store/transcript"
)

// host records one driver's turns, and gives every request the same decision.
type host struct {
	*proc.Local
	dir      string
	tool     *catalog.Tool
	decision driver.Decision
	onText   func()

	requests []transcript.Ask
	session  driver.Saved
	streamed strings.Builder
	messages int
}

func newHost(t *testing.T, template, keys string) *host {
	t.Helper()
	t.Parallel()
	h := &host{dir: t.TempDir(), decision: driver.Decision{Allow: true}, onText: func() {}}
	config := fmt.Sprintf(`{"tool_name": "mine", "command_template": %q%s}`, template, keys)
	err := os.WriteFile(filepath.Join(h.dir, "mine.json"), []byte(config), 0o600)
	if err == nil {
		h.tool, err = catalog.Load(catalog.Options{Dir: h.dir}).Get("mine")
	}
	if err != nil {
		t.Fatal(err)
	}
	h.Local = proc.NewLocal(proc.Options{Dir: h.dir, Env: []string{"PATH=/usr/bin:/bin", "HOME=" + h.dir}})
	t.Cleanup(func() { h.Close() })
	return h
}

func (h *host) Emit(event driver.Event) {
	switch e := event.(type) {
	case driver.SessionStarted:
		h.session = e.Session
	case driver.Delta:
		h.streamed.WriteString(e.Text)
		h.onText()
	case driver.MessageEnd:
		h.messages++
	}
}

func (h *host) Ask(_ context.Context, req transcript.Ask) (driver.Decision, error) {
	h.requests = append(h.requests, req)
	return h.decision, nil
}

func (h *host) run(ctx context.Context, prompt string) (string, error) {
	turn := driver.Spec{Dir: h.dir, Session: h.session, Launch: h.tool.Launch(catalog.Launch{Dir: h.dir})}
	turn.Workspace = driver.Workspace{Root: h.dir, Checkout: h.dir, Files: proc.LocalFiles{}}
	result, err := textDriver{h.tool}.run(ctx, turn, prompt, h)
	return result.Text, err
}

func TestTheLaunchIsGated(t *testing.T) {
	h := newHost(t, `touch ran; printf '\033[1m%s\033[0m' "$(cat {{prompt_file}})"`, "")
	h.decision = driver.Decision{Message: "not now"}
	_, err := h.run(t.Context(), "first")
	if _, statErr := os.Stat(h.dir + "/ran"); !errors.Is(err, ErrNotAllowed) || !strings.Contains(err.Error(), "not now") || statErr == nil {
		t.Fatalf("denied: got %v, and the file check %v", err, statErr)
	}
	h.decision = driver.Decision{Allow: true}
	const prompt = "it's $(touch no) \"é\"\nline two"
	if text, err := h.run(t.Context(), prompt); text != prompt || h.streamed.String() != prompt || err != nil || h.session.ID != "" {
		t.Errorf("allowed: got %q, %v, session %v", text, err, h.session)
	}
	call := h.requests[1].Call
	if len(h.requests) != 2 || call.Action != transcript.ActionLaunch || call.Dir != h.dir || call.Input != prompt || !strings.HasSuffix(call.Target, `/prompt.txt)"`) {
		t.Errorf("asked %+v", h.requests)
	}
}

func TestAToolGetsTheProjectsInstructionsUnlessItReadsItsOwn(t *testing.T) {
	h := newHost(t, "cat {{prompt_file}}", `, "instruction_files": ["MINE.md"]`)
	for _, step := range []struct{ file, text, want string }{
		{"AGENTS.md", strings.Repeat("x", guideRoom+1), "hello"},
		{"CLAUDE.md", "Be brief.", "hello\n\n<project-instructions>\nThe project's CLAUDE.md:\n\nBe brief.\n</project-instructions>"},
		{"MINE.md", "Be kind.", "hello"},
	} {
		if err := os.WriteFile(filepath.Join(h.dir, step.file), []byte(step.text), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := h.run(t.Context(), "hello"); got != step.want || err != nil {
			t.Errorf("with %s the prompt was %.200q, %v", step.file, got, err)
		}
	}
}

func TestStdinAndSessions(t *testing.T) {
	h := newHost(t, `cat >>{{session_id}}; wc -c <{{session_id}}`, `, "prompt_via": "stdin", "capabilities": {"supports_sessions": true}`)
	for _, want := range []string{"200000", "400000"} {
		if text, err := h.run(t.Context(), strings.Repeat("x", 200_000)); text != want || err != nil {
			t.Errorf("got %q, %v; want %s", text, err, want)
		}
	}
}

func TestAToolThatResumesByAnotherCommand(t *testing.T) {
	h := newHost(t, `test -e logged-in && mkdir {{session_id}} && tee {{session_id}}/said <{{prompt_file}}`,
		`, "resume_template": "cat {{prompt_file}} >>{{session_id}}/said && cat {{session_id}}/said"`)
	if _, err := h.run(t.Context(), "x"); err == nil {
		t.Fatal("it ran while logged out")
	}
	if err := os.WriteFile(h.dir+"/logged-in", nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"a", "ab", "abc"} {
		if text, err := h.run(t.Context(), want[len(want)-1:]); text != want || err != nil {
			t.Errorf("got %q, %v; want %s", text, err, want)
		}
	}
}

func TestAFailureKeepsTheOutput(t *testing.T) {
	h := newHost(t, `echo partial; echo out of credit >&2; exit 2`, "")
	if text, err := h.run(t.Context(), "hi"); text != "partial" || fmt.Sprint(err) != "mine failed: exit status 2: out of credit" {
		t.Errorf("got %q, %v", text, err)
	}
}

func TestStop(t *testing.T) {
	h := newHost(t, `echo started; sleep 60`, "")
	ctx, stop := context.WithCancel(t.Context())
	h.onText = stop
	if text, err := h.run(ctx, "hi"); text != "started" || !errors.Is(err, context.Canceled) {
		t.Errorf("got %q, %v", text, err)
	}
}

func TestLongOutputIsStreamedWholeButNotHeld(t *testing.T) {
	const size = 4 * maxMessage
	h := newHost(t, fmt.Sprintf(`yes | head -c %d; echo end`, size), "")
	text, err := h.run(t.Context(), "hi")
	if h.streamed.Len() != size+4 || h.messages < 4 || len(text) > size*3/4 || !strings.HasPrefix(text, "[The start") || !strings.HasSuffix(text, "end") || err != nil {
		t.Errorf("streamed %d bytes in %d messages, returned %d, %v", h.streamed.Len(), h.messages, len(text), err)
	}
}

const (
	paste    = `, "prompt_via": "paste"`
	patterns = `, "idle_detection": {"idle_patterns": ["^>$"], "activity_patterns": ["Working"]}`
)

func TestPasteEndsWhenIdle(t *testing.T) {
	// The input line stays on screen while it works, as in a full-screen program.
	h := newHost(t, `echo Welcome; sleep 0.6; while printf '> '; read -r line; do
		printf '> \nWorking'; sleep 1.5; printf '\r\033[2Kyou said %s\n' "$line"; done; echo Bye`, paste+patterns)
	text, err := h.run(t.Context(), "hello\x03\x1b")
	if !strings.HasSuffix(text, "you said hello\n>") || strings.Contains(text, "Welcome") || err != nil {
		t.Errorf("got %q, %v", text, err)
	}
}

func TestBracketedPasteEndsOnExit(t *testing.T) {
	h := newHost(t, `stty raw -echo; printf '\033[?2004hready'; head -c 16 >typed; echo done`, paste)
	text, err := h.run(t.Context(), "a\nb\n")
	if typed, _ := os.ReadFile(h.dir + "/typed"); string(typed) != "\x1b[200~a\nb\x1b[201~\r" || text != "done" || err != nil {
		t.Errorf("typed %q; got %q, %v", typed, text, err)
	}
}

func TestPasteShowsWhyAToolDidNotStart(t *testing.T) {
	h := newHost(t, `echo Please log in; exit 1`, paste+patterns)
	if text, err := h.run(t.Context(), "hi"); text != "Please log in" || !strings.Contains(fmt.Sprint(err), "before taking the prompt") {
		t.Errorf("got %q, %v", text, err)
	}
}

func TestPasteRefusesALineThatWouldBeCut(t *testing.T) {
	h := newHost(t, `echo ready; cat`, paste)
	if _, err := h.run(t.Context(), strings.Repeat("x", 5000)); !strings.Contains(fmt.Sprint(err), "would cut a line") {
		t.Errorf("got %v", err)
	}
}

func (h *host) Guarded(task func()) func() { return task }

func TestWhatATextToolCannotTakeIsSaid(t *testing.T) {
	h := newHost(t, "true {{model_flag}}", `, "model_aliases": ["small"]`)
	a := drivertest.New(t, New(h.tool), "mine", "true")
	s := a.Open()
	drivertest.Equal(t, "menu", drivertest.Await[driver.Offered](s, nil).Menu, transcript.Menu{Models: []transcript.Choice{{Name: "small"}}})
	s.Send(driver.Input{Text: "look", Attachments: []driver.Attachment{{Path: "/files/a.png", Image: &driver.Image{}}}})
	drivertest.Contains(t, drivertest.Events[driver.Notice](s.End()), "takes no images", "a.png")
}
