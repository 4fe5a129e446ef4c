package markup

import (
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
)

// goldmark reads only through its readers, and builds only through its context
// and its parsers. Each is wrapped here, so that it is charged for what it does.

// lineReader meters the parsing of blocks.
type lineReader struct {
	text.Reader
	*document
}

// PeekLine charges for the whole line, since whoever asks may scan it.
func (r lineReader) PeekLine() ([]byte, text.Segment) {
	line, segment := r.Reader.PeekLine()
	r.charge(2 + len(line)/scannedPerUnit)
	if segment.Padding > 0 { // half a tab is left, so the line was copied
		r.charge(len(line))
	}
	return line, segment
}

// AdvanceLine charges for the line's text, and for the note of it that is kept for each open block.
func (r lineReader) AdvanceLine() {
	if open := len(r.OpenedBlocks()); open > 0 {
		r.charge(2*nodeCost + 144*open)
	}
	r.Reader.AdvanceLine()
}

// SetOpenedBlocks is called for each block that opens.
func (d *document) SetOpenedBlocks(blocks []parser.Block) {
	if len(blocks) > len(d.OpenedBlocks()) {
		d.charge(nodeCost + nodeCost/2)
	}
	d.Context.SetOpenedBlocks(blocks)
}

// inlineReader meters a parser's moves within a block, including those that it takes back.
type inlineReader struct {
	text.Reader
	*meter
	lines int
}

func (r *inlineReader) Advance(n int) {
	r.charge(n / 2)
	r.Reader.Advance(n)
}

func (r *inlineReader) AdvanceLine() {
	line, _ := r.PeekLine()
	r.charge(nodeCost + len(line)/scannedPerUnit)
	r.Reader.AdvanceLine()
}

// Value searches the block's lines, and copies.
func (r *inlineReader) Value(segment text.Segment) []byte {
	r.charge(r.lines/2 + 4*segment.Len())
	return r.Reader.Value(segment)
}

// metered charges an inline parser for each try and each node.
type metered struct {
	parser.InlineParser
	// reach, if any, is the most that a try costs beyond what the reader sees of it.
	reach func(d *document, line []byte) int
}

func (p metered) Parse(parent ast.Node, block text.Reader, pc parser.Context) ast.Node {
	d := pc.(*document)
	d.charge(8)
	d.reader = inlineReader{block, d.meter, parent.Lines().Len()}
	if p.reach != nil {
		line, _ := block.PeekLine()
		d.charge(p.reach(d, line))
	}
	node := p.InlineParser.Parse(parent, &d.reader, pc)
	if node != nil {
		d.inlines += 2 // with the text before it
		d.charge(2*nodeCost + nodeCost/2)
	}
	return node
}

func (p metered) CloseBlock(parent ast.Node, block text.Reader, pc parser.Context) {
	pc.(*document).inlines = 0
	if closer, ok := p.InlineParser.(parser.CloseBlocker); ok {
		closer.CloseBlock(parent, block, pc)
	}
}

// linkReach is that of a closing bracket, which may visit every node so far and scan the rest of its line.
func linkReach(d *document, line []byte) int {
	if line[0] != ']' {
		return 0
	}
	return nodeCost + (d.inlines+d.reader.lines)/2 + len(line)/scannedPerUnit
}

// wordReach is that of the regular expressions for an address, which give up after a host name's length.
func wordReach(_ *document, line []byte) int {
	length := 1
	for length < min(len(line), 320) && line[length] > ' ' && line[length] <= '~' {
		length++
	}
	return 12 * length
}
