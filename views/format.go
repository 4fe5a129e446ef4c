package views

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"strconv"
	"strings"
	"time"

	"operator/store"
	"operator/store/transcript"
)

const timestamp = "Mon 2 Jan 2006 15:04:05 MST"

// ago is repeated in static/js, which keeps the text current.
func ago(t time.Time) string {
	switch d := time.Since(t); {
	case d < time.Minute:
		return "just now"
	case d < time.Hour:
		return fmt.Sprintf("%dm ago", d/time.Minute)
	case d < 24*time.Hour:
		return fmt.Sprintf("%dh ago", d/time.Hour)
	default:
		return fmt.Sprintf("%dd ago", d/(24*time.Hour))
	}
}

func duration(d time.Duration) string {
	switch {
	case d < time.Second:
		return fmt.Sprintf("%dms", max(d.Milliseconds(), 0))
	case d < time.Minute:
		return fmt.Sprintf("%.1fs", d.Seconds())
	case d < time.Hour:
		return fmt.Sprintf("%dm %ds", d/time.Minute, d%time.Minute/time.Second)
	}
	return fmt.Sprintf("%dh %dm", d/time.Hour, d%time.Hour/time.Minute)
}

func countdown(d time.Duration) string {
	if d = max(d, 0); d >= time.Hour {
		return fmt.Sprintf("%dh %dm left", d/time.Hour, d%time.Hour/time.Minute)
	}
	return fmt.Sprintf("%d:%02d left", d/time.Minute, d%time.Minute/time.Second)
}

func amount(n int64) string {
	switch {
	case n < 1000:
		return strconv.FormatInt(n, 10)
	case n < 999_950:
		return fmt.Sprintf("%.1fk", float64(n)/1e3)
	}
	return fmt.Sprintf("%.1fM", float64(n)/1e6)
}

func tokens(u transcript.Usage) string {
	if u.InputTokens+u.OutputTokens == 0 {
		return ""
	}
	return amount(u.InputTokens) + " in, " + amount(u.OutputTokens) + " out"
}

// cost is empty when unknown, which is not the same as free.
func cost(usd *float64) string {
	switch {
	case usd == nil:
		return ""
	case *usd > 0 && *usd < 0.005:
		return "<$0.01"
	}
	return fmt.Sprintf("$%.2f", *usd)
}

const leavesOutUnpriced = "leaves out turns with no price"

// costOf is a run's cost, with what it leaves out.
func costOf(run store.Run) string {
	return cost(run.CostUSD) + when(run.CostPartial, " ("+leavesOutUnpriced+")")
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// joined lists the parts that are not empty.
func joined(parts ...string) string {
	var kept []string
	for _, part := range parts {
		if part != "" {
			kept = append(kept, part)
		}
	}
	return strings.Join(kept, " · ")
}

func when[T any](condition bool, value T) (zero T) {
	if condition {
		return value
	}
	return zero
}

// tone is the class that colours a status.
func tone(s store.Status) string {
	switch s {
	case store.AwaitingInput:
		return "amber"
	case store.Running:
		return "blue"
	case store.Completed:
		return "green"
	case store.Failed, store.TimedOut, store.Interrupted:
		return "red"
	}
	return "grey"
}

func requestTone(s transcript.RequestState) string {
	switch s {
	case transcript.StatePending:
		return "amber"
	case transcript.StateAllowed:
		return "green"
	case transcript.StateDenied:
		return "red"
	}
	return "grey"
}

// verdict says how a request was settled, and by whom.
func verdict(r transcript.RequestLine) (word, by string) {
	word = store.Status(r.State).Label()
	if r.State == transcript.StateAllowed && r.Kind == transcript.AskQuestion {
		word = "Answered"
	}
	if r.Automatic {
		return word, "automatic: " + r.DecidedBy
	}
	if r.Decider != "" {
		return word, r.Decider
	}
	return word, r.DecidedBy
}

func modeLabel(m store.Mode) string {
	return map[store.Mode]string{store.ModeAsk: "Always ask", store.ModeEdits: "Allow file edits", store.ModeSandbox: "Sandbox", store.ModeAll: "Auto-allow all"}[m]
}

// caveat is what a person must know about a tool before trusting it.
func caveat(t store.Tool) string {
	switch {
	case t.Name == "demo":
		return "scripted"
	case t.Protocol == "text":
		return "not gated step by step"
	}
	return ""
}

func toolOption(t store.Tool) string {
	label := cmp.Or(t.DisplayName, t.Name)
	if note := caveat(t); note != "" && !strings.Contains(strings.ToLower(label), note) {
		label += " (" + note + ")"
	}
	return label + when(t.Checked && !t.Healthy, " (unavailable)")
}

func project(run store.Run) string {
	return when(run.Host != "", run.Host+":") + when(run.Dir != "", path.Base(run.Dir))
}

func place(run store.Run) string { return when(run.Host != "", run.Host+":") + run.Dir }

var fileSummary = regexp.MustCompile(`^(Edit |Read )?(?:/[^/]+){2,}(/[^/]+/[^/]+)$`)

// brief keeps the end of a long path, or of the path in a file's summary, which is the part that tells.
func brief(summary string) string { return fileSummary.ReplaceAllString(summary, "$1…$2") }

var escapeSequence = regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\))`)

// uncoloured drops the sequences with which commands colour their output.
func uncoloured(text string) string {
	if !strings.Contains(text, "\x1b") {
		return text
	}
	return escapeSequence.ReplaceAllString(text, "")
}

func itoa[T int | int64](n T) string { return strconv.FormatInt(int64(n), 10) }
