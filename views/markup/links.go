package markup

import (
	"bytes"
	"html"
	"regexp"
	"strings"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

// webLink is all that a link may lead to. A path would lead into our own routes.
var webLink = regexp.MustCompile(`^(?i)(https?://|mailto:)`)

func anchor(destination []byte) string {
	return `<a href="` + html.EscapeString(string(util.URLEscape(destination, true))) + `" target="_blank" rel="noopener noreferrer">`
}

// linked returns text as HTML, which is a link if the destination may be one.
func linked(destination, text []byte) string {
	if !webLink.Match(destination) {
		return html.EscapeString(string(text))
	}
	return anchor(destination) + html.EscapeString(string(text)) + "</a>"
}

// link returns what goes before or after the text of a link, or of an image, which is only ever a link.
func (o *output) link(node ast.Node, entering bool) (string, ast.WalkStatus) {
	var destination []byte
	var start, end string
	image, isImage := node.(*ast.Image)
	if isImage {
		destination, start, end = image.Destination, "[image: ", "]"
	} else {
		destination = node.(*ast.Link).Destination
	}
	status := ast.WalkContinue
	switch {
	case webLink.Match(destination):
		if entering {
			return anchor(destination) + start, status
		}
		end += "</a>"
	case isImage && bytes.HasPrefix(destination, []byte("data:")), bytes.HasPrefix(destination, []byte("#")): // nothing that a reader could look up
	case !isImage && o.isCall(node, destination):
		start, end = "[", "]("+html.EscapeString(string(destination))+")"
	case !isImage && bytes.Equal(o.label(node), destination):
		start, status = shownPath(destination), ast.WalkSkipChildren
	case len(destination) > 0:
		end += " (" + shownPath(destination) + ")"
	}
	if entering {
		return start, status
	}
	return end, status
}

// shownPath is a destination that cannot be followed, for a reader to copy.
func shownPath(destination []byte) string {
	return `<code class="path">` + html.EscapeString(string(destination)) + "</code>"
}

// isCall tells handlers[name](request) from a link to a file.
func (o *output) isCall(link ast.Node, destination []byte) bool {
	if link.Pos() > 0 && isAlphanumeric(rune(o.source[link.Pos()-1])) {
		return true
	}
	return !bytes.ContainsAny(destination, `/\.:`) && !bytes.Equal(o.label(link), destination)
}

// label is the source of a link's text, without the marks of code around it.
func (o *output) label(link ast.Node) []byte {
	label, _, _ := bytes.Cut(o.source[link.Pos()+1:], []byte("]"))
	o.charge(len(label) / scannedPerUnit)
	return bytes.Trim(label, "`")
}

// angleLinkParser reads <https://example.com>, and leaves Vec<io::Error> its brackets.
type angleLinkParser struct{ parser.InlineParser }

func (p angleLinkParser) Parse(parent ast.Node, block text.Reader, pc parser.Context) ast.Node {
	if line, _ := block.PeekLine(); !webLink.Match(line[1:min(len(line), 16)]) {
		return nil
	}
	return p.InlineParser.Parse(parent, block, pc)
}

// bareLinkParser is asked about every word, and passes on those that may be an address on the web.
type bareLinkParser struct{ parser.InlineParser }

func (p bareLinkParser) Parse(parent ast.Node, block text.Reader, pc parser.Context) ast.Node {
	line, _ := block.PeekLine()
	if start := line[:min(len(line), 5)]; !bytes.Contains(start, []byte("http")) && !bytes.Contains(start, []byte("www.")) {
		return nil
	}
	return p.InlineParser.Parse(parent, block, pc)
}

// definitionFinder reads the "[label]: destination" lines that open a paragraph.
// goldmark does so with a reader of its own, which searches all lines for each one.
type definitionFinder struct{}

func (definitionFinder) Transform(node *ast.Paragraph, reader text.Reader, pc parser.Context) {
	lines := node.Lines()
	if lines.Len() > 0 && bytes.HasPrefix(util.TrimLeftSpace(reader.Value(lines.At(0))), []byte("[")) {
		pc.(*document).charge(lines.Len() * (2*nodeCost + lines.Len()/2))
		parser.LinkReferenceParagraphTransformer.Transform(node, reader, pc)
	}
}

// Reference finds only links to the web, so that a footnote or "[ERROR]: timeout" stays as it was written.
func (d *document) Reference(label string) (parser.Reference, bool) {
	reference, found := d.Context.Reference(label)
	if !found || strings.HasPrefix(label, "^") || !webLink.Match(reference.Destination()) {
		return nil, false
	}
	if d.cited == nil {
		d.cited = map[string]bool{}
	}
	d.cited[label] = true
	return reference, true
}

// definition shows one that no link uses, since it would otherwise vanish.
func (o *output) definition(n *ast.LinkReferenceDefinition) string {
	if label := util.ToLinkReference(n.Label); o.cited[label] {
		delete(o.cited, label) // a second definition of it has no effect
		return ""
	}
	destination := html.EscapeString(string(n.Destination))
	written := html.EscapeString(string(n.Lines().Value(o.source)))
	return `<p class="verbatim">` + strings.Replace(written, destination, linked(n.Destination, n.Destination), 1) + "</p>"
}
