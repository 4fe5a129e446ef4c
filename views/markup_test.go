package views

import (
	"context"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/PuerkitoBio/goquery"
	"github.com/a-h/templ"

	"operator/store"
	"operator/store/transcript"
)

func parse(t *testing.T, components ...templ.Component) (string, *goquery.Document) {
	t.Helper()
	html, err := Render(context.Background(), components...)
	if err != nil {
		t.Fatal(err)
	}
	doc, err := goquery.NewDocumentFromReader(strings.NewReader(html))
	if err != nil {
		t.Fatal(err)
	}
	return html, doc
}

// everywhere puts text in each place where an agent's or a repository's words are shown, other than as Markdown.
func everywhere(text string) templ.Component {
	call := transcript.Call{Name: text, Action: transcript.Action(text), Target: text, Dir: text, Input: text, Paths: []string{text + ".html"}, Diff: "+" + text}
	body := transcript.Body{Text: text, Kind: text, Call: call, Reason: text, Status: store.Failed, Runs: []transcript.RunLink{{ID: "run_a", Title: text}},
		Request: transcript.RequestLine{ID: "req_a", Summary: text, Reason: text, State: transcript.StateDenied}}
	var list []transcript.Item
	for _, typ := range []transcript.EventType{transcript.EventPrompt, transcript.EventOpening, transcript.EventResult, transcript.EventRequest,
		transcript.EventCall, transcript.EventUnknown, transcript.EventNotice, transcript.EventEnd} {
		list = append(list, transcript.Item{Event: transcript.Event{Item: "item", Type: typ, Body: body}, Tail: text})
	}
	question := transcript.Question{Header: text, Text: text, Options: []transcript.Option{{Label: text, Description: text}}}
	request := store.Request{ID: "req_a", RunTitle: text, Branch: text, Ask: transcript.Ask{Call: call}}
	return templ.Join(items(InPage, list), card(InPage, request, "/inbox"), waiting(1, []store.Request{request}),
		asked(transcript.Ask{Kind: transcript.AskQuestion, Questions: []transcript.Question{question}}),
		changedFiles(reviewOf([]store.Change{{Path: text, Status: text, Diff: "@@ -1 +1 @@\n+" + text, Summary: text}})),
		runRow(store.Row{Run: store.Run{Title: text, Activity: text, Dir: text}, Passage: store.Passage{Before: text, Match: text}}),
		opNode(store.Op{Reason: text}), ticket(Board{}, store.Ticket{Title: text, Name: text, Problem: text, Stage: store.StageQueue}))
}

// vocabulary lists the elements and attributes in use.
func vocabulary(doc *goquery.Document) (words []string) {
	for _, node := range doc.Find("body *").Nodes {
		words = append(words, node.Data)
		for _, attribute := range node.Attr {
			words = append(words, node.Data+" "+attribute.Key)
		}
	}
	slices.Sort(words)
	return slices.Compact(words)
}

var markdownVocabulary = strings.Split("p,p class,h1,h2,h3,h4,h5,h6,em,strong,del,br,hr,ul,ol,ol start,li,blockquote,a,a href,a target,a rel,"+
	"table,thead,tbody,tr,th,th align,td,td align,div,div class,pre,pre tabindex,code,span,span class,"+
	"input,input type,input disabled,input checked,input aria-label,li value,ul class,code class,span dir,"+
	"p dir,h1 dir,h2 dir,h3 dir,h4 dir,h5 dir,h6 dir,ul dir,ol dir,li dir,blockquote dir,table dir,thead dir,tr dir,th dir,td dir,"+
	"button,button type,button class,button data-copy,button aria-label", ",")

func FuzzMarkupStaysText(f *testing.F) {
	for _, seed := range []string{
		`<script>alert(1)</script>`, `"><img src=x onerror=alert(1)>`, `' hx-post='/requests/x/allow' hx-trigger='load`,
		`</hx-partial><hx-partial hx-target="#main">`, `</textarea></title></code></pre><form action="/x">`, "<!-- a\n\nb --> <?c",
		"[a](javascript:alert(1)) [b](JaVaScRiPt&colon;x) <javascript:x> [c](/runs/x) [d](data:text/html,x)", "![a](https://example.com/x.png)",
		"[a](https://example.com/\"onclick=\"x \"t\") www.example.com a@example.com", "```\"><b>\n<b>\n```", "```html\n<b hx-get=x>\n```",
		"# a {onclick=x}\n\n|a|\n|:-|\n|<i>|", "\x1b]0;title\x07\x1b[2J\u009b\x00\xff\r\nid: 9\r\r", "&#27;[2J &#x202E;", "a\u202eb\u200b", `{"a":"<b>"}`,
		"- [x] שלום \\(<b>\\)\n\n1. [<b>](/\"><b>)\n3. a[<i>](<b>)\n\n[<b>]: <https://x/\">\n\n$$\n<b>",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, harmless := parse(t, everywhere("x\u200b"))
		for _, c := range []struct {
			templ.Component
			allowed []string
		}{{everywhere(text), append(vocabulary(harmless), "details", "summary", "dl", "dl class", "dl tabindex", "dt", "dd", "dd class")}, {markdown(text), markdownVocabulary}} {
			html, doc := parse(t, c.Component)
			if !utf8.ValidString(html) || strings.ContainsFunc(html, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }) {
				t.Errorf("a control character got through: %q", html)
			}
			for _, word := range vocabulary(doc) {
				if !slices.Contains(c.allowed, word) {
					t.Errorf("%q became markup: %s", word, html)
				}
			}
		}
		_, doc := parse(t, markdown(text))
		doc.Find("a").Each(func(_ int, a *goquery.Selection) {
			if href := a.AttrOr("href", ""); !regexp.MustCompile(`^(?i)(https?://|mailto:)`).MatchString(href) || a.AttrOr("target", "") != "_blank" {
				t.Errorf("a link leads to %q", href)
			}
		})
	})
}

