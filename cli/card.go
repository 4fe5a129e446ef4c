package cli

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"operator/store"
)

// gutter marks every line of what an agent asks, so that none can pass for Operator's own.
const gutter = "  | "

// printCard shows the whole of a request, with nothing cut and nothing hidden.
func printCard(out *printer, req store.Request) {
	title := map[store.RequestKind]string{store.AskQuestion: "Question", store.AskPlan: "Plan to approve"}[req.Ask.Kind]
	from := store.Headline(req.RunTitle, 50)
	if req.Branch != "main" {
		from += ", " + req.Branch
	}
	out.line(amber, "%s: %s (%s, %s left)", cmp.Or(title, "Permission required"), req.ID, from, span(max(req.Left, 0)))
	quote := func(c colour, text string) {
		if text != "" {
			out.line(c, "%s", indent(visible(text), gutter))
		}
	}
	switch call := req.Ask.Call; req.Ask.Kind {
	case store.AskPlan:
		quote(plain, req.Ask.Plan)
	case store.AskQuestion:
		for i, q := range req.Ask.Questions {
			quote(bold, fmt.Sprintf("%d. %s", i+1, join(": ", q.Header, q.Text)))
			for j, option := range q.Options {
				quote(plain, fmt.Sprintf("   %d) %s", j+1, join(": ", option.Label, option.Description)))
			}
			if q.Multiple {
				quote(faint, "   Choose any number of these.")
			}
		}
	default:
		quote(faint, join(" in ", call.Verb(), call.Dir))
		quote(bold, call.Target)
		for _, path := range call.Paths {
			if path != call.Target {
				quote(bold, path)
			}
		}
		printDiff(out, gutter, call.Diff)
		quote(plain, call.Input)
	}
}

func printDiff(out *printer, prefix, diff string) {
	for line := range strings.Lines(visible(diff)) {
		c := map[byte]colour{'+': green, '-': red, '@': faint}[line[0]]
		out.line(c, "%s%s", prefix, strings.TrimSuffix(line, "\n"))
	}
}

func (a *app) howToDecide(req store.Request) string {
	allow := "operator ctl allow " + req.ID + strings.Repeat(" --answer TEXT", len(req.Ask.Questions))
	inbox := "the studio's inbox"
	if note, err := os.ReadFile(a.studioNote()); err == nil {
		inbox = cmp.Or(a.config.BaseURL, string(note)) + "/inbox"
	}
	return fmt.Sprintf("Decide in %s, or with one of:\n  %s\n  operator ctl deny %s [--reason TEXT]", inbox, allow, req.ID)
}
