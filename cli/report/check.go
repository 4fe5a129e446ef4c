package report

import (
	"strings"

	"operator/cli/term"
	"operator/store"
)

// Checked says what came of a check, if there is one.
func Checked(c *store.Check) string {
	if c == nil {
		return ""
	}
	words := c.Result.Words()
	if c.Outdated {
		words += ", and the files have changed since"
	}
	return term.Join(": ", words, term.Visible(c.Command), c.Reason)
}

// Result is a run's check in a list's words, or empty.
func Result(r store.CheckResult) string {
	if r == "" {
		return ""
	}
	return strings.ToLower(r.Words())
}

// CheckColour is that of a check's result.
func CheckColour(c *store.Check) term.Colour {
	switch {
	case c.Failed():
		return term.Red
	case c.Result == store.CheckPassed && !c.Outdated:
		return term.Green
	}
	return term.Amber
}
