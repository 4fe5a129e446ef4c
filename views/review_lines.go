package views

import (
	"cmp"
	"context"
	"html"
	"path"
	"slices"
	"strings"

	"operator/store"
	"operator/store/patch"
	"operator/views/markup"
)

const (
	// contextStep is how many lines one click shows.
	contextStep = 20
	// gitContext is the number of lines that git shows after a change, unless the file ends first.
	gitContext = 3
)

// passage is a stretch of a file's diff: the lines left out before it, its own, and the comments under its last.
type passage struct {
	gap      gap
	rows     string
	comments []store.Comment
}

// gap is the lines of the new file from first to last. At the file's end, last may be unknown and 0.
type gap struct {
	first, last int
	heading     string
	final       bool
}

func (g gap) short() bool { return g.last > 0 && g.last-g.first < 2*contextStep }

var lineClasses = map[patch.Kind]string{patch.Added: "add", patch.Removed: "del", patch.Same: "same"}

// passages also returns the comments whose lines are not shown.
func (r Review) passages(ctx context.Context, f store.ReviewFile, d depth) (passages []passage, loose []store.Comment) {
	lines := patch.Parse(f.Diff)
	type place struct {
		side patch.Side
		line int
	}
	under, noted := map[place][]store.Comment{}, map[place]bool{}
	for _, c := range r.commentsOn(f) {
		first := c.Line
		if here, shown := lines.Anchor(c.Side, c.Line, c.EndLine); c.Outdated || !shown || !slices.Equal(here.Quote, c.Anchor.Quote) {
			// Another scope numbers the lines otherwise, and may still have those that are gone.
			first = when(r.scope() != "" || !c.Outdated, lines.Find(c.Anchor.Anchor, c.Side, c.Line))
		}
		if first == 0 {
			loose = append(loose, c)
			continue
		}
		c.Line, c.EndLine = first, first+c.EndLine-c.Line
		under[place{c.Side, c.EndLine}] = append(under[place{c.Side, c.EndLine}], c)
		for n := c.Line; n <= c.EndLine; n++ {
			noted[place{c.Side, n}] = true
		}
	}

	code := codeOf(ctx, when(d == coloured, f.Path), lines)
	link := "?view=changes" + when(r.scope() != "", "&amp;changes="+html.EscapeString(r.scope())) + "&amp;path=" + f.Key
	var rows strings.Builder
	var before gap
	finish := func(comments []store.Comment) {
		if rows.Len() > 0 {
			passages = append(passages, passage{before, rows.String(), comments})
			rows.Reset()
		}
		before = gap{}
	}
	last, trailing := 0, 0
	for i, line := range lines {
		old, fresh := place{patch.Old, line.On(patch.Old)}, place{patch.New, line.On(patch.New)}
		switch line.Kind {
		case patch.Hunk:
			if finish(nil); line.New > last+1 {
				before = gap{first: last + 1, last: line.New - 1, heading: line.Text}
			}
		case patch.Remark:
			rows.WriteString(`<span class="hunk" data-n>No line feed at the end of the file</span>`)
		default:
			at := cmp.Or(when(line.Kind == patch.Removed, old), fresh)
			number, picked := itoa(at.line), f.Key == r.Chosen.Key && at == place{r.Side, r.Line}
			for _, part := range [...]string{`<span class="`, lineClasses[line.Kind], when(noted[old] || noted[fresh], " noted"), when(picked, ` chosen" id="line`),
				`" data-n="`, number, `"><a tabindex="-1" aria-hidden="true" href="`, link, when(at.side == patch.Old, "&amp;side=old"), "&amp;line=", number, `#line"></a><i>`,
				string(line.Kind), "</i>", code[i], "\n</span>"} {
				rows.WriteString(part)
			}
			last, trailing = max(last, fresh.line), when(line.Kind == patch.Same, trailing+1)
			if comments := slices.Concat(under[old], under[fresh]); len(comments) > 0 {
				finish(comments)
			}
		}
	}
	if finish(nil); r.HasContext(f) && (f.Length > last || f.Length == 0 && trailing >= gitContext) {
		passages = append(passages, passage{gap: gap{first: last + 1, last: f.Length, final: true}})
	}
	return passages, loose
}

// codeOf returns the HTML of each line, with its changed words marked and the colours of the named file's language.
func codeOf(ctx context.Context, file string, lines patch.Lines) []string {
	code := make([]string, len(lines))
	for i, line := range lines {
		if lineClasses[line.Kind] != "" {
			code[i] = line.Text
		}
	}
	code = strings.Split(markup.Highlight(ctx, languageOf(file), strings.Join(code, "\n")), "\n")
	for i, words := range lines.ChangedWords() {
		code[i] = marked(code[i], words)
	}
	return code
}

func languageOf(file string) string {
	return when(file != "", cmp.Or(strings.TrimPrefix(path.Ext(file), "."), path.Base(file)))
}

// marked wraps spans of a line's source in its HTML, where an entity stands for one byte.
func marked(code string, spans []patch.Span) string {
	var out strings.Builder
	open := false
	mark := func(on bool) {
		if on != open {
			out.WriteString(cmp.Or(when(on, "<mark>"), "</mark>"))
			open = on
		}
	}
	for at := 0; code != ""; {
		size := 1
		if code[0] == '<' {
			size = strings.IndexByte(code, '>') + 1
			mark(false)
		} else {
			if code[0] == '&' {
				size = strings.IndexByte(code, ';') + 1
			}
			if len(spans) > 0 && at >= spans[0].End {
				spans = spans[1:]
			}
			mark(len(spans) > 0 && at >= spans[0].Start)
			at++
		}
		out.WriteString(code[:size])
		code = code[size:]
	}
	mark(false)
	return out.String()
}
