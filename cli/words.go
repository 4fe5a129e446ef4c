package cli

import (
	"fmt"
	"strings"
	"time"

	"operator/store"
)

const timeLayout = "2006-01-02 15:04:05 MST"

// count writes a number with a noun whose plural ends in s.
func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// span writes a duration with the precision that a person wants.
func span(d time.Duration) string {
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

func ago(t time.Time) string {
	switch d := time.Since(t); {
	case d < time.Minute:
		return fmt.Sprintf("%ds ago", max(d, 0)/time.Second)
	case d < time.Hour:
		return span(d.Truncate(time.Minute)) + " ago"
	default:
		return span(d.Truncate(time.Hour)) + " ago"
	}
}

// spent describes usage, and leaves out what is unknown.
func spent(u store.Usage) string {
	var parts []string
	if u.InputTokens+u.OutputTokens > 0 {
		parts = append(parts, fmt.Sprintf("%d tokens in, %d out", u.InputTokens, u.OutputTokens))
	}
	if u.CostUSD != nil {
		parts = append(parts, fmt.Sprintf("$%.4f", *u.CostUSD))
	}
	return strings.Join(parts, ", ")
}

// join joins the parts that are not empty.
func join(separator string, parts ...string) string {
	var kept []string
	for _, part := range parts {
		if part != "" {
			kept = append(kept, part)
		}
	}
	return strings.Join(kept, separator)
}

func indent(text, prefix string) string {
	return prefix + strings.ReplaceAll(strings.TrimRight(text, "\n"), "\n", "\n"+prefix)
}

func statusColour(status store.Status) colour {
	switch status {
	case store.AwaitingInput, store.Paused:
		return amber
	case store.Running:
		return blue
	case store.Completed:
		return green
	case store.Failed, store.TimedOut, store.Interrupted:
		return red
	}
	return plain
}
