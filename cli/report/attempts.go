package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"operator/cli/term"
	"operator/store"
	"operator/store/transcript"
)

// Attempt is one column of a comparison.
type Attempt struct {
	store.Attempt
	Passes  bool           `json:"passes"`
	Changes []store.Change `json:"changes"`
}

// Compare reports on attempts, with or without their diffs. Any paths narrow the changes.
func Compare(attempts store.Attempts, diffs bool, paths ...string) (compared []Attempt) {
	for _, a := range attempts {
		changes := []store.Change{}
		for _, c := range a.Changes.Files {
			if !diffs {
				c.Diff = ""
			}
			if len(paths) == 0 || slices.Contains(paths, c.Path) {
				changes = append(changes, c)
			}
		}
		compared = append(compared, Attempt{a, a.Passes(), changes})
	}
	return compared
}

// AttemptRows is a table of attempts.
func AttemptRows(attempts []Attempt) []term.Row {
	rows := []term.Row{term.Cells(term.Bold, "#", "RUN", "AGENT", "STATUS", "CHECK", "CHANGES", "TIME", "COST")}
	for _, a := range attempts {
		status, check, colour := string(a.Status), cmp.Or(a.Check, &store.Check{Result: store.NotChecked}), Colour(a.Run)
		if a.Worktree.State != store.TreeOpen {
			status = string(a.Worktree.State)
		}
		result := strings.ReplaceAll(string(check.Result), "_", " ")
		if check.Outdated {
			result += ", outdated"
		}
		if a.Status == store.Completed {
			colour = CheckColour(check)
		}
		rows = append(rows, term.Cells(colour, strconv.Itoa(a.Run.Attempt), a.ID, a.Agent(), status, result,
			fmt.Sprintf("%s +%d -%d", term.Count(a.Files, "file"), a.Added, a.Removed), term.Span(a.Duration), Spent(a.Run)))
	}
	return rows
}

// PrintAttempts prints the table, what each attempt said and, file by file, whatever diffs they have.
func PrintAttempts(out *term.Printer, attempts []Attempt) {
	out.Line(term.Bold, "%s", attempts[0].Title)
	out.Table(AttemptRows(attempts)...)
	type version struct {
		store.Change
		by string
	}
	var versions []version
	for _, a := range attempts {
		name := fmt.Sprintf("Attempt %d (%s)", a.Run.Attempt, a.Agent())
		if said := term.Join("\n", transcript.Headline(a.Reason, 300), strings.TrimSpace(a.Summary)); said != "" {
			out.Line(term.Bold, "\n%s", name)
			out.Line(term.Plain, "%s", term.Indent(said, "  "))
		}
		for _, c := range a.Changes {
			versions = append(versions, version{c, name})
		}
	}
	slices.SortStableFunc(versions, func(a, b version) int { return cmp.Compare(a.Path, b.Path) })
	for _, v := range versions {
		if v.Diff != "" {
			out.Line(term.Bold, "\n%s: %s", term.Visible(v.Path), v.by)
			term.PrintDiff(out, "", v.Diff)
		}
	}
}
