package markup

import (
	"context"
	"flag"
	"html"
	"maps"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/alecthomas/chroma/v2"
	"pgregory.net/rapid"
)

// reply is the size of the longest message.
const reply = 256 << 10

// fill repeats pieces, each to the same share of size.
func fill(size int, pieces ...string) string {
	var text strings.Builder
	for _, piece := range pieces {
		text.WriteString(strings.Repeat(piece, size/len(pieces)/max(1, len(piece))))
	}
	return text.String()
}

func table(columns, rows int, row string) string {
	return strings.Repeat("|a", columns) + "\n" + strings.Repeat("|-", columns) + "\n" + strings.Repeat(row+"\n", rows)
}

var costly = map[string]string{
	"wide table":       table(4000, 4000, "x"),
	"padded table":     table(200, 200, "x"),
	"escaped pipes":    table(1, 30_000, "`\\|`"),
	"deep list":        strings.Repeat("1. ", 10_000) + "x" + strings.Repeat("\n", 10_000),
	"list of blanks":   strings.Repeat("- ", 40) + "x" + fill(reply-100, "\n"),
	"deep quote":       fill(reply, ">\t"),
	"tiny items":       fill(reply, "- a\n"),
	"tiny lines":       fill(reply, "a\n"),
	"references":       "[a]: https://example.com/" + fill(reply/2, "é") + "\n\n" + fill(reply/2-100, "[a] "),
	"definitions":      fill(reply, "[a]: b\n"),
	"long label":       "[" + fill(reply-10, "a\n") + "]: b",
	"open links":       fill(reply, "[a]("),
	"open angles":      fill(reply, "[a](<"),
	"brackets":         fill(reply, "[", "]"),
	"links after mark": "*a " + fill(reply-10, "*b [c](d)\n"),
	"unmatched marks":  fill(reply, "*a_\n"),
	"marks by threes":  "字**字" + fill(reply-10, "c* "),
	"nested marks":     fill(reply/2-1, "*") + "a" + fill(reply/2-1, "*"),
	"open code":        fill(reply/2, "\\``` ") + fill(reply/2, "a\n"),
	"open formulas":    "a" + fill(reply-10, `\(\`+" "),
	"backslashes":      fill(reply, `\*`),
	"hosts":            fill(reply, "(www."),
	"near hosts":       fill(reply, " www."+strings.Repeat("A.", 120)),
	"right to left":    fill(reply, "# א\n"),
	"empty fences":     fill(reply, "```\n"),
	"quotes":           fill(reply, `"`),
	"dense code":       fill(reply, "```js\n"+fill(40<<10, "1,a;\n")+"```\n"),
	"backtracking":     fill(reply, "```java\n"+fill(40<<10, "a b c\n")+"```\n", "```c\n"+fill(40<<10, "a * \n")+"```\n"),
}

var ordinary = map[string]struct{ text, mark string }{
	"prose":      {fill(reply, "A [link](https://example.com/a), some `code` and **bold** words in a sentence of a usual length.\n\n"), "<strong>"},
	"one line":   {fill(reply, "Some words that go on and on, with **bold** ones and `code` among them, and never a line feed. "), "<strong>"},
	"no blanks":  {fill(reply, "**Step**: see [the file](https://example.com/a/b) and then run `go test` once more, to be sure.\n"), "<strong>"},
	"table":      {table(4, 5000, "| `a_name` | **bold** | 1234 | a few more words |"), "<td>"},
	"digits":     {table(20, 800, strings.Repeat("| 12 ", 20)), "<td>"},
	"deep lists": {fill(reply, stairs(12)), "<li>"},
	"tasks":      {fill(reply, "- [x] a task that is done\n"), "<input"},
	"addresses":  {fill(reply, "- https://example.com/some/long/path?query=1\n"), "<a "},
	"code":       {fill(reply, "Then:\n\n```go\n"+fill(2000, "if err != nil {\n\treturn err\n}\n")+"```\n\n"), "<pre"},
	"numbers":    {"```\n" + fill(reply-10, "12345\n") + "```", "<pre"},
	"Hebrew":     {fill(reply, "- שלום עולם, מה **שלומך** היום?\n"), `<li dir="rtl">`},
	"artifact":   {fill(4<<20, "## Title\n\n"+strings.Repeat("Plain words of a report. ", 20)+"\n\n")[:1<<20], "<h2>"},
}

func stairs(depth int) (list string) {
	for level := range depth {
		list += strings.Repeat("  ", level) + "- an item of the list, at some depth\n"
	}
	return list
}

// unhighlighted is a page with no time for lexers, whose memory is freed as they go and has a meter of its own.
func unhighlighted() context.Context {
	return context.WithValue(context.Background(), budgetKey{}, &budget{reserve: pageReserve})
}

func skipUnderRace(tb testing.TB) {
	if build, _ := debug.ReadBuildInfo(); slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		tb.Skip("the race detector drops what pools hold, and so multiplies the memory that is measured")
	}
}

