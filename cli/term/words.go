package term

import (
	"fmt"
	"strings"
	"time"

	"operator/store"
	"operator/store/transcript"
)

// TimeLayout is how commands write a time.
const TimeLayout = "2006-01-02 15:04:05 MST"

// Count writes a number with a noun whose plural ends in s.
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Span writes a duration with the precision that a person wants.
func Span(d time.Duration) string {
	switch {
	case d < 10*time.Second:
		return d.Round(100 * time.Millisecond).String()
	case d < 10*time.Minute-time.Second:
		return strings.Replace(d.Round(time.Second).String(), "m0s", "m", 1)
	case d < 48*time.Hour:
		return strings.Replace(strings.TrimSuffix(d.Round(time.Minute).String(), "0s"), "h0m", "h", 1)
	}
	return fmt.Sprintf("%dd", d/(24*time.Hour))
}

// Ago says how long ago t was.
func Ago(t time.Time) string {
	switch d := time.Since(t); {
	case d < time.Minute:
		return fmt.Sprintf("%ds ago", max(d, 0)/time.Second)
	case d < time.Hour:
		return Span(d.Truncate(time.Minute)) + " ago"
	default:
		return Span(d.Truncate(time.Hour)) + " ago"
	}
}

// Spent describes usage, and leaves out what is unknown.
func Spent(u transcript.Usage) string {
	var parts []string
	if u.InputTokens+u.OutputTokens > 0 {
		parts = append(parts, fmt.Sprintf("%d tokens in, %d out", u.InputTokens, u.OutputTokens))
	}
	if u.CostUSD != nil {
		parts = append(parts, fmt.Sprintf("$%.4f", *u.CostUSD))
	}
	return strings.Join(parts, ", ")
}

// Join joins the parts that are not empty.
func Join(separator string, parts ...string) string {
	var kept []string
	for _, part := range parts {
		if part != "" {
			kept = append(kept, part)
		}
	}
	return strings.Join(kept, separator)
}

// Indent puts a prefix before each line.
func Indent(text, prefix string) string {
	return prefix + strings.ReplaceAll(strings.TrimRight(text, "\n"), "\n", "\n"+prefix)
}

// StatusColour is the colour in which a status is shown.
func StatusColour(status store.Status) Colour {
	switch status {
	case store.AwaitingInput, store.Paused:
		return Amber
	case store.Running:
		return Blue
	case store.Completed:
		return Green
	case store.Failed, store.TimedOut, store.Interrupted:
		return Red
	}
	return Plain
}
