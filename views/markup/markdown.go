package markup

import (
	"context"
	"encoding/json"
	"html"
	"strings"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

// maxDepth is far past any real text, and short of what a browser lays out slowly.
const maxDepth = 100

// grammar is GitHub's Markdown, but for what would change an agent's meaning.
// It has no inline HTML, so a tag is text like any other.
var grammar = parser.NewParser(
	parser.WithBlockParsers(append(parser.DefaultBlockParsers(), util.Prioritized(formulaParser{}, 950))...),
	parser.WithParagraphTransformers(util.Prioritized(definitionFinder{}, 1), util.Prioritized(tableFinder{}, 2)),
	parser.WithInlineParsers(
		util.Prioritized(metered{taskParser{extension.NewTaskCheckBoxParser()}, nil}, 1),
		util.Prioritized(metered{parser.NewCodeSpanParser(), nil}, 2),
		util.Prioritized(metered{parser.NewLinkParser(), linkReach}, 3),
		util.Prioritized(metered{angleLinkParser{parser.NewAutoLinkParser()}, wordReach}, 4),
		util.Prioritized(metered{cellBreakParser{}, nil}, 5),
		util.Prioritized(metered{literalParser{}, nil}, 6),
		util.Prioritized(metered{emphasisParser{}, nil}, 7),
		util.Prioritized(bareLinkParser{metered{extension.NewLinkifyParser(), wordReach}}, 8),
	),
	parser.WithASTTransformers(util.Prioritized(escapedPipes{}, 1)),
)

// document is one text on its way to HTML. It is the parser's context, which is how every hook finds the meter.
type document struct {
	parser.Context
	*meter
	source []byte
	reader inlineReader
	// inlines counts the nodes of the block whose inline content is being parsed.
	inlines int
	// cited holds the labels of the link definitions that are in use.
	cited map[string]bool
}

// Markdown returns text as HTML.
func Markdown(ctx context.Context, text string) string {
	if strings.HasPrefix(text, "{") && json.Valid([]byte(text)) { // a plan, or a structured answer
		return `<div class="data">` + CodeBlock(ctx, "json", text) + "</div>"
	}
	page := budgetOf(ctx)
	m, settle := page.lend(len(text))
	defer settle()
	var out string
	if !finishes(func() { out = convert(page, m, text) }) {
		return verbatim(text)
	}
	return out
}

func convert(page *budget, m *meter, source string) string {
	m.charge(8*nodeCost + len(source))
	d := &document{Context: parser.NewContext(), meter: m, source: []byte(source)}
	root := grammar.Parse(lineReader{text.NewReader(d.source), d}, parser.WithContext(d))
	d.refine(root, 0)
	if strings.ContainsFunc(source, isRightToLeft) {
		d.setDirections(root)
	}
	// A lexer's memory is freed as it goes, so it is kept apart from what the output needs.
	out := &output{document: d, highlighter: highlighter{page, &meter{min(m.left, maxLexing)}}}
	out.html.Grow(2 * len(source))
	_ = htmlRenderer.Render(out, d.source, root) // output never fails
	return out.html.String()
}

// refine puts back what the parser left out of the tree.
func (d *document) refine(node ast.Node, depth int) {
	if depth > maxDepth {
		panic(errTooCostly)
	}
	switch n := node.(type) {
	case *ast.List:
		d.keepMarkers(n)
	case *ast.Text:
		d.keepLastBackslash(n)
	}
	for child := node.FirstChild(); child != nil; child = child.NextSibling() {
		d.refine(child, depth+1)
	}
}

func (d *document) setAttribute(node ast.Node, name, value string) {
	d.charge(3 * nodeCost) // goldmark makes room for ten
	node.SetAttributeString(name, value)
}

func verbatim(text string) string {
	return `<p class="verbatim">` + html.EscapeString(text) + "</p>"
}