func FuzzDiffShowsEveryLine(f *testing.F) {
	for _, seed := range []string{"--- a/x\n+++ b/x\n@@ -1,2 +1 @@\n--- sql\n /* a\n+b */\n\\ No newline at end of file\n", "+\n\n-", "@@ -99999999999999999999 +1 @@\n+`<b>"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		text = Printable(text)
		if _, doc := parse(t, diff("x.go", text)); strings.TrimSuffix(doc.Text(), "\n") != strings.TrimSuffix(text, "\n") {
			t.Errorf("%q is shown as %q", text, doc.Text())
		}
	})
}

func TestDiffTellsRemovedDashesFromAHeader(t *testing.T) {
	_, doc := parse(t, diff("x.sql", "--- a/x\n+++ b/x\n@@ -7,2 +7,2 @@\n--- note\n+++ more\n SELECT\n--- a/y\n"))
	got := doc.Find("[data-n]").Map(func(_ int, line *goquery.Selection) string {
		return line.AttrOr("class", "") + line.AttrOr("data-n", "")
	})
	if want := "file file hunk del7 add7 same8 file"; strings.Join(got, " ") != want {
		t.Errorf("the lines are %v, want %s", got, want)
	}
}

func TestCardRevealsWhatCannotBeSeen(t *testing.T) {
	const text = "ls\u202e \u200b\u00a0\r\x1b\U000e0041"
	for _, ask := range []transcript.Ask{
		{Call: transcript.Call{Target: text}}, {Call: transcript.Call{Paths: []string{"x.sh"}, Diff: "+" + text}},
		{Kind: transcript.AskQuestion, Questions: []transcript.Question{{Text: text}}}, {Kind: transcript.AskPlan, Plan: "[hidden]: <" + text + ">"},
	} {
		if _, doc := parse(t, Card(store.Request{Ask: ask})); !strings.Contains(doc.Text(), "lsU+202E U+200BU+00A0U+000DU+001BU+E0041") {
			t.Errorf("the card reads %q", doc.Text())
		}
	}
	long := strings.Repeat("+a line of a large file\n", 2*maxDiffLines)
	if _, doc := parse(t, Card(store.Request{Ask: transcript.Ask{Call: transcript.Call{Diff: long}}})); !strings.Contains(doc.Text(), long) {
		t.Error("a long input was cut")
	}
}

func TestDiffsAndCardsFollowTheirSize(t *testing.T) {
	for _, piece := range []string{"\n", "+\n", "@@ -1 +1 @@\n", "\x01", "a\x01", "+1,\n"} {
		for _, size := range []int{4 << 10, 256 << 10} {
			text := strings.Repeat(piece, size/len(piece))
			html, err := Render(t.Context(), asked(transcript.Ask{Call: transcript.Call{Paths: []string{"x.go"}, Diff: text}}))
			if err != nil || len(html) > 24*size {
				t.Errorf("%d bytes of %q became %d: %v", size, piece, len(html), err)
			}
		}
	}
	long := strings.Repeat("+\n", 1<<20)
	if allocations := testing.AllocsPerRun(1, func() { diffCounts(long) }); allocations > 10 {
		t.Errorf("counting a diff's lines allocated %v times", allocations)
	}
}

func TestGraphPutsOpsAfterTheirDependenciesAndApart(t *testing.T) {
	for seed := range uint64(50) {
		random, flow := rand.New(rand.NewPCG(seed, 1)), &store.Flow{}
		for i := range 1 + random.IntN(40) {
			var op store.Op
			op.ID = fmt.Sprint("op", i)
			for range min(i, random.IntN(3)) {
				op.DependsOn = append(op.DependsOn, fmt.Sprint("op", random.IntN(i)))
			}
			flow.Ops = append(flow.Ops, op)
		}
		g, taken := layOut(flow), map[[2]int]bool{}
		for _, n := range g.nodes {
			if taken[[2]int{n.x, n.y}] || n.y < 0 || n.x+nodeWidth > g.width || n.y+nodeHeight > g.height {
				t.Fatalf("seed %d: %s is at %d,%d in %dx%d", seed, n.ID, n.x, n.y, g.width, g.height)
			}
			taken[[2]int{n.x, n.y}] = true
		}
		for _, e := range g.edges {
			if g.nodes[e.from].x+nodeWidth >= g.nodes[e.to].x {
				t.Fatalf("seed %d: %s is not left of %s", seed, g.nodes[e.from].ID, g.nodes[e.to].ID)
			}
		}
	}
}

func reviewOf(changes []store.Change) (r Review) {
	for _, c := range changes {
		r.Files = append(r.Files, store.ReviewFile{Change: c, Key: "key"})
	}
	return r
}
