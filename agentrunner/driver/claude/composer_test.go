package claude_test

import (
	"encoding/base64"
	"os"
	"slices"
	"strings"
	"testing"

	"operator/agentrunner/driver"
	"operator/agentrunner/driver/drivertest"
	"operator/agentrunner/driver/wire"
	"operator/store/transcript"
)

func has(choices []transcript.Choice, name string) bool {
	return slices.ContainsFunc(choices, func(c transcript.Choice) bool { return c.Name == name })
}

func TestWhatAPersonTypes(t *testing.T) {
	a := pinned(t)
	a.Write(a.Home+"/.claude/commands/fix.md", "Mend ticket $ARGUMENTS: !`echo inline-$((1+1))`")
	a.Write(a.Home+"/.claude/settings.json", `{"hooks": {"UserPromptSubmit": `+hook(`case $(cat) in
		*my-password*) echo no secrets >&2; exit 2;; *stumble*) echo tripped >&2; exit 1;; *remark*) echo '{"systemMessage": "mind the gap"}';; esac`)+`}}`)
	a.Write(".claude/commands/theirs.md", "An untrusted project's.")
	a.Write(".claude/settings.json", `{"permissions": {"deny": ["Read(.env)"]}}`)
	s := open(t, a)

	menu := drivertest.Await[driver.Offered](s.Session, nil).Menu
	drivertest.Equal(t, "menu", []bool{has(menu.Commands, "fix"), has(menu.Commands, "compact"), has(menu.Models, "sonnet"), has(menu.Efforts, "low"),
		has(menu.Commands, "theirs"), has(menu.Commands, "clear")}, []bool{true, true, true, true, false, false})
	drivertest.Equal(t, "session file before any prompt", wire.Find(a.Home, ".claude/projects/*/*.jsonl"), "")
	for _, check := range []func(talk){mentions, settings, hooks, commands} {
		check(s)
	}
}

func mentions(s talk) {
	t := s.t
	s.Write("a b.txt", "spaced-text")
	s.Write("src/listed.go", "")
	s.Write(".env", "hidden-denied")
	s.Write(s.Home+"/private", "hidden-outside")
	if os.Symlink(s.Home+"/private", s.Path("out")) != nil || os.Symlink(".env", s.Path("alias")) != nil {
		t.Fatal("cannot link")
	}
	s.say(`look at @"a b.txt"`)
	drivertest.Equal(t, "a file that nobody typed was sent", s.Mock.Saw("spaced-text"), false)
	s.must(typed(`look at @"a b.txt", @src/ @.env @alias and @Override`))
	drivertest.Contains(t, s.asked(), "spaced-text", "listed.go")
	for _, outside := range []string{"@out,", "@~/private#L1", `@"` + s.Home + `/private"`, "。@src/../out"} {
		drivertest.Contains(t, drivertest.Events[driver.Notice](s.must(typed("look at "+outside))), "outside the project")
	}
	drivertest.Contains(t, s.try(typed("/fix @out")).Err, "outside the project")
	drivertest.Equal(t, "a hidden file was sent", s.Mock.Saw("hidden-"), false)

	s.must(driver.Input{Text: "history", Attachments: []driver.Attachment{{Image: &driver.Image{MediaType: "image/png", Data: dot()}}}})
	drivertest.Contains(t, s.asked(), base64.StdEncoding.EncodeToString(dot()))
}

func settings(s talk) {
	t := s.t
	s.Decide = drivertest.Deny("")
	out := s.must(driver.Input{Text: "write: planned.txt text\nrun: ls", Settings: transcript.Settings{Model: "sonnet", Effort: "max", Plan: true}})
	drivertest.Contains(t, s.asked(), `"model":"claude-sonnet`, `"effort":"max"`, "Plan mode is active")
	drivertest.Contains(t, drivertest.Events[driver.Notice](out), "The model is now claude-sonnet")
	drivertest.Equal(t, "requests in plan mode", targets(out), []string{"planned.txt", "ls"})

	s.Decide, s.Agent.Turn.Settings = nil, transcript.Settings{Model: "sonnet"}
	s.say("history")
	drivertest.Contains(t, s.asked(), "Exited Plan Mode", `"output_config":{"effort":"medium"}`)
	out = s.must(driver.Input{Text: "history", Settings: transcript.Settings{Model: "sonnet", Effort: "heroic"}})
	drivertest.Contains(t, drivertest.Events[driver.Notice](out), `no effort "heroic"`)
	drivertest.Equal(t, "back to the default model", s.Driven.Send(t.Context(), driver.Input{Text: "history"}), driver.ErrReopen)
}

func hooks(s talk) {
	t := s.t
	drivertest.Equal(t, "a blocked prompt", s.try(driver.Input{Text: "my-password"}).Err.Error(), "claude did not take the prompt. A hook blocked the prompt: no secrets")
	s.Send(driver.Input{Text: "slow: 0.5"})
	drivertest.Await[driver.Delta](s.Session, nil)
	if err, out := s.steer("late", "my-password"), s.end(); err == nil { // or it missed the turn
		drivertest.Equal(t, "the end of a turn whose later message was blocked", out.Err, nil)
		drivertest.Contains(t, drivertest.Events[driver.Notice](out), "no secrets")
	}
	drivertest.Contains(t, drivertest.Events[driver.Notice](s.say("stumble")), "UserPromptSubmit failed: tripped")
	drivertest.Contains(t, drivertest.Events[driver.Notice](s.say("remark")), "mind the gap")
}

func commands(s talk) {
	t, session := s.t, s.Agent.Turn.Session
	s.say("/fix 11")
	drivertest.Equal(t, "requests of a command", targets(s.must(typed("/fix 12"))), []string{"echo inline-$((1+1))"})
	drivertest.Contains(t, s.asked(), "Mend ticket 12: inline-2")
	drivertest.Equal(t, "a command that nobody typed ran", strings.Contains(s.asked(), "Mend ticket 11"), false)
	drivertest.Equal(t, "requests after a command", targets(s.say("run: ls")), []string{"ls"})

	for _, refused := range []string{"/clear", "/new", "/model haiku"} {
		drivertest.Contains(t, s.try(typed(refused)).Err, "only in claude's own terminal")
	}
	drivertest.Contains(t, drivertest.Events[driver.Notice](s.must(typed("/permissions"))), "plain words")
	drivertest.Contains(t, drivertest.Events[driver.Notice](s.must(typed("/compact"))), wire.Compacted)
	drivertest.Equal(t, "session", s.Agent.Turn.Session, session)
}
