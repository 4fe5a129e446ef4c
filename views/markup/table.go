package markup

import (
	"bytes"
	"regexp"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	gfm "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
)

// tableFinder turns a paragraph into a table. goldmark fills every row to the
// header's width in one step, so the widest table that it could be is paid for first.
type tableFinder struct{}

func (tableFinder) Transform(node *ast.Paragraph, reader text.Reader, pc parser.Context) {
	d, lines := pc.(*document), node.Lines()
	columns := 0
	for i := range lines.Len() {
		if line := bytes.Trim(reader.Value(lines.At(i)), " \t\r\n"); bytes.IndexByte(line, '|') >= 0 {
			columns = max(columns, 1+bytes.Count(bytes.TrimSuffix(line[1:], pipe), pipe))
		}
	}
	if columns == 0 || lines.Len() < 2 {
		return
	}
	d.charge(lines.Len() * columns * 2 * nodeCost) // a cell and its text
	parent, next := node.Parent(), node.NextSibling()
	extension.NewTableParagraphTransformer().Transform(node, reader, pc)
	made := parent.LastChild()
	if next != nil {
		made = next.PreviousSibling()
	}
	if table, ok := made.(*gfm.Table); ok {
		for row := table.FirstChild().NextSibling(); row != nil; row = row.NextSibling() {
			d.keepSurplus(row)
		}
	}
}

var (
	pipe     = []byte("|")
	cellText = regexp.MustCompile("^(`[^`]*`|\\\\.|[^|])*")
)

// keepSurplus divides a row anew if it has more cells than the header, as the
// last ones would be dropped. A pipe within code then stays in its cell, and the last cell takes what is left.
func (d *document) keepSurplus(row ast.Node) {
	last := row.LastChild().Lines()
	if last.Len() == 0 {
		return
	}
	rest, _, _ := bytes.Cut(d.source[last.At(0).Stop:], []byte("\n"))
	if rest = bytes.TrimRight(rest, "| \t\r"); len(rest) == 0 {
		return
	}
	start, end := row.FirstChild().Lines().At(0).Start, last.At(0).Stop+len(rest)
	for cell := row.FirstChild(); cell != nil; cell = cell.NextSibling() {
		segment := text.NewSegment(start, end)
		if cell.NextSibling() != nil {
			d.charge(8 * segment.Len())
			segment.Stop = start + len(cellText.Find(d.source[start:end]))
		}
		start = min(segment.Stop+1, end)
		segment = segment.TrimLeftSpace(d.source)
		cell.Lines().Set(0, segment.TrimRightSpace(d.source))
	}
}

// escapedPipes drops the backslash of a \| in a cell's code. goldmark compares each one with each piece of code.
type escapedPipes struct{}

func (escapedPipes) Transform(root *ast.Document, reader text.Reader, pc parser.Context) {
	d := pc.(*document)
	d.charge(bytes.Count(d.source, []byte(`\|`)) * (3*nodeCost + bytes.Count(d.source, []byte("`"))/4))
	extension.NewTableASTTransformer().Transform(root, reader, pc)
}

// cellBreakParser reads <br> between two texts of a cell, where there is no other way to break a line.
type cellBreakParser struct{}

var breakTag = regexp.MustCompile(`^<br ?/?>`)

func (cellBreakParser) Trigger() []byte { return []byte("<") }

func (cellBreakParser) Parse(parent ast.Node, block text.Reader, _ parser.Context) ast.Node {
	if parent.Kind() != gfm.KindTableCell || !parent.HasChildren() {
		return nil
	}
	line, _ := block.PeekLine()
	tag := breakTag.Find(line)
	if tag == nil || len(tag) == len(line) {
		return nil
	}
	block.Advance(len(tag))
	return fragment("<br>")
}
