package term

import (
	"cmp"
	"fmt"
	"strings"

	"operator/store"
	"operator/store/transcript"
)

// gutter marks every line of what an agent asks, so that none can pass for Operator's own.
const gutter = "  | "

// PrintCard shows the whole of a request, with nothing cut and nothing hidden.
func PrintCard(out *Printer, req store.Request) {
	title := map[transcript.RequestKind]string{transcript.AskQuestion: "Question", transcript.AskPlan: "Plan to approve"}[req.Ask.Kind]
	from := transcript.Headline(req.RunTitle, 50)
	if req.Branch != "main" {
		from += ", " + req.Branch
	}
	left := Span(max(req.Left, 0)) + " left"
	if req.NeverExpires {
		left = "waits until answered"
	}
	out.Line(Amber, "%s: %s (%s, %s)", cmp.Or(title, "Permission required"), req.ID, from, left)
	quote := func(c Colour, text string) {
		if text != "" {
			out.Line(c, "%s", Indent(Visible(text), gutter))
		}
	}
	switch call := req.Ask.Call; req.Ask.Kind {
	case transcript.AskPlan:
		quote(Plain, req.Ask.Plan)
	case transcript.AskQuestion:
		for i, q := range req.Ask.Questions {
			quote(Bold, fmt.Sprintf("%d. %s", i+1, Join(": ", q.Header, q.Text)))
			for j, option := range q.Options {
				quote(Plain, fmt.Sprintf("   %d) %s", j+1, Join(": ", option.Label, option.Description)))
			}
			if q.Multiple {
				quote(Faint, "   Choose any number of these.")
			}
		}
	default:
		quote(Faint, Join(" in ", call.Verb(), call.Dir))
		quote(Bold, call.Target)
		for _, path := range call.Paths {
			if path != call.Target {
				quote(Bold, path)
			}
		}
		PrintDiff(out, gutter, call.Diff)
		quote(Plain, transcript.Outline(call.InputFields()))
		if call.Warning != "" {
			out.Line(Red, "The agent marks this as dangerous:")
			quote(Red, call.Warning)
		}
		if req.Ask.HeldBy != "" {
			out.Line(Amber, "A person must decide, because of %s.", oneLine.Replace(Visible(req.Ask.HeldBy)))
		}
		for _, suggested := range req.Ask.Rules {
			out.Line(Faint, "Rule to remember: %s", Visible(suggested))
		}
	}
}

// PrintDiff prints a unified diff with a prefix on each line.
func PrintDiff(out *Printer, prefix, diff string) {
	for line := range strings.Lines(Visible(diff)) {
		c := map[byte]Colour{'+': Green, '-': Red, '@': Faint}[line[0]]
		out.Line(c, "%s%s", prefix, strings.TrimSuffix(line, "\n"))
	}
}
