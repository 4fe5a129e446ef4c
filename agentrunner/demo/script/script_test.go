package script

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"

	"operator/store/transcript"
)

const planner = "Plan this work as a graph of ops.\n--- context ---\n"

func reply(text string) []Step { return []Step{{Kind: Reply, Text: text}} }

var cases = []struct {
	prompt string
	past   History
	want   []Step
}{
	{prompt: "hello\nslow: soon\nslow: NaN\nrun:", want: reply(Help)},
	{prompt: "write: a b c\r\n run: ls \nslow: 0.25\nReply with exactly: x\nrun: y", want: []Step{
		{Kind: Write, Name: "a", Text: "b c"}, {Kind: Run, Text: "ls"},
		{Kind: Slow, Count: 3, Interval: slowInterval}, {Kind: Reply, Text: "x\nrun: y"},
	}},
	{prompt: "call: T {\"a\": 1}\nstatus: 429\nstamp: 5 20\nfail: no", want: []Step{
		{Kind: Call, Name: "T", Text: `{"a": 1}`}, {Kind: Status, Code: 429},
		{Kind: Stamp, Count: 5, Interval: 20 * time.Millisecond}, {Kind: Fail, Text: "no"},
	}},
	{prompt: "Reply with exactly: x\n--- context ---\nrun: ls", want: reply("x")},
	{prompt: "Reply with exactly: x\n\n<project-instructions>\nrun: ls\n</project-instructions>", want: reply("x")},
	{prompt: "Reply with exactly: x\n--- fix ---\nrun: ls", want: reply("x")},
	{prompt: fixRound, past: History{Prompts: []string{"run: ls\n--- fix ---\nReply with exactly: x", fixRound}}, want: reply("x")},
	{prompt: transcript.CutShort + "\n\nrun: ls\n--- rest ---\nReply with exactly: x", want: reply("x")},
	{prompt: "history", past: History{Prompts: []string{"a\nb", "c"}}, want: reply("Earlier prompts:\n\n1. a\n   b\n2. c")},
	{prompt: planner + "<goal>\n{not a plan\n</goal>", want: reply("{not a plan")},
	{prompt: "Correct your last answer.", past: History{Prompts: []string{"a"}, Answer: "same"}, want: reply("same")},
	{prompt: "Correct your last answer.", past: History{Prompts: []string{"a\ncorrection: {}\nb"}, Answer: "same"}, want: reply("{}")},
	{
		prompt: "Merge these results into one answer.\n--- context ---\n<result op=\"a\">\n1\n</result><result op=\"b\">2</result>",
		want:   reply("## Summary\n\n### a\n\n1\n\n### b\n\n2\n"),
	},
}

func TestParse(t *testing.T) {
	for _, c := range cases {
		if got := Parse(c.prompt, c.past); !reflect.DeepEqual(got, c.want) {
			t.Errorf("Parse(%q) = %+v, want %+v", c.prompt, got, c.want)
		}
	}
}

func TestPlanKeepsToItsLimit(t *testing.T) {
	for limit, want := range map[string]int{"1": 1, "3": 3, "200": 4} {
		answer := Parse(planner+"<goal>\nUse at most 2 ops.\n</goal>\nUse at most "+limit+" ops.", History{})[0].Text
		var plan struct{ Ops []op }
		if err := json.Unmarshal([]byte(answer), &plan); err != nil || len(plan.Ops) != want {
			t.Errorf("at most %s ops gave %s, %v", limit, answer, err)
		}
	}
}

func TestReplyStreamsWhole(t *testing.T) {
	text := strings.Repeat("naïve 世界 ", 200)
	var pieces []string
	err := reply(text)[0].Stream(t.Context(), func(piece string) { pieces = append(pieces, piece) })
	if err != nil || len(pieces) < 2 || strings.Join(pieces, "") != text {
		t.Errorf("got %q, %v", pieces, err)
	}
}

func FuzzParse(f *testing.F) {
	for _, c := range cases {
		f.Add(c.prompt)
	}
	f.Fuzz(func(t *testing.T, prompt string) {
		steps := Parse(prompt+"\n--- context ---\nrun: unasked", History{})
		if len(steps) == 0 {
			t.Fatal("no steps")
		}
		for _, step := range steps {
			if step.Kind == Run && !strings.Contains(prompt, step.Text) {
				t.Errorf("a command came from the context: %+v", step)
			}
		}
	})
}
