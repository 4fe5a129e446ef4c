package markup

import (
	"bytes"
	"html"
	"regexp"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

// formulaEnds maps what opens a TeX formula to what closes it.
var formulaEnds = map[string][]byte{`\(`: []byte(`\)`), `\[`: []byte(`\]`), "$$": []byte("$$")}

func formulaEnd(line []byte) []byte { return formulaEnds[string(line[:min(len(line), 2)])] }

// literalParser keeps formulas as they are written, and each backslash that is
// more likely part of a path or a pattern than an escape.
type literalParser struct{}

func (literalParser) Trigger() []byte { return []byte(`\$`) }

func (literalParser) Parse(_ ast.Node, block text.Reader, pc parser.Context) ast.Node {
	d := pc.(*document)
	line, segment := block.PeekLine()
	if end := formulaEnd(line); end != nil {
		if length := bytes.Index(line[2:], end); length >= 0 {
			block.Advance(length + 4)
			return fragment(`<span dir="ltr">` + html.EscapeString(string(line[:length+4])) + "</span>")
		}
		d.charge(len(line) / 2)
	}
	if line[0] != '\\' || len(line) < 2 || !util.IsPunct(line[1]) {
		return nil
	}
	length := 2
	if !oneOf(rune(line[1]), `\[]`) && d.inPath(segment.Start) {
		length = 1
	} else if d.escapes(segment.Start) {
		return nil
	}
	block.Advance(length)
	return fragment(html.EscapeString(string(line[:length])))
}

// fragment is a node of finished HTML.
func fragment(html string) ast.Node {
	node := ast.NewString([]byte(html))
	node.SetCode(true)
	return node
}

var (
	// pathSign is a drive, or a backslash that no one would write as an escape.
	pathSign = regexp.MustCompile(`\b[A-Za-z]:\\|\\(\pL|\d|__)`)
	// escape matches at the end of a line's start: a mark that would act anywhere, or one that would open a block.
	escape = regexp.MustCompile(`(\\[*_~|<>&!#$` + "`" + `]|(^|\n)[ >]*(\\[-+=]|\d+\\[.)]))$`)
)

// inPath reports whether the backslash at a place is in a word such as C:\src\_build or \d+\*.
func (d *document) inPath(at int) bool {
	const longest = 128
	before, after := d.source[max(0, at-longest):at], d.source[at:min(len(d.source), at+longest)]
	start, end := at-len(before)+bytes.LastIndexAny(before, " \t\n")+1, at+len(after)
	if length := bytes.IndexAny(after, " \t\n"); length >= 0 {
		end = at + length
	}
	d.charge(8 * (end - start))
	return pathSign.Match(d.source[start:end])
}

// escapes reports whether the backslash at a place keeps Markdown from acting on the next character.
func (d *document) escapes(at int) bool {
	d.charge(nodeCost)
	return escape.Match(d.source[max(0, at-16) : at+2])
}

// keepLastBackslash shows the one that ends a line of a command or a path, which Markdown takes for a line break.
func (d *document) keepLastBackslash(n *ast.Text) {
	if at := n.Segment.Stop; n.HardLineBreak() && d.source[at] == '\\' && (at > 0 && d.source[at-1] == ' ' || d.inPath(at)) {
		n.Segment.Stop++
	}
}

// formulaParser reads a formula of several lines, in which "- x" is no list and "=" no heading.
// Like HTML, it is shown as written.
type formulaParser struct{}

func (formulaParser) Trigger() []byte                             { return []byte(`\$`) }
func (formulaParser) CanInterruptParagraph() bool                 { return true }
func (formulaParser) CanAcceptIndentedLine() bool                 { return false }
func (formulaParser) Close(ast.Node, text.Reader, parser.Context) {}

func (formulaParser) Open(_ ast.Node, reader text.Reader, _ parser.Context) (ast.Node, parser.State) {
	line, segment := reader.PeekLine()
	line = util.TrimLeftSpace(line)
	if end := formulaEnd(line); end == nil || bytes.Contains(line[2:], end) {
		return nil, parser.NoChildren
	}
	node := ast.NewHTMLBlock(ast.HTMLBlockType7)
	node.Lines().Append(segment.TrimLeftSpace(reader.Source()))
	reader.AdvanceToEOL()
	return node, parser.NoChildren
}

func (formulaParser) Continue(node ast.Node, reader text.Reader, _ parser.Context) parser.State {
	line, segment := reader.PeekLine()
	if util.IsBlank(line) {
		return parser.Close
	}
	node.Lines().Append(segment)
	reader.AdvanceToEOL()
	if bytes.Contains(line, formulaEnd(reader.Source()[node.Lines().At(0).Start:])) {
		return parser.Close
	}
	return parser.Continue | parser.NoChildren
}
