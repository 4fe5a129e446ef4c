// Package script reads a prompt as a list of steps. The demo agent carries the
// steps out, and the tests' mock model APIs ask the real agents to.
package script

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// Kind says what a Step does.
type Kind string

// The kinds of step. Call and Status mean something only to a mock model API.
const (
	Reply  Kind = "reply"  // say Text
	Write  Kind = "write"  // write Text to the file Name
	Run    Kind = "run"    // run the command Text
	Slow   Kind = "slow"   // stream Count words, one each Interval
	Stamp  Kind = "stamp"  // stream Count timestamps, one each Interval
	Fail   Kind = "fail"   // fail the turn with Text
	Call   Kind = "call"   // call the tool Name with the JSON Text
	Status Kind = "status" // answer with the HTTP status Code
)

// Step is one directive of a prompt.
type Step struct {
	Kind     Kind
	Name     string
	Text     string
	Code     int
	Count    int
	Interval time.Duration
}

// History is what a session held before the prompt.
type History struct {
	Prompts []string
	// Answer is the agent's last answer.
	Answer string
}

// Help is the answer to a prompt without directives.
const Help = "I am a scripted demo, not a model. I understand these, one to a line:\n\n" +
	"- `Reply with exactly: TEXT`\n" +
	"- `write: PATH TEXT` asks, then writes the file\n" +
	"- `run: COMMAND` asks, then runs the command\n" +
	"- `slow: SECONDS` keeps talking, so that you can try Stop\n" +
	"- `history` lists your earlier prompts\n" +
	"- `fail: TEXT` fails the turn\n"

const (
	contextLine  = "--- context ---"
	replyPrefix  = "Reply with exactly:"
	slowInterval = 100 * time.Millisecond
	maxSeconds   = 24 * 60 * 60
)

// Parse returns the steps that answer a prompt; there is always at least one.
func Parse(prompt string, past History) []Step {
	lines, context := split(prompt)
	if len(lines) > 0 {
		if answer, ok := flowAnswer(strings.TrimSpace(lines[0]), context, past); ok {
			return []Step{{Kind: Reply, Text: answer}}
		}
	}
	var steps []Step
	for i, line := range lines {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, replyPrefix) {
			_, text, _ := strings.Cut(strings.Join(lines[i:], "\n"), replyPrefix)
			return append(steps, Step{Kind: Reply, Text: strings.TrimSpace(text)})
		}
		if step, ok := directive(line, past); ok {
			steps = append(steps, step)
		}
	}
	if len(steps) == 0 {
		return []Step{{Kind: Reply, Text: Help}}
	}
	return steps
}

// split separates a prompt's own lines from the context that Operator added.
func split(prompt string) (lines []string, context string) {
	lines = strings.Split(strings.ReplaceAll(prompt, "\r\n", "\n"), "\n")
	for i, line := range lines {
		if line == contextLine {
			return lines[:i], strings.Join(lines[i+1:], "\n")
		}
	}
	return lines, ""
}

func directive(line string, past History) (Step, bool) {
	if line == "history" {
		return Step{Kind: Reply, Text: listPrompts(past.Prompts)}, true
	}
	word, rest, ok := strings.Cut(line, ":")
	if !ok {
		return Step{}, false
	}
	rest = strings.TrimSpace(rest)
	first, others, _ := strings.Cut(rest, " ")
	switch kind := Kind(word); kind {
	case Write, Call:
		return Step{Kind: kind, Name: first, Text: others}, first != ""
	case Run, Fail:
		return Step{Kind: kind, Text: rest}, rest != ""
	case Slow:
		seconds, err := strconv.ParseFloat(rest, 64)
		count := math.Ceil(seconds * float64(time.Second/slowInterval))
		return Step{Kind: kind, Count: int(count), Interval: slowInterval}, err == nil && seconds > 0 && seconds <= maxSeconds
	case Stamp:
		var count, ms uint32
		_, err := fmt.Sscan(rest, &count, &ms)
		return Step{Kind: kind, Count: int(count), Interval: time.Duration(ms) * time.Millisecond}, err == nil
	case Status:
		code, err := strconv.Atoi(rest)
		return Step{Kind: kind, Code: code}, err == nil && code >= 400 && code <= 599
	}
	return Step{}, false
}

func listPrompts(prompts []string) string {
	if len(prompts) == 0 {
		return "There are no earlier prompts."
	}
	var list strings.Builder
	list.WriteString("Earlier prompts:\n")
	for i, prompt := range prompts {
		fmt.Fprintf(&list, "\n%d. %s", i+1, strings.ReplaceAll(prompt, "\n", "\n   "))
	}
	return list.String()
}