func allocated(work func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

// checkCost holds a text to its budget: the memory that it takes, its HTML, and that nothing but the meter stops it.
func checkCost(t rapid.TB, text string) {
	t.Helper()
	var out string
	used := allocated(func() { out = Markdown(unhighlighted(), text) })
	allowed := sharePerByte*len(text) + min(pageReserve, minLoan+loanPerByte*len(text))
	const pools = 2 << 20 // of regular expressions, which a collection empties
	if used > allowed+allowed/8+pools {
		t.Errorf("%d bytes took %d KiB, with a budget of %d: %.60q", len(text), used>>10, allowed>>10, text)
	}
	if len(out) > minRoom+maxGrowth*len(text) || len(out)*outputCost > 2*allowed {
		t.Errorf("%d bytes became %d: %.60q", len(text), len(out), text)
	}
	if out == verbatim(text) {
		defer func() {
			if cause := recover(); cause != nil && cause != errTooCostly { //nolint:errorlint // it is never wrapped
				t.Errorf("%.200q: %v", text, cause)
			}
		}()
		convert(&budget{}, &meter{min(allowed, 1<<20)}, text)
	}
}

func TestCostlyRepliesStayWithinTheirBudget(t *testing.T) {
	skipUnderRace(t)
	Markdown(t.Context(), "```go\n```") // builds the tables that every text shares
	for name, text := range costly {
		t.Run(name, func(t *testing.T) { checkCost(t, text) })
	}
}

func TestOrdinaryLongRepliesAreMarkdown(t *testing.T) {
	for name, c := range ordinary {
		if !strings.Contains(Markdown(unhighlighted(), c.text), c.mark) {
			t.Errorf("%s was left plain", name)
		}
	}
}

var syntax = []string{"a", "א", "字", " ", "\t", "\n", "\n\n", "    ", "*", "**", "_", "~~", "`", "```", "[", "]", "![", "(", ")", "](", "[a]", "[a]: https://b.c/",
	"<", ">", "<br>", "|", "|-", "\\", "\\(", "\\[", "\\|", "$$", "- ", "1. ", "3. ", "- [x] ", "# ", "=", "&amp;", `"`, "www.", "a@b.c", "\xff", "\r"}

func TestCostFollowsSize(t *testing.T) {
	skipUnderRace(t)
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		_ = seed.Value.Set("1")
	}
	Markdown(t.Context(), "```go\n```")
	piece := rapid.Map(rapid.SliceOfN(rapid.SampledFrom(syntax), 1, 5), func(parts []string) string { return strings.Join(parts, "") })
	rapid.Check(t, func(t *rapid.T) {
		checkCost(t, fill(rapid.IntRange(0, 64<<10).Draw(t, "size"), rapid.SliceOfN(piece, 1, 4).Draw(t, "pieces")...))
	})
}

// FuzzCostFollowsSize repeats its pieces, as a fault of this kind shows only at length.
func FuzzCostFollowsSize(f *testing.F) {
	skipUnderRace(f)
	f.Add("|a", "\n", "|-", "\nx", uint16(400))
	f.Add("1. ", "x", "\n", "", uint16(900))
	f.Add("[a]: https://b.c/\n", "\n", "[a] *b* `c` ", "\\(d\\) www.e.fg", uint16(50))
	f.Add("", "|a|b|\n|-|-|\n", "|`c|d`|e<br>f|g\\|\n", "- [x] א\n", uint16(3))
	f.Fuzz(func(t *testing.T, first, once, second, third string, times uint16) {
		repeat := func(piece string) string { return strings.Repeat(piece, min(int(times), reply/4/max(1, len(piece)))) }
		checkCost(t, repeat(first)+once+repeat(second)+repeat(third))
	})
}

