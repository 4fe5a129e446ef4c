package views

import (
	"cmp"
	"context"
	"fmt"
	"html"
	"io"
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/a-h/templ"

	"operator/views/markup"
)

// A diff is one block of text, not an element a line, if it is very long or if
// its lines are so short that the elements would dwarf them.
const (
	maxDiffLines   = 5000
	shortDiffLines = 200
	minMeanLine    = 3
)

type diffLine struct {
	// class is "add", "del", "same", "hunk" or "file".
	class string
	// number is the line's place in the new file, or in the old one for "del".
	number int
	text   string
}

var hunkHeader = regexp.MustCompile(`^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@`)

// parseDiff classifies every line of a unified diff, however malformed. It
// counts a hunk's lines, since only that tells "--- x" from a removed "-- x".
func parseDiff(diff string) iter.Seq[diffLine] {
	return func(yield func(diffLine) bool) {
		var oldAt, oldLeft, newAt, newLeft int
		number := func(digits string) int {
			n, _ := strconv.Atoi(cmp.Or(digits, "1"))
			return n
		}
		for text := range strings.SplitSeq(strings.TrimSuffix(diff, "\n"), "\n") {
			line := diffLine{class: "file", text: text}
			switch {
			case strings.HasPrefix(text, "@@"):
				line.class = "hunk"
				if m := hunkHeader.FindStringSubmatch(text); m != nil {
					oldAt, oldLeft, newAt, newLeft = number(m[1]), number(m[2]), number(m[3]), number(m[4])
				}
			case strings.HasPrefix(text, "+") && (newLeft > 0 || !strings.HasPrefix(text, "+++ ")):
				line.class, line.number = "add", when(newLeft > 0, newAt)
				newAt, newLeft = newAt+1, newLeft-1
			case strings.HasPrefix(text, "-") && (oldLeft > 0 || !strings.HasPrefix(text, "--- ")):
				line.class, line.number = "del", when(oldLeft > 0, oldAt)
				oldAt, oldLeft = oldAt+1, oldLeft-1
			case strings.HasPrefix(text, " "):
				line.class, line.number = "same", when(newLeft > 0, newAt)
				oldAt, oldLeft, newAt, newLeft = oldAt+1, oldLeft-1, newAt+1, newLeft-1
			}
			if !yield(line) {
				return
			}
		}
	}
}

func (l diffLine) isCode() bool { return l.class != "file" && l.class != "hunk" }

func diffCounts(diff string) (added, removed int) {
	for line := range parseDiff(diff) {
		added += when(line.class == "add", 1)
		removed += when(line.class == "del", 1)
	}
	return added, removed
}

// diffLines renders a whole diff, highlighted as the named file's language if there is a name.
func diffLines(file, diff string) templ.Component {
	return templ.ComponentFunc(func(ctx context.Context, w io.Writer) error {
		_, err := io.WriteString(w, diffHTML(ctx, file, diff))
		return err
	})
}

func diffHTML(ctx context.Context, file, diff string) string {
	if strings.Count(diff, "\n") > min(maxDiffLines, shortDiffLines+len(diff)/minMeanLine) {
		return html.EscapeString(diff)
	}
	lines := slices.Collect(parseDiff(diff))
	code := make([]string, len(lines))
	for i, line := range lines {
		if line.isCode() {
			code[i] = line.text[1:]
		}
	}
	code = strings.Split(markup.Highlight(ctx, languageOf(file), strings.Join(code, "\n")), "\n")
	var out strings.Builder
	for i, line := range lines {
		text := html.EscapeString(line.text)
		if line.isCode() {
			text = "<i>" + line.text[:1] + "</i>" + code[i]
		}
		fmt.Fprintf(&out, "<span class=%q data-n=%q>%s\n</span>", line.class, when(line.number > 0, itoa(line.number)), text)
	}
	return out.String()
}

// hunks drops the lines before the first hunk, for where the file's name is already shown.
func hunks(diff string) string {
	if _, rest, found := strings.Cut(diff, "\n@@"); found && !strings.HasPrefix(diff, "@@") {
		return "@@" + rest
	}
	return diff
}
