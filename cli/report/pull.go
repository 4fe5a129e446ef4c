package report

import (
	"operator/cli/term"
	"operator/store"
	"operator/store/transcript"
)

// DescribePull lays a pull request out for people. p may be nil.
func DescribePull(p *store.PullRequest) (rows []term.Row) {
	if p == nil {
		return nil
	}
	field := func(c term.Colour, name, value string) {
		if value != "" {
			rows = append(rows, term.Cells(c, name+":", value))
		}
	}
	field(term.Bold, "Pull request", term.Join(", ", p.Label(), p.Review, p.ChecksInWords()))
	field(term.Plain, "Link", p.URL)
	if p.Push.Commit != "" {
		field(term.Plain, "Pushed", p.Push.Commit[:8]+" to "+p.Push.Head+" on "+p.Push.Remote+", for "+p.Push.Target)
	}
	if p.AutoPush {
		field(term.Amber, "Later turns", "are pushed when they complete")
	}
	for _, c := range p.Checks {
		if c.State == store.PullCheckFailed {
			field(term.Red, "Failed", term.Visible(term.Join("  ", c.Name, c.URL)))
		}
	}
	for _, c := range p.Comments {
		field(term.Plain, "Comment", term.Visible(term.Join(": ", c.Author, c.Path, transcript.Headline(c.Body, 100))))
	}
	field(term.Amber, "Note", p.Note)
	field(term.Amber, "Out of date", term.Visible(p.Unreachable))
	field(term.Red, "Problem", term.Visible(p.Problem))
	return rows
}