func TestAPageHasOneReserve(t *testing.T) {
	skipUnderRace(t)
	page, text := WithBudget(t.Context()), table(150, 100, "x")+strings.Repeat("\nfiller ", 1000)
	const items = 100
	used := allocated(func() {
		for range items {
			Markdown(WithBudget(page), text)
		}
	})
	if allowed := pageReserve + items*sharePerByte*len(text); used > allowed {
		t.Errorf("the page took %d MiB, with a budget of %d", used>>20, allowed>>20)
	}
	if out := Markdown(page, "And an **ordinary** reply after all of those is still Markdown."); !strings.Contains(out, "<strong>") {
		t.Errorf("its neighbours spent its share: %s", out)
	}
}

// unhurried is a page whose lexers are bound by their meter alone.
func unhurried() context.Context {
	return context.WithValue(context.Background(), budgetKey{}, &budget{pageReserve, time.Hour})
}

func TestOnlyModestCodeIsHighlighted(t *testing.T) {
	for source, want := range map[string]bool{
		"return 1": true, fill(maxHighlight-1, "return errors.New(\"a message\")\n") + "x": true,
		fill(maxHighlight+20, "return 1\n"): false, "return " + strings.Repeat("(", maxHighlightLine): false,
	} {
		out := Markdown(unhurried(), "```go\n"+source+"\n```")
		if got := strings.Contains(out, `"hk"`); got != want || !want && !strings.Contains(out, html.EscapeString(source)) {
			t.Errorf("%.20q, %d bytes: highlighted %v, want %v", source, len(source), got, want)
		}
	}
	for language, source := range map[string]string{"html": "<script>return</script>", "md": "```go\nreturn\n```\n", "svelte": "<p>", "Dockerfile": "RUN if true"} {
		if out := Highlight(unhurried(), language, source); !strings.Contains(out, `"hk"`) {
			t.Errorf("%s is not highlighted: %s", language, out)
		}
	}
	if out := Highlight(unhighlighted(), "go", "return 2"); out != "return 2" {
		t.Errorf("a page with no time left went on lexing: %s", out)
	}
}

func TestHighlightingFollowsSize(t *testing.T) {
	skipUnderRace(t)
	var text strings.Builder
	for i := 0; text.Len() < reply; i++ { // each block differs, so that none is remembered
		text.WriteString("```js\n" + fill(8<<10+5*i, "1,a;\n") + "```\n")
	}
	var out string
	used := allocated(func() { out = Markdown(unhurried(), text.String()) })
	if used > 50<<20 || len(out) > maxHighlightGrowth*text.Len() || !strings.Contains(out, `"hn"`) {
		t.Errorf("it took %d MiB and became %d bytes", used>>20, len(out))
	}
}

func TestALexerThatNeverYieldsIsStopped(t *testing.T) {
	endless := chroma.MustNewLexer(&chroma.Config{}, func() chroma.Rules { return chroma.Rules{"root": {{Mutator: chroma.Push()}}} })
	next, err := stoppable(endless).Tokenise(nil, "x")
	if err != nil {
		t.Fatal(err)
	}
	h := highlighter{budgetOf(unhurried()), &meter{1000 * matchCost}}
	if finishes(func() { h.lex(next, "x") }) || h.left >= matchCost {
		t.Errorf("it ended with %d units left", h.left)
	}
}

func BenchmarkMarkdown(b *testing.B) {
	texts := map[string]string{"block": "A short paragraph with **bold** words, `code` and a [link](https://example.com).\n\n"}
	for name, c := range ordinary {
		texts["ordinary/"+name] = c.text
	}
	for name, text := range costly {
		texts["costly/"+name] = text
	}
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				remembered.html = nil
				Markdown(b.Context(), texts[name])
			}
		})
	}
}
