// Package script reads a prompt as a list of steps. The demo agent carries the
// steps out, and the tests' mock model APIs ask the real agents to.
package script

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"operator/store/transcript"
)

// Kind says what a Step does.
type Kind string

// The kinds of step. Call means something only to a mock model API, and Todo only to the demo.
const (
	Reply  Kind = "reply"  // say Text
	Write  Kind = "write"  // write Text to the file Name
	Run    Kind = "run"    // run the command Text
	Slow   Kind = "slow"   // stream Count words, one each Interval
	Stamp  Kind = "stamp"  // stream Count timestamps, one each Interval
	Fail   Kind = "fail"   // fail the turn with Text
	Todo   Kind = "todo"   // show the to-do list Text
	Call   Kind = "call"   // call the tool Name with the JSON Text
	Status Kind = "status" // answer with the HTTP status Code
	Limit  Kind = "limit"  // meet a usage limit that resets after Interval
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
	"- `todo: [x] DONE; [>] UNDER WAY; TO DO` shows a to-do list\n" +
	"- `history` lists your earlier prompts\n" +
	"- `limit: SECONDS` meets a usage limit that lasts so long\n" +
	"- `fail: TEXT` fails the turn\n"

const (
	contextLine  = "--- context ---"
	fixLine      = "--- fix ---"
	restLine     = "--- rest ---"
	fixRound     = "The check failed; fix the cause."
	guideStart   = "\n\n<project-instructions>\n"
	replyPrefix  = "Reply with exactly:"
	slowInterval = 100 * time.Millisecond
	maxSeconds   = 24 * 60 * 60
)

// Parse returns the steps that answer a prompt; there is always at least one.
func Parse(prompt string, past History) []Step {
	prompt, continues := strings.CutPrefix(prompt, transcript.CutShort+"\n\n")
	lines, context := split(prompt)
	if answer, ok := flowAnswer(lines, context, past); ok {
		return []Step{{Kind: Reply, Text: answer}}
	}
	lines, idle := ownLines(lines, past), Help
	if at := slices.IndexFunc(lines, isCut); at >= 0 && (continues || strings.Contains(prompt, transcript.CutShort)) {
		lines, idle = lines[at+1:], "Nothing was left to do."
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
		return []Step{{Kind: Reply, Text: idle}}
	}
	return steps
}

// ownLines leaves out what follows a prompt's fixLine, which is the script of the fix rounds after it.
func ownLines(lines []string, past History) []string {
	if at := slices.Index(lines, fixLine); at >= 0 {
		return lines[:at]
	}
	if len(lines) > 0 && strings.HasPrefix(lines[0], fixRound) {
		for _, prompt := range slices.Backward(past.Prompts) {
			if earlier, _ := split(prompt); slices.Contains(earlier, fixLine) {
				return earlier[slices.Index(earlier, fixLine)+1:]
			}
		}
	}
	return lines
}

// isCut finds the line after which the continuation of a turn that was cut short goes on.
func isCut(line string) bool {
	step, ok := directive(strings.TrimSpace(line), History{})
	return ok && step.Kind == Limit || line == restLine
}

// split separates a prompt's own lines from the context that Operator added,
// and drops the project's instruction files, which follow a text tool's prompt.
func split(prompt string) (lines []string, context string) {
	prompt, _, _ = strings.Cut(prompt, guideStart)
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
	case Run, Fail, Todo:
		return Step{Kind: kind, Text: rest}, rest != ""
	case Slow:
		seconds, err := strconv.ParseFloat(rest, 64)
		count := math.Ceil(seconds * float64(time.Second/slowInterval))
		return Step{Kind: kind, Count: int(count), Interval: slowInterval}, err == nil && seconds > 0 && seconds <= maxSeconds
	case Stamp:
		var count, ms uint32
		_, err := fmt.Sscan(rest, &count, &ms)
		return Step{Kind: kind, Count: int(count), Interval: time.Duration(ms) * time.Millisecond}, err == nil
	case Limit:
		seconds, err := strconv.Atoi(rest)
		return Step{Kind: kind, Interval: time.Duration(seconds) * time.Second}, err == nil && seconds > 0 && seconds <= maxSeconds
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
